"""What it costs to keep a wide watch: a rebuild in the store, the status, and a checkpoint.

    python benchmarks/upkeep/keeping.py [--columns 512] [--strategy escrow|lean]

Two simulated nodes read generated rows, and then a few rows at a time that are far out.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.web.api import json_answer, status
from eigenwatch.node.checkpoint.database import CheckpointWriter
from eigenwatch.node.checkpoint.format import Checkpoint
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import COORDINATOR, Simulation
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.watch import CovarianceWatch

RANDOM = np.random.default_rng(0)


class TimedJournal(Journal):
    spent_s = 0.0

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self.spent_s -= time.process_time()
        super().receive(route, data, now_s)
        self.spent_s += time.process_time()

    def advance(self, now_s: float) -> Effects:
        self.spent_s -= time.process_time()
        effects = super().advance(now_s)
        self.spent_s += time.process_time()
        return effects


def rebuilds(watch: CovarianceWatch, folder: Path) -> None:
    width, store = len(watch.columns), Store(folder / "coordinator.sqlite")
    fleet = Simulation(Fleet(Settings((watch,), 1e6, 1e6), 16, 2), on_event=lambda event: None)
    journal = TimedJournal(fleet.coordinator, store)
    fleet.network.wrap(COORDINATOR, journal)

    def measures() -> np.ndarray:
        (used,) = store.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return np.array([*used, journal.spent_s, fleet.coordinator.monitors[watch.name].rebuilds])

    for name in "xy":
        fleet.start_node(name)
    fleet.network.run_until(1)
    for name in "xy":
        fleet.push(name, RANDOM.normal(size=(watch.window, width)))
    fleet.settle()
    before = measures()
    for _ in range(5):
        fleet.push("x", RANDOM.normal(size=(4, width)) * 4)
        fleet.settle()
    stored, spent_s, count = measures() - before
    whole = len(json.dumps(store.stored(kinds=["model"], limit=1)[0].whole()))
    print(f"A rebuild, of {count:.0f}: {stored / count:,.0f} bytes stored; as JSON, {whole:,}")
    print(f"  and {spent_s / count:.2f} s of the coordinator's processor time")
    sizes = [len(json_answer(status(fleet.coordinator, light)).body) for light in (False, True)]
    print("The status: {:,} bytes; its light form: {:,}".format(*sizes))
    store.close()


def checkpoints(columns: tuple[str, ...], folder: Path) -> None:
    intake = Intake(CovarianceWatch(columns, 20_000))
    writer, me = CheckpointWriter(folder / "checkpoint.sqlite"), psutil.Process()
    for rows in (20_000, 40):
        intake.push(RANDOM.normal(size=(rows, len(columns))))
        before = me.io_counters().write_chars
        for job in writer.jobs(lambda: Checkpoint.of("x", [intake], None)):
            job()
        written, size = me.io_counters().write_chars - before, 8 * rows * len(columns)
        print(f"A checkpoint after {rows:,} rows ({size:,} bytes): {written:,} bytes written")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=512)
    parser.add_argument("--strategy", choices=("escrow", "lean"), default="escrow")
    options = parser.parse_args()
    columns = tuple(f"c{n}" for n in range(options.columns))
    strategy = Lean() if options.strategy == "lean" else Escrow()
    with tempfile.TemporaryDirectory() as folder:
        rebuilds(CovarianceWatch(columns, 4 * len(columns), strategy=strategy), Path(folder))
        checkpoints(columns, Path(folder))


if __name__ == "__main__":
    main()
