"""CURVE keys: a process's own key file, and the coordinator's allow-list."""

import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.utils import z85

from eigenwatch.system.errors import InputError

KEY_FORMAT = 1
HEX_KEY = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class Key:
    """Keys are 32 bytes, written in hex."""

    name: str
    secret: str = field(repr=False)
    coordinator: str
    """The coordinator's public key."""

    @property
    def public(self) -> str:
        return _public_of(self.secret)

    @classmethod
    def generate(cls, name: str, coordinator: str | None = None) -> "Key":
        """Without `coordinator`, the key is the coordinator's own."""
        secret = z85.decode(zmq.curve_keypair()[1]).hex()
        return cls(name, secret, coordinator or _public_of(secret))

    @classmethod
    def read(cls, path: Path) -> "Key":
        try:
            stored = tomllib.loads(path.read_text("utf-8-sig"))
            key = cls(str(stored["name"]), stored["secret"], stored["coordinator"])
            valid = HEX_KEY.fullmatch(key.secret) and HEX_KEY.fullmatch(key.coordinator)
        except OSError as error:
            raise InputError(f"cannot read the key {path}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, RecursionError):
            valid = None
        if not valid or stored.get("format") != KEY_FORMAT:
            raise InputError(f"{path} is not a key file that this release can read")
        return key

    def write(self, path: Path) -> None:
        fields = f'secret = "{self.secret}"\ncoordinator = "{self.coordinator}"\n'
        write_new(path, f"format = {KEY_FORMAT}\nname = {toml_string(self.name)}\n{fields}")


@dataclass(frozen=True, slots=True)
class Security:
    key: Key | None = None
    insecure: bool = False
    """Allows listening beyond loopback without a key."""


def toml_string(text: str) -> str:
    """JSON's escapes are TOML's too, but JSON leaves DEL bare."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def write_new(path: Path, text: str, mode: int = 0o600) -> None:
    """Create a file with this mode whatever the umask, or else leave none. It replaces none."""
    data = text.encode()
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with open(descriptor, "wb") as file:
                os.fchmod(descriptor, mode)
                file.write(data)
                file.flush()
                os.fsync(descriptor)
        except BaseException:
            path.unlink()
            raise
    except FileExistsError:
        raise InputError(f"{path} already exists, and is never overwritten") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def read_allowed(folder: Path) -> dict[str, str]:
    """Names by public key. Each host has one file, named for its key and holding its name."""
    allowed = {}
    for path in folder.iterdir():
        if HEX_KEY.fullmatch(path.name):
            try:
                allowed[path.name] = path.read_text("utf-8", "replace").strip("\r\n")
            except FileNotFoundError:
                continue  # revoked this instant
    return allowed


def _public_of(secret: str) -> str:
    return z85.decode(zmq.curve_public(z85.encode(bytes.fromhex(secret)))).hex()
