"""`eigenwatch run` and `eigenwatch simulate`."""

import contextlib
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from eigenwatch.cli.options.common import JSON
from eigenwatch.cli.options.prometheus import HistoryOptions
from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.cli.options.watches import IncidentOptions, WatchOptions
from eigenwatch.cli.output.printer import replay_output
from eigenwatch.cli.serving import complete
from eigenwatch.coordinator.machine import Fleet
from eigenwatch.models.arrays import Table
from eigenwatch.node.intake.feed import request_of
from eigenwatch.protocol import limits
from eigenwatch.protocol.events import Event, Notice, Summary, Warned, WatchEvent
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.backtest import Scoring, read_outages
from eigenwatch.replay.inputs import Inputs, stored_tables
from eigenwatch.replay.pacing.coordinator import STEPS_PER_WINDOW, Script
from eigenwatch.replay.processes import MOST_PROCESSES, replay_cluster
from eigenwatch.replay.simulated import replay_simulated
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import argument, join_names, option, split_names
from eigenwatch.tables import TableFormat
from eigenwatch.tables.names import find_fields, matching
from eigenwatch.watches.kinds import kinds

_DAY = "1d"
_FILES = argument("FILE", "One node for each file.")


class ReplayOptions(IncidentOptions):
    heading, advanced = "The replay", False
    out: Path | None = option("DIR", "Write report.html and events.jsonl here.")
    known: str | None = option(
        "FILE", "Score the incidents against these outages: start, end, node."
    )
    by: str | None = option("COLUMN", "Split one file: a node for each value.")
    nodes: int | None = option("N", "Split one file: row i goes to node i mod N.")
    step: int | None = option(
        "ROWS",
        "Talk after every so many rows. Default: where the model is due to change. "
        "A window by time has 200 steps, and takes only 1, to talk at each.",
        min=1,
        max=limits.MAX_WINDOW_VALUES,
    )
    fanout: int = option("N", "The most children of any process.", 16)


def _numeric_columns(
    file: str, table_format: TableFormat, by: str | None, watch: WatchOptions
) -> tuple[str, str]:
    """Those that `--columns` matches, as it takes them, and a sentence that says so."""
    from eigenwatch.tables.cells.numbers import holds_numbers
    from eigenwatch.tables.reader import first_rows

    known = [*table_format.time, *filter(None, [by])]
    rows = first_rows(file, table_format, known)
    taken = find_fields(known, rows.schema.names).values()
    others = {n: rows[at] for at, n in enumerate(rows.schema.names) if at not in taken}
    names = [name for name, cells in others.items() if holds_numbers(name, cells, table_format)]
    if not names:
        raise InputError(f"{file}: no column holds numbers, so say what to watch")
    names = matching(split_names(watch.columns or "*"), names, split_names(watch.exclude))
    less = ", ".join(name for name in others if name not in names)
    said = f"watching {', '.join(names)}{less and f', and not {less}'}; choose with --columns"
    return join_names(names), said


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """It holds a copy of the user's rows, so it goes even if the replay is terminated."""
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="eigenwatch-") as folder:
            yield Path(folder)
    finally:
        signal.signal(signal.SIGTERM, usual)


