"""How a replay counts its steps, and dates its events."""

import math
from collections.abc import Iterable, Sequence

from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError

STEPS_PER_WINDOW = 200
BEFORE_ALL_S = -1e18
"""A replay by time first paces to this, to learn when the data begins. It has no date."""


class DataClock:
    """The time of a replay by time. It passes over stretches in which nothing happens."""

    def __init__(self, span_s: float) -> None:
        self.now_s = BEFORE_ALL_S
        self.step = 0
        self.step_s = span_s / STEPS_PER_WINDOW

    @classmethod
    def of(cls, watches: Sequence[Watch], step_rows: int) -> "DataClock | None":
        spans_s = [watch.span_s for watch in watches if watch.span_s]
        if spans_s and step_rows != max(1, min(w.window for w in watches) // STEPS_PER_WINDOW):
            raise InputError(
                f"--step counts rows; a window by time moves in {STEPS_PER_WINDOW} steps"
            )
        return cls(min(spans_s)) if spans_s else None

    def advance(self, next_change_s: float | None) -> None:
        """Steps that are passed over are counted too, so that their number measures time."""
        before_s, self.now_s = self.now_s, self.now_s + self.step_s
        if next_change_s is not None:
            self.now_s = max(self.now_s, next_change_s)
        self.step += round((self.now_s - before_s) / self.step_s) if self.step else 1


def earliest(times_s: Iterable[float | None]) -> float | None:
    return min((time_s for time_s in times_s if time_s is not None), default=None)


def latest(times_s: Iterable[float | None]) -> float | None:
    return max((time_s for time_s in times_s if time_s is not None), default=None)


def finite_or_none(deadline_s: float) -> float | None:
    return deadline_s if math.isfinite(deadline_s) else None


def first_step(window: int, step_rows: int) -> int:
    """The step at which every node has read a window. Nobody talks before it."""
    return -(-window // step_rows)
