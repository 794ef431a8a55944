"""A window by time: rows leave as they age, whether or not others arrive."""

import math

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.statistic import Window
from eigenwatch.models.windows.ring import Ring

_ROOMY = 0.9
"""A crowded window must fall to this share of its capacity, so that the news does not flap."""


class RowTimes:
    """After `age(now_s)` its window holds the rows whose times lie in (now_s - span_s, now_s]."""

    def __init__(self, window: Window, capacity: int, span_s: float) -> None:
        self.span_s = span_s
        self.crowded = False
        """Whether rows leave before their time, at the capacity that bounds a flood's memory."""
        self._window = window
        self._times = Ring(capacity, 1)
        self._unstamped = 0

    @property
    def expiry_s(self) -> float:
        """When the oldest row leaves."""
        oldest = self._times.pieces(1)
        return float(oldest[0][0, 0]) + self.span_s if oldest else math.inf

    def push(self, rows: Matrix, times_s: Vector | None = None) -> None:
        """Times never fall. Rows without them take that of the next call to `age`."""
        self._window.push(rows)
        if times_s is None:
            self._unstamped += len(rows)
        else:
            self._stamp(times_s)

    def age(self, now_s: float) -> bool:
        """Let old rows go, and say whether any went."""
        if self._unstamped:
            self._stamp(np.broadcast_to(now_s, self._unstamped))
            self._unstamped = 0
        if now_s < self.expiry_s:
            return False
        # The oldest is due, even if rounding makes this comparison say otherwise.
        cutoff_s = max(now_s - self.span_s, self._times.pieces(1)[0][0, 0])
        old = sum(
            int(piece[:, 0].searchsorted(cutoff_s, "right")) for piece in self._times.pieces()
        )
        self._times.drop(old)
        self._window.drop(old)
        self.crowded &= len(self._times) > _ROOMY * self._times.capacity
        return True

    def times_s(self, now_s: float) -> Vector:
        """The time of each row in the window."""
        stamped = self._times.ordered()[:, 0]
        waiting = np.full(min(self._unstamped, self._times.capacity), now_s)
        return np.concatenate((stamped, waiting))[-self._times.capacity :]

    def _stamp(self, times_s: Vector) -> None:
        capacity = self._times.capacity
        self.crowded |= len(self._times) + len(times_s) > capacity
        self._times.extend(times_s[-capacity:, None])