def _replay(
    files: list[str],
    watch: WatchOptions,
    replay: ReplayOptions,
    table: TableOptions,
    as_json: bool,
    seed: int | None = None,
    fetched: Iterator[tuple[str, Table]] | None = None,
) -> None:
    """In the simulator if there is a seed, and else with a process for each node."""
    table_format, news = table.table_format(), list[Event]()
    # A pipe cannot be read twice, and a long table's metrics may come anywhere in it.
    is_stored = Path(files[0]).is_file() or Path(files[0]).is_dir()
    if (watch.is_empty() or "*" in (watch.columns or "")) and is_stored and not table.pivot:
        columns, chosen = _numeric_columns(files[0], table_format, replay.by, watch)
        watch, news = replace(watch, columns=columns), [Notice(chosen)]
    watch = watch.or_else(window=_DAY) if table.time else watch
    watches, baselines = watch.with_baselines(table_format=table_format)
    if any(one.group for one in watches):
        raise InputError("a replay has no groups: replay one group's rows, without `group`")
    if any(one.span_s for one in watches) and not table.time:
        raise InputError("to replay a window by time, say which column dates the rows: --time")
    settings = Settings(watches, limits.MAX_WAIT_S, limits.MAX_WAIT_S)
    step_rows = replay.step or max(1, min(one.window for one in watches) // STEPS_PER_WINDOW)
    with _scratch_folder() as scratch:
        most_nodes = MOST_PROCESSES if seed is None else limits.MAX_NODES
        inputs = Inputs(watches, table_format, scratch, most_nodes)
        sources = (
            inputs.store(fetched) if fetched else inputs.sources(files, replay.by, replay.nodes)
        )
        rules = replay.rules(watches, baselines, table_format)
        fleet = Fleet(settings, replay.fanout, len(sources), rules)
        rows, hosts = [source.rows for source in sources], {source.name for source in sources}
        outages = read_outages(replay.known, table_format, hosts) if replay.known else None
        report, latest, nodes = None, dict[tuple[str, type], Event](), {}
        if replay.out:
            from eigenwatch.cli.output.report import ReplayReport

            report = ReplayReport(replay.out, files, max(rows), step_rows)

        def show(event: Event) -> None:
            if isinstance(event, WatchEvent):
                latest[event.watch, type(event)] = event
            elif isinstance(event, Summary):
                # A watch that ends with too few rows to tell says so, lest it pass for well.
                for doubt in filter(None, (k.doubt(e) for e in latest.values() for k in kinds())):
                    show(Warned(doubt, step=event.step, time=event.time))
            printed(event)
            if report:
                report.record(event)

        with replay_output(as_json, rows, step_rows) as printed:
            for event in (*news, *map(Warned, inputs.warnings)):
                show(event)
            hear = show if outages is None else Scoring(outages, step_rows, bool(table.time), show)
            tables = None if replay.step else lambda: (stored_tables(s.path) for s in sources)
            script = Script(rows, step_rows, tables)
            if seed is None:
                functions = [f"--function={path}" for path in watch.functions().paths()]
                complete(replay_cluster(fleet, sources, functions, script, hear))
            else:
                nodes = replay_simulated(fleet, sources, script, seed, hear)
        if report:
            report.finish(watches, nodes)


def run(
    files: list[str] = _FILES,
    watch: WatchOptions = WatchOptions(),
    replay: ReplayOptions = ReplayOptions(),
    table: TableOptions = TableOptions(),
    as_json: bool = JSON,
) -> None:
    """Replay files likewise, with a real process for each node.

        eigenwatch run *.csv --columns cpu,memory --window 5000 --out report

    It says what `eigenwatch simulate` says, over real sockets.
    """
    _replay(files, watch, replay, table, as_json)


def simulate(
    files: list[str] | None = _FILES,
    watch: WatchOptions = WatchOptions(),
    replay: ReplayOptions = ReplayOptions(),
    table: TableOptions = TableOptions(),
    seed: int = option("N", "Decides the delay of each host's messages.", 0),
    as_json: bool = JSON,
    history: HistoryOptions = HistoryOptions(),
) -> None:
    """Replay your files, to see what would have been reported.

        eigenwatch simulate *.csv --columns cpu,memory --window 5000 --out report
        eigenwatch simulate all.csv --by host --time at
        eigenwatch simulate --prometheus http://localhost:9090 --preset node

    The whole fleet runs in this one process, on a virtual clock.
    """
    if bool(files) == bool(history.prometheus):
        raise InputError("give either files to replay or --prometheus URL")
    fetched = None
    if not files:
        if (asked := request_of(watch.or_else(window=_DAY).watches())).text_fields:
            raise InputError("metrics are numbers, so they cannot feed a watch on text")
        if replay.nodes is not None:
            raise InputError("a server's hosts are told apart with --by, not with --nodes")
        by, metrics = replay.by or "instance", (*asked.fields, *asked.raw_fields)
        server, fetched = history.rows(by, metrics, partial(print, file=sys.stderr))
        files, table = [server], replace(table, time="scraped at", time_format="s")
    _replay(files, watch, replay, table, as_json, seed, fetched)
