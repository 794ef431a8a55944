"""`eigenwatch init`, `add-host` and `revoke`. A running coordinator follows their folder."""

import contextlib
import fcntl
import os
import re
import secrets
import shlex
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from eigenwatch.cli.options.common import DEFAULT_ADDRESS, DEFAULT_HTTP
from eigenwatch.protocol import limits
from eigenwatch.protocol.transport.address import coordinators_in, split_address
from eigenwatch.protocol.transport.keys import HEX_KEY, Key, read_allowed, toml_string, write_new
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import make_folder, replacing
from eigenwatch.system.options import argument, option

_ALLOW = option("DIR", "The allow-list, unless --config names it.")
_COORDINATOR = "coordinator.pub"
"""Kept in the allow-list, so that adding a host needs no secret of the coordinator's."""
_PUBLIC, _PRIVATE = 0o644, 0o600
"""The coordinator seldom runs as the user who adds a host."""
_CONFIGURATION = """\
# Give this file to --config, or name it in EIGENWATCH_CONFIG. Every flag can be a key:
# one at the top goes to all commands, one in a table only to that command.
allow = {allow}
http = {http}
token = {token}

[coordinator]
key = {key}
state = {state}
bind = {bind}
# SIGHUP, or `systemctl reload eigenwatch-coordinator`, applies any change below.
keep = "30d"  # then routine history is thinned; incidents stay for ever
forget-after = "24h"  # then a node that is gone is no longer missed
# external-url = "https://eigenwatch.example.org"
# webhook = ["https://example.org/hook"]
{watch}

[add-host]
coordinator = {address}  # where other hosts reach this one
"""


def init(
    folder: Path = argument("DIR", "Made if it is missing."),
    preset: str | None = option(
        "node", "Watch processor, memory, disks and network, from node_exporter or --source host."
    ),
    columns: str | None = option("A,B,C", "Watch how these columns vary, alone and together."),
    window: str | None = option("ROWS|TIME", "What each node keeps, such as 500 or 10m."),
    bind: str = option("ADDRESS", "Where nodes join.", "tcp://0.0.0.0:7400"),
    http: str = option("HOST:PORT", "Where to serve the dashboard.", DEFAULT_HTTP),
    allow: Path | None = option("DIR", "Keep the allow-list here, not in DIR/allowed."),
) -> None:
    """Write a new fleet's configuration, key and token.

        eigenwatch init fleet --preset node

    Its allow-list is empty until you run `eigenwatch add-host`.
    """
    from eigenwatch.cli.options.watches import WatchOptions
    from eigenwatch.coordinator.web.server import HttpConfig

    # What the coordinator would refuse is refused now, before anything is written.
    given = {"preset": preset, "columns": columns, "window": window}
    if watch := {key: value for key, value in given.items() if value is not None}:
        WatchOptions().or_else(**watch).watches()
    if http != "off":
        HttpConfig(http, insecure=True)
    config_file, key_file = folder / "coordinator.toml", folder / "coordinator.key"
    allow = allow or folder / "allowed"
    configuration = _configuration(key_file.absolute(), allow.absolute(), bind, http, watch)
    if os.path.lexists(config_file):
        raise InputError(f"{config_file} already exists, and is never overwritten")
    _start_fleet(key_file, allow)
    write_new(config_file, configuration, _PRIVATE)  # last, so that a run cut short can be repeated
    config = shlex.quote(str(config_file))
    print(f"Wrote {config_file} and {key_file}. Keep both secret.")
    if not watch:
        print("Say what to watch in the first, under [coordinator]. Until then it only makes maps.")
    print(f"Start the coordinator:  eigenwatch coordinator --config {config}")
    print(f"Make each host a key:   eigenwatch add-host NAME --config {config}")


