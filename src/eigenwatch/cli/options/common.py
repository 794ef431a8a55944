"""Options that belong to no one command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.system.options import OptionGroup, option, switch

DEFAULT_ADDRESS = "tcp://127.0.0.1:7400"
DEFAULT_HTTP = "127.0.0.1:7480"
Json = Annotated[bool, Option("--json", help="Write JSON Lines to standard output.")]
Token = Annotated[str | None, Option(metavar="TEXT", help="The secret that HTTP requests carry.")]


@dataclass(frozen=True, kw_only=True)
class KeyOptions(OptionGroup):
    heading = "Security"
    key: Path | None = option("FILE", "This host's key, from `eigenwatch init` or `add-host`.")
    insecure: bool = switch("Listen beyond loopback with no key or token.")

    def security(self) -> Security:
        """For `Driver`, which then dials the coordinator's plain address with these keys."""
        return Security(Key.read(self.key) if self.key else None, self.insecure)


@dataclass(frozen=True, kw_only=True)
class DaemonOptions(OptionGroup):
    as_json: Json = False
    tethered: bool = switch("Stop when standard input closes.", hidden=True)
