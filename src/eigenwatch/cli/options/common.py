"""Options that belong to no one command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from eigenwatch.http_client import HttpClient
from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.system.options import OptionGroup

Json = Annotated[bool, Option("--json", help="Write JSON Lines to standard output.")]
Tethered = Annotated[bool, Option("--tethered", hidden=True)]
Fanout = Annotated[int, Option(metavar="N", help="The most children of any process.")]
CoordinatorAddress = Annotated[str, Option(metavar="ADDRESS", help="Where the coordinator is.")]
DEFAULT_ADDRESS = "tcp://127.0.0.1:7400"
DEFAULT_HTTP = "127.0.0.1:7480"
Token = Annotated[str | None, Option(metavar="TEXT", help="The secret that HTTP requests carry.")]


@dataclass(frozen=True, kw_only=True)
class KeyOptions(OptionGroup):
    key: Annotated[
        Path | None, Option(metavar="FILE", help="This host's key, from `eigenwatch init`.")
    ] = None
    insecure: Annotated[
        bool, Option("--insecure", help="Listen beyond loopback with no key or token.")
    ] = False

    def security(self) -> Security:
        """For `Driver`, which then dials the coordinator's plain address with these keys."""
        return Security(Key.read(self.key) if self.key else None, self.insecure)


@dataclass(frozen=True, kw_only=True)
class HttpOptions(OptionGroup):
    http: Annotated[str, Option(metavar="HOST:PORT", help="The coordinator's HTTP address.")] = (
        DEFAULT_HTTP
    )
    token: Token = None

    def client(self) -> HttpClient:
        return HttpClient(self.http, self.token)
