"""`eigenwatch coordinator`. It imports the daemon late: a node may load this for its flags."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from eigenwatch.cli.app import Invocation
from eigenwatch.cli.commands.agentless import AgentlessOptions
from eigenwatch.cli.options.common import (
    DEFAULT_ADDRESS,
    DEFAULT_HTTP,
    DaemonOptions,
    KeyOptions,
    state_folder,
)
from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.cli.options.watches import IncidentOptions, WatchOptions
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.protocol.events import Log
from eigenwatch.protocol.limits import NODE_TIMEOUT_S
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.protocol.tree import Settings
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option, switch
from eigenwatch.system.times import parse_duration

if TYPE_CHECKING:
    from eigenwatch.coordinator.configuration import CoordinatorConfig

_LONGEST_S = 100 * 365 * 86_400
_KEPT_UNASKED = "7d"
_TOLD = "Who is told of incidents"
_MEMBERS = "Nodes that come and go"


class CoordinatorOptions(OptionGroup):
    """All that is read again on SIGHUP."""

    heading = "Addresses and state"
    watch: WatchOptions
    webhook: list[str] | None = option("URL", "POST them here as JSON. Repeats.", heading=_TOLD)
    alertmanager: list[str] | None = option(
        "URL", "Send them to an Alertmanager. Repeats.", heading=_TOLD
    )
    external_url: str | None = option(
        "URL", "Where people reach the dashboard, for links.", heading=_TOLD
    )
    bind: str = option("ADDRESS", "Where nodes join.", DEFAULT_ADDRESS)
    peer: str | None = option("ADDRESS", "The --bind of the other coordinator of a pair.")
    http: str | None = option(
        "HOST:PORT|off", f"The dashboard. Default: {DEFAULT_HTTP}, or a free port if that is taken."
    )
    state: str | None = option(
        "DIR|none",
        "Keep models, incidents and members across restarts. Default: a folder for this port in "
        "~/.local/state/eigenwatch.",
    )
    keep: str | None = option(
        "TIME|off",
        f"Thin out older routine history. Default: {_KEPT_UNASKED}, or with --state DIR, off.",
    )
    keys: KeyOptions
    allow: Path | None = option("DIR", "The keys that may join.", heading=KeyOptions.heading)
    token: str | None = option("TEXT", "What HTTP requests must carry.", heading=KeyOptions.heading)
    node_timeout: float = option(
        "SECONDS", "A node that is silent this long is missing.", NODE_TIMEOUT_S, heading=_MEMBERS
    )
    forget_after: str | None = option(
        "TIME|off",
        "Stop missing it after this. Default: off, or with --prometheus, 1h.",
        heading=_MEMBERS,
    )
    warmup: float = option(
        "SECONDS", "A node counts after this, even with a short window.", 300, heading=_MEMBERS
    )
    expect: int = option("N", "The first model waits for N of them.", 1, heading=_MEMBERS)
    fanout: int = option("N", "The most children of any process.", 16, heading=_MEMBERS)
    incidents: IncidentOptions
    server: AgentlessOptions
    table: TableOptions

    def live(self, with_keys: bool = True) -> "CoordinatorConfig":
        from eigenwatch.coordinator.configuration import CoordinatorConfig
        from eigenwatch.coordinator.machine import Fleet
        from eigenwatch.coordinator.notify.webhooks import checked_url, receivers
        from eigenwatch.coordinator.web.server import HttpConfig

        table_format = self.table.table_format()
        watches, baselines = self.watch.with_baselines(self.watch.window is not None, table_format)
        forget = "1h" if self.server.prometheus else "off"
        fleet = Fleet(
            Settings(watches, self.node_timeout, self.warmup, metrics=self.server.metrics()),
            self.fanout,
            self.expect,
            self.incidents.rules(watches, baselines, table_format),
            _seconds(forget if self.forget_after is None else self.forget_after, "--forget-after"),
            by_group=bool(self.server.group_by),
        )
        http, served = self.http, None
        if http != "off":
            served = HttpConfig(
                http or DEFAULT_HTTP, self.token, self.keys.insecure, any_port=not http
            )
        link = self.external_url and str(checked_url(self.external_url, "--external-url"))
        port = split_address(self.bind)[1]
        # What someone has chosen to store is never thinned unless they ask.
        usual_keep = "off" if self.state else _KEPT_UNASKED
        return CoordinatorConfig(
            fleet,
            self.bind,
            served,
            state_folder(self.state, "coordinator", str(port) if port else None),
            self.keys.security() if with_keys else Security(),
            self.allow if with_keys else None,
            receivers(self.webhook or (), self.alertmanager or ()),
            external_url=link and link.rstrip("/"),
            keep_s=_seconds(usual_keep if self.keep is None else self.keep, "--keep"),
            peer=self.peer,
            feeder=self.server.feeder(watches, self.watch.functions().paths()),
        )


def coordinator(
    invocation: Invocation,
    options: CoordinatorOptions,
    daemon: DaemonOptions,
    dry_run: bool = switch("Check the options, and start nothing."),
) -> None:
    """Gather the nodes, open incidents, and serve the dashboard.

        eigenwatch coordinator --prometheus http://localhost:9090 --preset node
        eigenwatch coordinator --preset node --webhook https://example.org/hook
        eigenwatch coordinator --columns latency,size --window 10m
        eigenwatch coordinator --drift age,score --baseline train.csv --window 1h
        eigenwatch coordinator --ratio failed,served --threshold 0.01 --window 1h

    Without --prometheus, then start `eigenwatch node` on each host. SIGHUP makes it read its
    --config again.
    """
    from eigenwatch.coordinator.daemon import run_coordinator
    from eigenwatch.maps.queue.queue import TileQueue

    config, show = options.live(with_keys=not dry_run), daemon_output(daemon.as_json)
    names = ", ".join(watch.name for watch in config.fleet.settings.watches)
    if not names:
        show(Log("no watch is configured, so this coordinator only makes maps (see --columns)"))
    if dry_run:
        show(Log(f"the configuration is sound{names and f', and watches {names}'}"))
        return
    reread = (lambda: invocation.read_again(type(options)).live()) if invocation.config else None
    services = [lambda board: TileQueue(board.post)]
    serve(run_coordinator(config, show, reread, services), daemon.tethered)


def _seconds(text: str, flag: str) -> float:
    if text == "off":
        return math.inf
    if not 1 <= (seconds := parse_duration(text) or 0) <= _LONGEST_S:
        raise InputError(
            f"{flag} takes a time like 90s, 12h or 30d (1s at least), or off, not {text!r}"
        )
    return seconds
