"""`eigenwatch node`."""

import socket
from pathlib import Path

from eigenwatch.cli.options.common import (
    DEFAULT_ADDRESS,
    DaemonOptions,
    FunctionOptions,
    KeyOptions,
    state_folder,
)
from eigenwatch.cli.options.prometheus import ScrapeOptions
from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.node.daemon import NodeConfig, run_node
from eigenwatch.node.sources import SourceOptions
from eigenwatch.protocol.transport.address import coordinators_in, split_address
from eigenwatch.protocol.tree import Profile, Tag
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option, switch

_NODE_EXPORTER = "http://localhost:9100/metrics"
_ROWS = "Where its rows come from"


class NodeOptions(OptionGroup):
    heading = "Its place in the fleet"
    source: str | None = option(
        "SOURCE",
        "A CSV, JSON Lines or Parquet file; - for standard input; host for this host's own load; "
        "a Prometheus exporter's URL; or tcp://HOST:PORT, where programs push rows.",
        heading=_ROWS,
    )
    follow: bool = switch("Keep reading the file, across rotation and truncation.", heading=_ROWS)
    interval: float = option("SECONDS", "Between samples or scrapes.", 1, heading=_ROWS)
    preset: str | None = option("node", f"The source is {_NODE_EXPORTER}.", heading=_ROWS)
    coordinator: str = option("ADDRESS", "Where the coordinator is.", DEFAULT_ADDRESS)
    name: str | None = option("NAME", "Unique in the fleet. Default: the key's, or the host's.")
    group: str = option("NAME", "Such as web. A watch with a group covers only its nodes.", "")
    tag: list[str] | None = option("NAME=VALUE", "A label on this host's alerts. Repeats.")
    state: str | None = option(
        "DIR|none",
        "Keep its windows and what it has learnt across restarts. Default: a folder for this name "
        "and coordinator in ~/.local/state/eigenwatch.",
    )
    checkpoint_every: float = option("SECONDS", "How often to save them.", 10)
    listen: str | None = option(
        "ADDRESS", "For other nodes. Default: a free port that faces the coordinator."
    )
    advertise: str | None = option("ADDRESS", "What they dial, if that differs.")
    keys: KeyOptions
    source_allow: Path | None = option(
        "DIR", "The other keys that may push rows to it.", heading=KeyOptions.heading
    )
    share_rows: bool = switch(
        "Let the coordinator fetch the rows around an incident.", heading=KeyOptions.heading
    )
    scrape: ScrapeOptions
    table: TableOptions
    functions: FunctionOptions

    def config(self) -> NodeConfig:
        if self.preset not in (None, "node"):
            raise InputError(f"the only preset is node, not {self.preset!r}")
        if self.source is None and not self.preset:
            raise InputError("say where the rows come from: --source FILE, -, host or an address")
        self.functions.load()
        security, name = self.keys.security(), self.name
        if name is None:
            name = security.key.name if security.key else socket.gethostname()
        host, port = split_address(coordinators_in(self.coordinator)[0])
        tags = (Tag(*map(str.strip, text.partition("=")[::2])) for text in self.tag or ())
        return NodeConfig(
            self.coordinator,
            name,
            _NODE_EXPORTER if self.source is None else self.source,
            self.table.table_format(),
            self.listen,
            self.advertise,
            security,
            state_folder(self.state, "node", f"{name}@{host}-{port}"),
            self.checkpoint_every,
            SourceOptions(self.follow, self.interval, self.source_allow, self.scrape.scraping()),
            self.share_rows,
            profile=Profile(self.group, tuple(tags)),
        )


def node(options: NodeOptions, daemon: DaemonOptions) -> None:
    """Watch one host's rows, which stay on that host.

        eigenwatch node --source host
        eigenwatch node --source http://localhost:9100/metrics
        eigenwatch node --source requests.jsonl --follow --name web-1

    Its coordinator tells it what to watch.
    """
    serve(run_node(options.config(), daemon_output(daemon.as_json)), daemon.tethered)