def _configuration(key: Path, allow: Path, bind: str, http: str, watch: Mapping[str, str]) -> str:
    """With absolute paths, because options take relative ones from the working directory."""
    host, port = split_address(bind)
    address = f"tcp://{socket.gethostname()}:{port}" if host in ("0.0.0.0", "::") else bind
    texts = {"allow": allow, "key": key, "state": key.with_name("state"), "bind": bind}
    texts |= {"http": http, "token": secrets.token_hex(24), "address": address}
    quoted = {name: toml_string(str(text)) for name, text in texts.items()}
    lines = "\n".join(
        f"{name} = {int(text) if name == 'window' and text.isdecimal() else toml_string(text)}"
        for name, text in watch.items()
    )
    written = _CONFIGURATION.format(watch=lines or '# columns = "a,b,c"\n# window = 500', **quoted)
    if re.search("[\ud800-\udfff]", written):
        raise InputError("a configuration can hold only paths and names in UTF-8")
    return written


def _start_fleet(key_file: Path, allow: Path) -> None:
    """The coordinator's key and its empty allow-list, unless an earlier run has made them."""
    kept = Key.read(key_file) if os.path.lexists(key_file) else None
    if kept and kept.public != kept.coordinator:
        raise InputError(f"{key_file} is the key of the host {kept.name!r}")
    key, owner = kept or Key.generate("coordinator"), _owner_of(allow)
    if owner not in (None, key.public):
        raise InputError(f"the allow-list {allow} belongs to another coordinator")
    for folder in (key_file.parent, allow):
        if not os.path.isdir(folder):
            make_folder(folder)
            folder.chmod(0o755)  # whatever the umask, a daemon's own user must get in
    if not kept:
        key.write(key_file)
    if not owner:
        write_new(allow / _COORDINATOR, f"{key.public}\n", _PUBLIC)


def add_host(
    name: str = argument("NAME", "The name that the key can use."),
    allow: Path | None = _ALLOW,
    out: Path | None = option("FILE", "Where to write the key. Default: NAME.key."),
    coordinator: str = option("ADDRESS", "For the command that it shows.", DEFAULT_ADDRESS),
) -> None:
    """Make a host's key, and let it join.

        eigenwatch add-host web-1 --config fleet/coordinator.toml

    The key serves a node, a worker or a map's client.
    """
    coordinators_in(coordinator)
    limits.check_name(name, "host")
    key_file = out or Path(re.sub(r"^[.-]|[^\w.-]", "_", name) + ".key")
    with _editing(allow) as folder:
        if not (owner := _owner_of(folder)):
            raise InputError(f"{folder} is not an allow-list from `eigenwatch init`")
        if name in read_allowed(folder).values():
            raise InputError(f"{name!r} already has a key; to replace it, revoke it first")
        key = Key.generate(name, owner)
        key.write(key_file)
        try:
            with replacing(folder / key.public) as draft:  # the coordinator never reads half a name
                write_new(draft, f"{name}\n", _PUBLIC)
        except BaseException:
            key_file.unlink()  # nothing allows it, and it would block a second try
            raise
    joining = shlex.join(["--coordinator", coordinator, "--key", key_file.name])
    print(f"Allowed {name}. Move {key_file} to that host, keep it secret, and run one of:")
    print(f"  eigenwatch node {joining} --source host")
    print(f"  eigenwatch worker {joining}")


def revoke(
    name: str = argument("NAME", "As it was given to add-host."), allow: Path | None = _ALLOW
) -> None:
    """Withdraw a host's key.

        eigenwatch revoke web-1 --config fleet/coordinator.toml

    A running fleet shuts the host out.
    """
    with _editing(allow) as folder:
        if not (keys := [key for key, owner in read_allowed(folder).items() if owner == name]):
            raise InputError(f"no host named {name!r} is allowed in {folder}")
        for key in keys:
            (folder / key).unlink()
    print(f"Revoked {name}")


def _owner_of(allow: Path) -> str | None:
    """The public key of the coordinator that this list belongs to, if it is a list yet."""
    try:
        public = (path := allow / _COORDINATOR).read_text("ascii", "replace").strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    if not HEX_KEY.fullmatch(public):
        raise InputError(f"{path} does not hold a public key")
    return public


@contextlib.contextmanager
def _editing(allow: Path | None) -> Iterator[Path]:
    """One editor at a time. The change is on disk at the end, so no crash undoes a revocation."""
    if allow is None:
        raise InputError("say which fleet: --config DIR/coordinator.toml, or --allow DIR/allowed")
    try:
        descriptor = os.open(allow, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield allow
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"cannot change the allow-list {allow}: {error.strerror}") from error
