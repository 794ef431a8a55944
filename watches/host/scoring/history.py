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
        end = self.count if end is None else end
        held: NDArray[Any] = ring[self.places(start, end)]
        if lacking := end - start - len(held):
            return np.concatenate([np.full((lacking, *ring.shape[1:]), np.nan), held])
        return held

    def places(self, start: int, end: int) -> slice | NDArray[np.intp]:
        """Where those of these buckets lie that are still held."""
        start = max(start, self.first)
        if (at := start % self.capacity) + end - start <= self.capacity:
            return slice(at, at + max(end - start, 0))
        return np.arange(start, end) % self.capacity

    def add(self, buckets: Buckets, part: slice) -> None:
        start, end, _ = part.indices(len(buckets.rows))
        part = slice(max(start, end - self.capacity), end)
        start, self.count = self.count, self.count + end - part.start
        to = self.places(start, self.count)
        self.means[to], self.faulty[to] = buckets.means[part], False
        self.rows[to], self.times_s[to] = buckets.rows[part], buckets.times_s[part]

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
