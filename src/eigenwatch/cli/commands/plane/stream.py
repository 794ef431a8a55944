"""`eigenwatch plane --stream`: the bins replayed through a cluster, as `eigenwatch run` does it."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np

from eigenwatch.cli.commands.plane.options import StreamOptions
from eigenwatch.cli.commands.replay import ReplayOptions, run, simulate
from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.plane.epochs import Epochs
from eigenwatch.plane.galaxy_stream import COLUMNS
from eigenwatch.plane.output.events import BinsStreamed
from eigenwatch.protocol.events import Event, from_json
from eigenwatch.protocol.events.processes import Summary
from eigenwatch.watches.covariance.watch import CovarianceWatch


def stream_bins(
    epochs: Epochs, options: StreamOptions, standardize: bool, seed: int
) -> BinsStreamed:
    events = _replay(epochs, options, seed)
    (watch,) = options.watch(epochs.window).watches()
    assert isinstance(watch, CovarianceWatch)
    summary = next(event for event in events if isinstance(event, Summary))
    return BinsStreamed(
        nodes=options.nodes,
        simulated=options.simulate,
        strategy=options.strategy,
        check=options.check,
        tolerance=options.tolerance,
        window=epochs.window,
        bins=epochs.compare(events, watch, standardize),
        rows=summary.rows,
        collections=summary.collections,
        messages=summary.messages,
        bytes=summary.bytes,
    )


def _replay(epochs: Epochs, options: StreamOptions, seed: int) -> list[Event]:
    settings = options.watch(epochs.window), ReplayOptions(step=epochs.step_rows), TableOptions()
    header = ",".join(COLUMNS)
    with tempfile.TemporaryDirectory(prefix="eigenwatch-") as folder:
        files = [str(Path(folder, f"node{n + 1}.csv")) for n in range(options.nodes)]
        for node, file in enumerate(files):
            np.savetxt(file, epochs.stream(node), "%.17g", ",", header=header, comments="")
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if options.simulate:
                simulate(files, *settings, seed=seed, as_json=True)
            else:
                run(files, *settings, as_json=True)
    return [from_json(json.loads(line)) for line in output.getvalue().splitlines()]
