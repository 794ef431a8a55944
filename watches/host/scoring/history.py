"""The latest buckets, in a ring of a fixed size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.checkpointed import Arrays, Checkpointed
from eigenwatch.watches.host.detector import Buckets, Instant, Rearrangement


class BucketHistory(Checkpointed):
    """Buckets are numbered from the first ever, and `count` is the number of the next."""

    kept = "count", "size"

    def __init__(self, width: int, capacity: int) -> None:
        self.capacity, self.count, self.size = capacity, 0, 1
        self._keep(np.zeros((capacity, width + 2)))
        self.faulty = np.zeros((capacity, width), bool)
        """Where a column was part of a fault."""

    @property
    def first(self) -> int:
        return max(self.count - self.capacity, 0)

    def instant(self, bucket: int) -> Instant:
        at = bucket % self.capacity
        return Instant(int(self.rows[at]), self.times_s.item(at))

    def read(self, ring: NDArray[Any], start: int, end: int | None = None) -> NDArray[Any]:
        """In order, with NaN for the buckets before the first."""
        end, at = self.count if end is None else end, start % self.capacity
        if start < self.first:
            unknown = np.full((self.first - start, *ring.shape[1:]), np.nan)
            return np.concatenate([unknown, self.read(ring, self.first, end)])
        if at + end - start <= self.capacity:
            return ring[at : at + end - start]
        return np.concatenate([ring[at:], ring[: end % self.capacity]])

    def mark(self, column: int, start: int, end: int, faulty: bool) -> None:
        self.faulty[np.arange(max(start, self.first), end) % self.capacity, column] = faulty

    def add(self, buckets: Buckets, part: slice) -> None:
        means, start = buckets.means[part][-self.capacity :], self.count
        self.count, at = start + len(means), start % self.capacity
        fits = at + len(means) <= self.capacity
        to = slice(at, at + len(means)) if fits else np.arange(start, self.count) % self.capacity
        self.means[to], self.faulty[to] = means, False
        self.rows[to] = buckets.rows[part][-len(means) :]
        self.times_s[to] = buckets.times_s[part][-len(means) :]

    def regroup(self, size: int) -> None:
        """Merge the buckets into larger ones."""
        factor = size // self.size
        count = (self.count - self.first) // factor
        start = self.count - count * factor
        means = self.read(self.means, start).reshape(count, factor, -1)
        with np.errstate(invalid="ignore"):
            self.means[:count] = np.nansum(means, axis=1) / (~np.isnan(means)).sum(axis=1)
        self.faulty[:count] = self.read(self.faulty, start).reshape(means.shape).any(axis=1)
        for ring in (self.rows, self.times_s):
            ring[:count] = self.read(ring, start)[factor - 1 :: factor].copy()
        self.count, self.size = count, size

    def rearrange(self, columns: Rearrangement) -> None:
        self._keep(np.column_stack([columns.of(self.means, np.nan), self.rows, self.times_s]))
        self.faulty = columns.of(self.faulty)

    def long_arrays(self) -> Arrays:
        return {"table": self._table[: self.count], "faulty": self.faulty[: self.count]}

    def _keep(self, table: Matrix) -> None:
        self._table, self.means, (self.rows, self.times_s) = table, table[:, :-2], table[:, -2:].T
