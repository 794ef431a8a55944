"""`eigenwatch coordinator`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from eigenwatch.cli.options.common import (
    DEFAULT_ADDRESS,
    DEFAULT_HTTP,
    Fanout,
    Json,
    KeyOptions,
    Tethered,
    Token,
)
from eigenwatch.cli.options.incidents import IncidentOptions
from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.cli.options.watches import WatchOptions
from eigenwatch.cli.output.printer import daemon_output, with_few_alerts
from eigenwatch.cli.serving import serve
from eigenwatch.coordinator.machine import Fleet
from eigenwatch.protocol.events.processes import Log
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.pacing.daemon import run_paced
from eigenwatch.system.durations import parse_duration
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup

if TYPE_CHECKING:
    from eigenwatch.coordinator.configuration import CoordinatorConfig

_LONGEST_S = 100 * 365 * 86_400


@dataclass(frozen=True, kw_only=True)
class CoordinatorOptions(OptionGroup):
    """All that is read again on SIGHUP."""

    watch: WatchOptions
    incidents: IncidentOptions
    table: TableOptions
    keys: KeyOptions
    allow: Annotated[
        Path | None, Option(metavar="DIR", help="The keys that may join, from `eigenwatch init`.")
    ] = None
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Keep models, events and members across restarts.")
    ] = None
    keep: Annotated[
        str, Option(metavar="TIME|off", help="Thin out routine history older than this, say 30d.")
    ] = "off"
    bind: Annotated[str, Option(metavar="ADDRESS", help="Where nodes join.")] = DEFAULT_ADDRESS
    http: Annotated[
        str | None,
        Option(metavar="HOST:PORT|off", help=f"Default: {DEFAULT_HTTP}, or a free port if taken."),
    ] = None
    token: Token = None
    external_url: Annotated[
        str | None, Option(metavar="URL", help="Where people reach the dashboard, for links.")
    ] = None
    fanout: Fanout = 16
    node_timeout: Annotated[
        float, Option(metavar="SECONDS", help="A node that is silent for longer is missing.")
    ] = 20
    forget_after: Annotated[
        str, Option(metavar="TIME|off", help="Stop missing a node after this long, say 24h.")
    ] = "off"
    warmup: Annotated[
        float, Option(metavar="SECONDS", help="A node counts after this, even with a short window.")
    ] = 300
    expect: Annotated[int, Option(metavar="N", help="The first model waits for N nodes.")] = 1
    webhook: Annotated[
        list[str] | None,
        Option(metavar="URL", help="POST incidents, verdicts and lost nodes as JSON. Repeats."),
    ] = None
    alertmanager: Annotated[
        list[str] | None, Option(metavar="URL", help="Send them to this Alertmanager. Repeats.")
    ] = None

    def fleet(self, paced: bool = False) -> Fleet:
        table_format = self.table.table_format()
        watches = self.watch.watches(paced or self.watch.window is not None, table_format)
        return Fleet(
            Settings(watches, self.node_timeout, self.warmup, paced=paced),
            self.fanout,
            self.expect,
            self.incidents.rules(watches, table_format),
            _seconds(self.forget_after, "--forget-after"),
        )

    def live(self, with_keys: bool = True) -> "CoordinatorConfig":
        from eigenwatch.coordinator.configuration import CoordinatorConfig
        from eigenwatch.coordinator.notify.webhooks import checked_url, receivers
        from eigenwatch.coordinator.web.server import HttpConfig

        http, served = self.http, None
        if http != "off":
            served = HttpConfig(
                http or DEFAULT_HTTP, self.token, self.keys.insecure, any_port=not http
            )
        link = self.external_url and str(checked_url(self.external_url, "--external-url"))
        return CoordinatorConfig(
            self.fleet(),
            self.bind,
            served,
            self.state,
            self.keys.security() if with_keys else Security(),
            self.allow if with_keys else None,
            receivers(self.webhook or (), self.alertmanager or ()),
            external_url=link and link.rstrip("/"),
            keep_s=_seconds(self.keep, "--keep"),
        )


def coordinator(
    context: Context,
    options: CoordinatorOptions,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check what a reload would take up, and start nothing.")
    ] = False,
    replay_step: Annotated[int, Option(hidden=True, min=0)] = 0,
    as_json: Json = False,
    tethered: Tethered = False,
) -> None:
    """Place nodes in a tree, seed the model, and rebuild it on an alert.

    On SIGHUP it reads its --config again.
    """
    show = daemon_output(as_json)
    show = show if as_json else with_few_alerts(show)
    if replay_step:
        serve(run_paced(options.fleet(paced=True), options.bind, replay_step, show), tethered)
        return

    from eigenwatch.coordinator.daemon import run_coordinator
    from eigenwatch.maps.queue.queue import TileQueue

    def read_again() -> "CoordinatorConfig":
        fresh: CoordinatorOptions = context.obj.read_again(CoordinatorOptions)
        return fresh.live()

    config = options.live(with_keys=not dry_run)
    names = ", ".join(watch.name for watch in config.fleet.settings.watches)
    if not names:
        show(Log("no watch is configured, so this coordinator only makes maps (see --columns)"))
    if dry_run:
        show(Log(f"the configuration is sound{names and f', and watches {names}'}"))
    else:
        reread = context.params["config"] and read_again
        serve(
            run_coordinator(config, show, reread, [lambda board: TileQueue(board.post)]), tethered
        )


def _seconds(text: str, flag: str) -> float:
    if text == "off":
        return math.inf
    if not 1 <= (seconds := parse_duration(text) or 0) <= _LONGEST_S:
        raise InputError(
            f"{flag} takes a time like 90s, 12h or 30d (1s at least), or off, not {text!r}"
        )
    return seconds


COMMANDS = (coordinator,)
