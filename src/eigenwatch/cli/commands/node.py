"""`eigenwatch node`."""

import socket
from pathlib import Path
from typing import Annotated

from typer import Option

from eigenwatch.cli.options.common import (
    DEFAULT_ADDRESS,
    CoordinatorAddress,
    Json,
    KeyOptions,
    Tethered,
)
from eigenwatch.cli.options.functions import FunctionOptions
from eigenwatch.cli.options.presets import NODE_EXPORTER_URL, Preset
from eigenwatch.cli.options.prometheus import ScrapeOptions
from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.node.daemon import NodeConfig, run_node
from eigenwatch.node.sources import SourceOptions
from eigenwatch.replay.pacing.daemon import run_paced_node
from eigenwatch.system.errors import InputError


def node(
    *,
    source: Annotated[
        str | None,
        Option(
            metavar="FILE|-|host|URL|ADDRESS",
            help="A CSV, JSON Lines or Parquet file; standard input; this host's own load; "
            "a Prometheus exporter at http://HOST:PORT/metrics; or tcp://HOST:PORT, where "
            "programs push rows.",
        ),
    ] = None,
    table: TableOptions,
    keys: KeyOptions,
    functions: FunctionOptions,
    scrape: ScrapeOptions,
    coordinator: CoordinatorAddress = DEFAULT_ADDRESS,
    name: Annotated[
        str | None, Option(help="Unique in the fleet. Default: the key's, or the host's.")
    ] = None,
    follow: Annotated[
        bool, Option("--follow", help="Keep reading the file, across rotation and truncation.")
    ] = False,
    interval: Annotated[float, Option(metavar="SECONDS", help="Between samples or scrapes.")] = 1,
    preset: Preset = None,
    source_allow: Annotated[
        Path | None, Option(metavar="DIR", help="The other keys that may push rows to the socket.")
    ] = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Keep windows and detectors across restarts.")
    ] = None,
    checkpoint_every: Annotated[
        float, Option(metavar="SECONDS", help="How often to save the window in --state.")
    ] = 10,
    share_rows: Annotated[
        bool,
        Option("--share-rows", help="Let the coordinator fetch the rows around an incident."),
    ] = False,
    listen: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="For its children. Default: a port facing the coordinator."),
    ] = None,
    advertise: Annotated[
        str | None, Option(metavar="ADDRESS", help="What its children dial, if that differs.")
    ] = None,
    paced: Annotated[bool, Option("--paced", hidden=True)] = False,
    as_json: Json = False,
    tethered: Tethered = False,
) -> None:
    """Read a source, keep its window, and stay silent while the shared model fits."""
    if source is None and not preset:
        raise InputError("say where the rows come from: --source FILE, -, host or an address")
    functions.load()
    security = keys.security()
    if name is None:
        name = security.key.name if security.key else socket.gethostname()
    config = NodeConfig(
        coordinator,
        name,
        NODE_EXPORTER_URL if source is None else source,
        table.table_format(),
        listen,
        advertise,
        security,
        state,
        checkpoint_every,
        SourceOptions(follow, interval, source_allow, scrape.scraping()),
        share_rows,
    )
    serve((run_paced_node if paced else run_node)(config, daemon_output(as_json)), tethered)


COMMANDS = (node,)
