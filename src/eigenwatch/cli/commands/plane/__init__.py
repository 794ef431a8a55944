"""`eigenwatch plane`."""

import tempfile
from pathlib import Path

from eigenwatch.cli.options.common import JSON
from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.cli.options.watches import WatchOptions
from eigenwatch.cli.serving import complete
from eigenwatch.coordinator.machine import Fleet
from eigenwatch.models.arrays import Block, Matrix
from eigenwatch.plane import epochs
from eigenwatch.plane.galaxy_stream import COLUMNS
from eigenwatch.plane.options import MatchOptions, SampleOptions
from eigenwatch.protocol import limits
from eigenwatch.protocol.events import Event, Summary
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.inputs import Inputs
from eigenwatch.replay.pacing.coordinator import Script
from eigenwatch.replay.processes import MOST_PROCESSES, replay_cluster
from eigenwatch.replay.simulated import replay_simulated
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, argument, option, switch
from eigenwatch.system.plugins import require
from eigenwatch.tables import TableFormat
from eigenwatch.watches.covariance.watch import CovarianceWatch


class StreamOptions(OptionGroup):
    heading = "Streaming the bins"
    stream: bool = switch("Feed the bins as epochs to a monitored cluster.")
    simulate: bool = switch("Use the simulator, not real processes.")
    nodes: int = option("N", "The cluster's size.", 4)
    tolerance: float = option("E", "How far the data may stray unreported.", 0.1)
    check: str = option("covariance|leading", "What the tolerance bounds.", "covariance")
    strategy: str = option("NAME", "Who speaks, such as escrow or peer.", "escrow")

    def __post_init__(self) -> None:
        if self.simulate and not self.stream:
            raise InputError("--simulate needs --stream")
        if not self.stream:
            return
        if not 1 <= self.nodes <= (limits.MAX_NODES if self.simulate else MOST_PROCESSES):
            raise InputError(
                f"--nodes must be 1 to {MOST_PROCESSES}, or to {limits.MAX_NODES:,} with --simulate"
            )
        self.watch(window=len(COLUMNS) + 1).watches()  # refuse now, not after the tessellation

    def watch(self, window: int) -> WatchOptions:
        return WatchOptions(
            columns=",".join(COLUMNS),
            window=window,
            tolerance=self.tolerance,
            check=self.check,
            strategy=self.strategy,
        )

    def run(self, shares: Matrix, standardize: bool, seed: int) -> epochs.BinsStreamed:
        """As `eigenwatch run` or `simulate` would replay a file for each node."""
        (streams, step_rows), window = epochs.streams(shares), shares.shape[2]
        watches, events = self.watch(window).watches(), list[Event]()
        settings = Settings(watches, limits.MAX_WAIT_S, limits.MAX_WAIT_S)
        fleet = Fleet(settings, expected_nodes=self.nodes)
        script = Script(list(map(len, streams)), step_rows)
        tables = ((f"node{n}", Block(COLUMNS, rows)) for n, rows in enumerate(streams, 1))
        with tempfile.TemporaryDirectory(prefix="eigenwatch-") as folder:
            sources = Inputs(watches, TableFormat(), Path(folder), self.nodes).store(tables)
            if self.simulate:
                replay_simulated(fleet, sources, script, seed, events.append)
            else:
                complete(replay_cluster(fleet, sources, (), script, events.append))
        (watch,), (summary,) = watches, (event for event in events if isinstance(event, Summary))
        assert isinstance(watch, CovarianceWatch)
        setup = self.nodes, self.simulate, self.strategy, self.check, self.tolerance, window
        counts = summary.rows, summary.collections, summary.messages, summary.bytes
        bins = [*epochs.compare(shares, events, watch, standardize)]
        return epochs.BinsStreamed(*setup, bins, *counts)


def plane(
    options: SampleOptions,
    matching: MatchOptions,
    text: TableOptions,
    streaming: StreamOptions,
    catalogue: str = argument("CATALOGUE", "FITS, VOTable, IPAC, VizieR, CSV or plain text."),
    bins: int = option("N", "How many bins of equal count.", 30, min=1, max=200),
    standardize: bool = switch("Give each variable unit variance in each bin."),
    seed: int = option("N", "Decides every random draw.", 0, min=0),
    out: Path | None = option("DIR", "Write the tables and figures here."),
    as_json: bool = JSON,
) -> None:
    """Measure the Fundamental Plane of galaxies in bins of local density.

        eigenwatch plane survey.fits --ra ra --dec dec --cz cz --columns R,S,I
        eigenwatch plane survey.csv --bin-by mass --columns R,S,I --out results

    Selection effects and measurement errors are not corrected.
    """
    require("plane", "astropy", "matplotlib")
    from eigenwatch.cli.commands.plane.wording import show
    from eigenwatch.plane import analysis, export
    from eigenwatch.plane.sample import read_sample

    if out:
        export.check_folder(out, inputs=[catalogue, matching.match])
    sample = read_sample(catalogue, options, matching, text.table_format())
    members = analysis.equal_count_bins(sample, bins)
    event = analysis.analyse(sample, members, standardize, seed)
    groups = [sample.variables[rows] for rows in members]
    shares = epochs.deal(groups, streaming.nodes, seed) if streaming.stream else None
    if out:
        event = event.replace(files=export.save(out, sample, members, event))
    show(event, as_json)
    if shares is not None:
        show(streaming.run(shares, standardize, seed), as_json)
