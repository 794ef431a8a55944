"""The buckets that a host remembers, and how each deviated, in a ring of a fixed size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.checkpointed import Arrays, Checkpointed
from eigenwatch.watches.host.scoring.buckets import GROWS_AT, Buckets
from eigenwatch.watches.host.scoring.forecast import CHANGE, HORIZONS, REACH, SUDDEN

_MOST_BUCKETS = 14 * 1_440
_MOST_VALUES = 40 * _MOST_BUCKETS


class BucketHistory(Checkpointed):
    """Buckets are numbered from the first ever, and `count` is the number of the next."""

    kept = "count", "size", "known_from"

    def __init__(self, width: int) -> None:
        self.capacity = min(max(_MOST_VALUES // width, GROWS_AT), _MOST_BUCKETS)
        self.count, self.size = 0, 1
        self._buckets = np.zeros((self.capacity, width + 2))
        self.means = self._buckets[:, :width]
        self.rows, self.times_s = self._buckets[:, width:].T
        self.deviations = np.zeros((self.capacity, CHANGE + 1, width), np.float32)
        self.known_from = np.full(width, np.inf)
        """The first bucket in which each column had a value."""

    @property
    def first(self) -> int:
        return max(self.count - self.capacity, 0)

    def read(self, ring: NDArray[Any], start: int, end: int | None = None) -> NDArray[Any]:
        """In order. The time before the first bucket is taken to be like the first few."""
        end, at = self.count if end is None else end, start % self.capacity
        if start < self.first:
            held = self.read(ring, self.first, end)
            like = np.median(held[: HORIZONS[SUDDEN].before], axis=0, keepdims=True)
            return np.concatenate([like.repeat(self.first - start, axis=0), held])
        if at + end - start <= self.capacity:
            return ring[at : at + end - start]
        return np.concatenate([ring[at:], ring[: end % self.capacity]])

    def write(self, ring: NDArray[Any], start: int, values: NDArray[Any]) -> None:
        at = start % self.capacity
        if (room := self.capacity - at) < len(values):
            ring[at:], ring[: len(values) - room] = values[:room], values[room:]
        else:
            ring[at : at + len(values)] = values

    def add(self, buckets: Buckets, part: slice) -> None:
        means = buckets.means[part]
        if buckets.gaps is not None or self.known_from.max() == np.inf:
            means = self._filled(means)
        self.write(self.means, self.count, means)
        self.write(self.rows, self.count, buckets.rows[part])
        self.write(self.times_s, self.count, buckets.times_s[part])
        self.count += len(means)

    def regroup(self, size: int) -> None:
        """Merge the buckets into larger ones. Their deviations no longer apply."""
        factor = size // self.size
        count = (self.count - self.first) // factor
        start = self.count - count * factor
        means = self.read(self.means, start).reshape(count, factor, -1).mean(axis=1)
        for ring in (self.rows, self.times_s):
            ring[:count] = self.read(ring, start)[factor - 1 :: factor].copy()
        self.means[:count], self.count, self.size = means, count, size
        self.known_from = (self.known_from - start).clip(min=0) / factor

    def start_again(self, size: int) -> None:
        self.count, self.size, self.known_from[:] = 0, size, np.inf

    def long_arrays(self) -> Arrays:
        return {"buckets": self._buckets[: self.count], "deviations": self.deviations[: self.count]}

    def _filled(self, means: Matrix) -> Matrix:
        """A gap takes its column's recent mean, which is no news."""
        present = ~np.isnan(means)
        means = means.copy()
        for column in np.flatnonzero(present.any(axis=0) & (self.known_from == np.inf)):
            at = present[:, column].argmax()
            self.means[: self.count, column] = means[:at, column] = means[at, column]
            self.known_from[column] = self.count + at
        before = self.read(self.means, max(self.count - REACH, self.first))
        lines = np.concatenate([before, np.where(self.known_from < np.inf, means, 0.0)])
        for at in np.flatnonzero(np.isnan(lines).any(axis=1)):
            recent = lines[max(at - HORIZONS[SUDDEN].before, 0) : at].mean(axis=0)
            lines[at] = np.where(np.isnan(lines[at]), recent, lines[at])
        return lines[len(before) :]
