"""The count and the sum of a sliding window's vectors, as a statistic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.windows.ring import Portions, Ring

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


class SumsWindow:
    """Counts are exact. Other sums are rebuilt before rounding, or a departed spike, can show."""

    def __init__(self, capacity: int, statistic: SumsStatistic) -> None:
        self._ring = Ring(capacity, statistic.columns)
        self._columns, self._count = statistic.columns, statistic.count
        self._sum, self._magnitude, self._rounding = np.zeros((3, statistic.dimensions))

    def push(self, rows: Matrix) -> None:
        added = rows[-self._ring.capacity :]
        self._slide(added, self._ring.push(added))

    def drop(self, count: int) -> None:
        removed = np.concatenate([np.empty((0, self._columns)), *self._ring.pieces(count)])
        self._ring.drop(count)
        self._slide(removed[:0], removed)

    def pieces(self, count: int, skip: int) -> list[Matrix]:
        return self._ring.pieces(count, skip)

    def value(self) -> Vector:
        return np.concatenate(([len(self._ring)], self._sum))

    def rows(self) -> Portions:
        return self._ring.frozen()

    def _slide(self, added: Matrix, removed: Matrix) -> None:
        if self._count:
            self._sum += self._count(added) - self._count(removed)
            return
        self._sum += added.sum(axis=0) - removed.sum(axis=0)
        self._magnitude += np.abs(added).sum(axis=0)
        self._rounding += self._magnitude
        self._magnitude -= np.abs(removed).sum(axis=0)
        if (self._rounding > _ROUNDING_BUDGET * self._magnitude).any():
            held = self._ring.unordered()
            self._sum, self._magnitude = held.sum(axis=0), np.abs(held).sum(axis=0)
            self._rounding[:] = 0
