"""Changing the allow-list. A running coordinator follows the folder, so nothing is sent to it."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from eigenwatch.protocol import limits
from eigenwatch.protocol.transport.keys import HEX_KEY, Key, read_allowed, write_new
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import replacing

_COORDINATOR = "coordinator.pub"
"""Kept in the folder, so that adding a host needs no secret of the coordinator's."""
_PUBLIC_MODE = 0o644
"""The coordinator seldom runs as the user who adds a host."""


def coordinator_of(folder: Path) -> str | None:
    """The public key of the coordinator that this list belongs to, if it is a list yet."""
    path = folder / _COORDINATOR
    try:
        public = path.read_text("ascii", "replace").strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if not HEX_KEY.fullmatch(public):
        raise InputError(f"{path} does not hold a public key")
    return public


def start_list(folder: Path, coordinator: Key) -> None:
    write_new(folder / _COORDINATOR, f"{coordinator.public}\n", _PUBLIC_MODE)


def add(folder: Path, name: str, key_file: Path) -> None:
    """Write a new key for `name`, and allow it."""
    limits.check_name(name, "host")
    with _editing(folder):
        coordinator = coordinator_of(folder)
        if coordinator is None:
            raise InputError(f"{folder} is not an allow-list from `eigenwatch init`")
        if name in read_allowed(folder).values():
            raise InputError(f"{name!r} already has a key; to replace it, revoke it first")
        key = Key.generate(name, coordinator)
        key.write(key_file)
        try:
            with replacing(folder / key.public) as draft:  # the coordinator never reads half a name
                write_new(draft, f"{name}\n", _PUBLIC_MODE)
        except BaseException:
            key_file.unlink()  # nothing allows it, and it would block a second try
            raise


def remove(folder: Path, name: str) -> None:
    with _editing(folder):
        keys = [key for key, owner in read_allowed(folder).items() if owner == name]
        if not keys:
            raise InputError(f"no host named {name!r} is allowed in {folder}")
        for key in keys:
            (folder / key).unlink()


@contextlib.contextmanager
def _editing(folder: Path) -> Iterator[None]:
    """One editor at a time. The change is on disk at the end, so no crash undoes a revocation."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"cannot change the allow-list {folder}: {error.strerror}") from error
