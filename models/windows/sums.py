"""The count and the sum of a sliding window's vectors, as a statistic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.statistic import Window

Tally = Callable[[Matrix], Vector]
"""The sum of the vectors that some rows stand for."""

# Sums are rebuilt once their worst-case rounding reaches a trillionth of what they hold.
_ROUNDING_BUDGET = 1e-12 / np.finfo(np.float64).eps


@dataclass(frozen=True, slots=True)
class SumsStatistic:
    columns: int
    dimensions: int
    count: Tally | None = None
    """For rows that are counted into cells. Without it, a row is its own vector."""

    @property
    def size(self) -> int:
        return 1 + self.dimensions

    def merge(self, values: Sequence[Vector]) -> Vector:
        return sum(values[1:], values[0])

    def window(self, capacity: int) -> "SumsWindow":
        return SumsWindow(capacity, self)


class SumsWindow(Window):
    """Counts are exact. Other sums are rebuilt before rounding, or a departed spike, can show."""

    def __init__(self, capacity: int, statistic: SumsStatistic) -> None:
        super().__init__(capacity, statistic.columns)
        self._count = statistic.count
        self._sum, self._magnitude, self._rounding = np.zeros((3, statistic.dimensions))

    def push(self, rows: Matrix) -> None:
        added = rows[-self._ring.capacity :]
        self._slide(added, len(self) + len(added) - self._ring.capacity)

    def drop(self, count: int) -> None:
        self._slide(self._ring.ordered(0), count)

    def value(self) -> Vector:
        return np.concatenate(([len(self)], self._sum))

    def _slide(self, added: Matrix, leaving: int) -> None:
        removed = self._ring.ordered(leaving)
        self._ring.drop(leaving)
        self._ring.extend(added)
        if self._count:
            self._sum += self._count(added) - self._count(removed)
            return
        self._sum += added.sum(axis=0) - removed.sum(axis=0)
        self._magnitude += np.abs(added).sum(axis=0)
        self._rounding += self._magnitude
        self._magnitude -= np.abs(removed).sum(axis=0)
        if (self._rounding > _ROUNDING_BUDGET * self._magnitude).any():
            self._sum[:] = self._magnitude[:] = self._rounding[:] = 0
            for held in self._ring.pieces():
                self._sum += held.sum(axis=0)
                self._magnitude += np.abs(held).sum(axis=0)
