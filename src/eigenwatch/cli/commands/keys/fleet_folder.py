"""The folder that `eigenwatch init` makes: a configuration, a key and an empty allow-list."""

import os
import secrets
import socket
from collections.abc import Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True, slots=True)
class NewFleet:
    folder: Path
    allow: Path
    bind: str
    http: str
    watch: Mapping[str, str]
    """The options that say what to watch."""

    @property
    def config_file(self) -> Path:
        return self.folder / "coordinator.toml"

    @property
    def key_file(self) -> Path:
        return self.folder / "coordinator.key"

    def write(self) -> None:
        """The configuration comes last, so a run that was cut short can be repeated."""
        configuration = self._configuration()
        if os.path.lexists(self.config_file):
            raise InputError(f"{self.config_file} already exists, and is never overwritten")
        kept = self._kept_key()
        key = kept or Key.generate("coordinator")
        owner = allow_list.coordinator_of(self.allow)
        if owner not in (None, key.public):
            raise InputError(f"the allow-list {self.allow} belongs to another coordinator")
        for folder in (self.folder, self.allow):
            try:
                if not folder.is_dir():
                    folder.mkdir(parents=True)
                    folder.chmod(0o755)  # whatever the umask, a daemon's own user must get in
            except OSError as error:
                raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
        if not kept:
            key.write(self.key_file)
        if not owner:
            allow_list.start_list(self.allow, key)
        write_private(self.config_file, configuration)

    def _kept_key(self) -> Key | None:
        if not os.path.lexists(self.key_file):
            return None
        key = Key.read(self.key_file)
        if key.public != key.coordinator:
            raise InputError(f"{self.key_file} is the key of the host {key.name!r}")
        return key

    def _configuration(self) -> str:
        """With absolute paths, because options take relative ones from the working directory."""
        host, port = split_address(self.bind)
        everywhere = host in ("0.0.0.0", "::")
        texts = {
            "allow": str(self.allow.absolute()),
            "http": self.http,
            "token": secrets.token_hex(24),
            "key": str(self.key_file.absolute()),
            "state": str(self.folder.absolute() / "state"),
            "bind": self.bind,
            "address": f"tcp://{socket.gethostname()}:{port}" if everywhere else self.bind,
        }
        lines = [
            f"{key} = {int(text) if key == 'window' and text.isdecimal() else toml_string(text)}"
            for key, text in self.watch.items()
        ]
        watch = "\n".join(lines or ['# columns = "a,b,c"', "# window = 500"])
        quoted = {name: toml_string(text) for name, text in texts.items()}
        configuration = _CONFIGURATION.format(watch=watch, **quoted)
        try:
            configuration.encode()
        except UnicodeError:
            raise InputError("a configuration can hold only paths and names in UTF-8") from None
        return configuration
