"""The folder that `eigenwatch init` makes: a configuration, a key and an empty allow-list."""

import os
import secrets
import socket
from collections.abc import Mapping
from pathlib import Path

from eigenwatch.cli.commands.keys import allow_list
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.protocol.transport.keys import Key, toml_string, write_private
from eigenwatch.system.errors import InputError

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


def write_fleet(
    config_file: Path, allow: Path, bind: str, http: str, watch: Mapping[str, str]
) -> Path:
    """Returns the key's file. The configuration comes last, so a run cut short can be repeated."""
    key_file = config_file.with_name("coordinator.key")
    configuration = _configuration(key_file.absolute(), allow.absolute(), bind, http, watch)
    if os.path.lexists(config_file):
        raise InputError(f"{config_file} already exists, and is never overwritten")
    kept = Key.read(key_file) if os.path.lexists(key_file) else None
    if kept and kept.public != kept.coordinator:
        raise InputError(f"{key_file} is the key of the host {kept.name!r}")
    key = kept or Key.generate("coordinator")
    owner = allow_list.coordinator_of(allow)
    if owner not in (None, key.public):
        raise InputError(f"the allow-list {allow} belongs to another coordinator")
    for folder in (config_file.parent, allow):
        try:
            if not folder.is_dir():
                folder.mkdir(parents=True)
                folder.chmod(0o755)  # whatever the umask, a daemon's own user must get in
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    if not kept:
        key.write(key_file)
    if not owner:
        allow_list.start_list(allow, key)
    write_private(config_file, configuration)
    return key_file


def _configuration(key: Path, allow: Path, bind: str, http: str, watch: Mapping[str, str]) -> str:
    """With absolute paths, because options take relative ones from the working directory."""
    host, port = split_address(bind)
    address = f"tcp://{socket.gethostname()}:{port}" if host in ("0.0.0.0", "::") else bind
    texts = {"allow": allow, "key": key, "state": key.with_name("state"), "bind": bind}
    texts |= {"http": http, "token": secrets.token_hex(24), "address": address}
    quoted = {name: toml_string(str(text)) for name, text in texts.items()}
    lines = [
        f"{name} = {int(text) if name == 'window' and text.isdecimal() else toml_string(text)}"
        for name, text in watch.items()
    ]
    configuration = _CONFIGURATION.format(
        watch="\n".join(lines or ['# columns = "a,b,c"', "# window = 500"]), **quoted
    )
    try:
        configuration.encode()
    except UnicodeError:
        raise InputError("a configuration can hold only paths and names in UTF-8") from None
    return configuration
