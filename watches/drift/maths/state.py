"""What a drift watch carries from one collection to the next, as views of one vector."""

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.watches.drift.bins.histograms import Mask

_ROWS_TO_MEASURE = 1_000
"""Fewer rows can be a burst or two, with no sign that they are."""
_MOST_SHRINKAGE = 4
"""Losing rows is no recovery, but a fleet that has shrunk for good must be able to recover."""
_RESTATED_AT = 3


class State:
    def __init__(self, vector: Vector) -> None:
        self.vector = vector
        self.assumed = vector[:1]
        """The inflation that every feature is given while the first windows fill."""
        self._stated = vector[1:2]
        self.told, self.inflation, self.trusted_rows, self.fault_told = vector[2:].reshape(4, -1)
        """`told` is the distance that a drifted feature was last described at, and else 0."""

    @property
    def drifted(self) -> Mask:
        return self.told > 0

    @staticmethod
    def size(features: int) -> int:
        return 2 + 4 * features

    @classmethod
    def first(cls, inflation: Vector, assumed: float = _ROWS_TO_MEASURE) -> "State":
        state = cls(np.zeros(cls.size(len(inflation))))
        state.assumed[:], state.inflation[:] = assumed, inflation
        return state

    def calibrate(self, measured: Vector, rows: float, full_rows: float | None) -> None:
        """`full_rows` is what the windows will hold, unless they are windows by time."""
        # A collection follows each doubling, so one comes after the windows are half full.
        enough = min(_ROWS_TO_MEASURE, (full_rows or 0) / 2)
        self.assumed[:] = min(self.assumed[0], enough / rows)
        # One calm measurement may be luck. A drifted feature must recover by its rows alone.
        eased = self.inflation + (measured - self.inflation) * min(rows / _ROWS_TO_MEASURE, 1) / 2
        self.inflation[:] = np.where(self.drifted, self.inflation, np.maximum(measured, eased))
        if full_rows:
            self.trusted_rows[:] = np.minimum(self.trusted_rows, _MOST_SHRINKAGE * full_rows)

    def restates(self, level: float) -> bool:
        """Whether this level is far from the last that a person was told of. It is then noted."""
        far = not self._stated[0] / _RESTATED_AT < level < self._stated[0] * _RESTATED_AT
        self._stated[:] = level if far else self._stated
        return far

    def conclude(self, told: Vector, faulty: Mask, rows: Vector) -> None:
        self.told[:], self.fault_told[faulty] = told, 1
        self.trusted_rows[:] = np.where(self.drifted, np.maximum(self.trusted_rows, rows), 0)
