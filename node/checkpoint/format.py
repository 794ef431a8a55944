"""What a node keeps across a restart, and putting it back."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.checkpointed import Arrays
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.monitor.node_monitor import OwnSnapshot
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import IntakeStatus
from eigenwatch.protocol.wire.records import Record
from eigenwatch.tables.source import Position


class KeptWatch(Record, tag="kept watch"):
    watch: Watch
    status: IntakeStatus
    snapshot: OwnSnapshot | None
    contribution: OwnSnapshot | None


class Now(NamedTuple):
    """One instant on the machine's clock, which a reboot resets, and on the calendar's."""

    machine_s: float = 0.0
    calendar_s: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class KeptWindow:
    kept: KeptWatch
    rows: Iterable[Matrix]
    times_s: Vector | None
    """For a window by time, when its rows came, by the calendar."""
    learned: Arrays
    """The state of its detector."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    name: str
    windows: Sequence[KeptWindow]
    bookmark: Position | None
    """How much of a file is in the windows."""

    @classmethod
    def of(
        cls, name: str, intakes: Collection[Intake], bookmark: Position | None, now: Now = Now()
    ) -> "Checkpoint":
        """It copies little, so it holds this instant only until the intakes get more rows."""
        epoch_s = now.calendar_s - now.machine_s
        windows = [
            KeptWindow(
                KeptWatch(i.watch, i.status(), i.memory.snapshot, i.memory.contribution),
                i.memory.window.rows(),
                None if i.timed is None else i.timed.times_s(now.machine_s) + epoch_s,
                i.learned(),
            )
            for i in intakes
        ]
        return cls(name, windows, bookmark)

    def restore(
        self,
        intakes: Collection[Intake],
        now: Now = Now(),
        log: Callable[[str], None] = lambda text: None,
    ) -> dict[str, KeptWindow]:
        """Fill each watch that a window serves, and return those windows by the watches' names."""
        restored = {}
        for intake in intakes:
            watch = intake.watch
            serving = [w for w in self.windows if watch.same_rows(w.kept.watch)]
            own = next((w for w in self.windows if w.kept.watch.name == watch.name), None)
            if not (window := serving[0] if serving and own not in serving else own):
                continue
            if not intake.recall(window.learned, under=window.kept.watch):
                log(f"the detectors of {watch.name} cannot use the checkpoint; they learn afresh")
            if not serving:  # the columns or the window have changed, but the host has not
                continue
            restored[watch.name] = window
            if (times_s := window.times_s) is not None:
                # If the calendar was set back, no row may lie in the future, or after a later one.
                times_s = now.machine_s - (now.calendar_s - times_s).clip(min=0)
                times_s = np.minimum.accumulate(times_s[::-1])[::-1]
            intake.restore(window.rows, times_s, window.kept.status)
            if window is own:  # another watch has another model
                intake.memory.snapshot = own.kept.snapshot
                intake.memory.contribution = own.kept.contribution
        return restored
