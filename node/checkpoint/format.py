"""What a node keeps across a restart, and putting it back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Vector
from eigenwatch.models.windows.ring import Portions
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


@dataclass(frozen=True, slots=True)
class Now:
    """One instant on the machine's clock, which a reboot resets, and on the calendar's."""

    machine_s: float = 0.0
    calendar_s: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class KeptWindow:
    kept: KeptWatch
    rows: Portions
    times_s: Vector | None
    """For a window by time, when its rows came, by the calendar."""
    learned: Mapping[str, NDArray[Any]] = field(default_factory=dict)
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
        """It holds this instant, though the windows move on while their rows are read."""
        epoch_s = now.calendar_s - now.machine_s
        windows = [
            KeptWindow(
                KeptWatch(i.watch, i.status(), i.memory.snapshot, i.memory.contribution),
                i.memory.window.rows(),
                None if i.timed is None else i.timed.times_s(now.machine_s) + epoch_s,
                {name: array.copy() for name, array in i.learned().items()},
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
                log(
                    f"the checkpoint does not suit the detectors of {watch.name}; they learn afresh"
                )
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
