"""Rows as the means of buckets, so that a fast stream costs no more to judge than a slow one.

A bucket starts as one row, which lets a host start soon, and grows until it lasts about a minute.
If the stream slows down greatly, as after a backlog, it starts again as one row.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.checkpointed import Arrays, Checkpointed
from eigenwatch.watches.host.constants import WARM_UP
from eigenwatch.watches.host.detector import Buckets, Instant, Rearrangement

_GROWS_AT = 2_048
"""How many buckets a host gathers before it makes them larger."""
_SHORTEST_S = 40.0
MOST_MERGED = 4
RUSH_S, RUSH_ROWS = 0.25, 64
"""Buckets that are so brief although so large are in a rush, in which `push` must stay cheap:
they grow sooner, and are handed on a second's worth at a time."""
_RUSH_BUCKETS = 640
"""Just enough that a history which is merged each time never falls below the warm-up."""
_PATIENCE, _PATIENCE_S = 4, (1.0, 120.0)
"""A bucket closes, full or not, after so many times its usual length, within these bounds."""
_SLOWER, _SLOW_BUCKETS = 16, 4
"""Rows that come so many times more slowly, for so many buckets, are of another stream."""


class BucketHistory(Checkpointed):
    """The latest buckets. They are numbered from the first ever, and `count` is the next."""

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


class Bucketer(Checkpointed):
    kept = (
        *("size", "_sums", "_gaps", "_held", "_first_s", "_last_s"),
        *("_due", "_made", "_since_s", "_period_s", "_sparse", "_samples"),
    )

    def __init__(self, width: int) -> None:
        self._sums, self._gaps = np.zeros(width), np.zeros(width)
        self._first_s = self._last_s = self._since_s = 0.0
        self._held = self._sparse = 0
        self._waiting: list[Buckets] = []
        self._samples = BucketHistory(width, WARM_UP)
        """A row of each of the latest buckets, so that single rows can be scored again at once."""
        self._start_again()

    def rearrange(self, columns: Rearrangement) -> None:
        self._sums, self._gaps = columns.of(self._sums), columns.of(self._gaps, self._held)
        self._samples.rearrange(columns)
        self._waiting = []

    def cut(self, rows: Matrix, times_s: Vector, read: int, complete: bool) -> list[Buckets]:
        """`read` rows came before these. They hold no NaN if they are `complete`."""
        held, last_s = self._held + len(rows), times_s.item(-1)
        if (
            complete
            and self._held
            and held < self.size
            and last_s <= self._first_s + self._longest_s
        ):
            self._sums += _ones(len(rows)) @ rows
            self._held, self._last_s = held, last_s
            return []
        waiting = self._waiting
        waiting += self._cut(rows, times_s, read, complete)
        young = waiting and 0 <= last_s - waiting[0].times_s.item(0) < _PATIENCE_S[0]
        return [] if young and self._in_a_rush and len(waiting) < WARM_UP else self.take()

    def take(self) -> list[Buckets]:
        """Those that are complete, and were held back."""
        waiting, self._waiting = self._waiting, []
        if len(waiting) < 2:
            return waiting
        return [_joined([*run]) for _, run in groupby(waiting, _kind)]

    @property
    def _in_a_rush(self) -> bool:
        return self._period_s < RUSH_S and self.size >= RUSH_ROWS and not self._sparse

    def _cut(self, rows: Matrix, times_s: Vector, read: int, complete: bool) -> Iterator[Buckets]:
        at = 0
        while at < len(rows):
            if whole := self._whole_buckets(times_s[at:]):
                end = at + whole * self.size
                buckets = self._of_whole(rows[at:end], times_s[at:end], read + at, complete)
                sampled, held = rows[at + self.size - 1 : end : self.size], self.size
            else:
                end = at + self._hold(rows[at:], times_s[at:], complete)
                if self._held < self.size and end == len(rows):
                    return
                held, buckets = self._held, self._of_held(read + end)
                sampled = rows[None, max(end - 1, 0)]
            yield buckets
            at = end
            rate = held * self._period_s / (self.size * self._longest_s)
            self._sparse = self._sparse + 1 if held < self.size and rate <= 1 / _SLOWER else 0
            # Not of sparse buckets, or the fault that slowed the stream would be learnt.
            if not self._sparse and (
                self.size > 1 or self._made + len(sampled) > self._due - WARM_UP
            ):
                self._samples.add(buckets._replace(means=sampled), slice(None))
            self._count(buckets.times_s)
            if self._sparse >= _SLOW_BUCKETS:
                self._start_again()
                past = self._samples
                rings = past.means, past.rows, past.times_s
                means, ends, ends_s = (past.read(ring, past.first).copy() for ring in rings)
                yield Buckets(means, None, ends, ends_s, 1, recalled=True)

    def recalled(self) -> None:
        self._longest_s = min(max(_PATIENCE * self._period_s, _PATIENCE_S[0]), _PATIENCE_S[1])

    def _start_again(self) -> None:
        self.size, self._due, self._period_s = 1, _GROWS_AT, _SHORTEST_S
        self._made = self._sparse = 0
        self.recalled()

    def _whole_buckets(self, times_s: Vector) -> int:
        size = self.size
        count = 0 if self._held else min(len(times_s) // size, self._due - self._made)
        if size > 1 and count:
            slow = times_s[size - 1 :: size][:count] - times_s[::size][:count] > self._longest_s
            return int(slow.argmax()) if slow.any() else count
        return count

    def _of_whole(self, rows: Matrix, times_s: Vector, read: int, complete: bool) -> Buckets:
        size = self.size
        ends = np.arange(read + size, read + len(rows) + 1, size, dtype=float)
        sums, gaps = _sums(rows.reshape(len(ends), size, -1), complete)
        return _buckets(sums, gaps, size, ends, times_s[size - 1 :: size], size)

    def _hold(self, rows: Matrix, times_s: Vector, complete: bool) -> int:
        """Add to the open bucket the rows that belong in it, and say how many did."""
        if not self._held:
            self._first_s = float(times_s[0])
        count = min(self.size - self._held, len(rows))
        if times_s[count - 1] > self._first_s + self._longest_s:
            count = int((times_s[:count] > self._first_s + self._longest_s).argmax())
        if count:
            sums, gaps = _sums(rows[:count], complete)
            self._sums += sums
            if gaps is not None:
                self._gaps += gaps
            self._held, self._last_s = self._held + count, float(times_s[count - 1])
        return count

    def _of_held(self, read: int) -> Buckets:
        sums, gaps, held = self._sums[None], self._gaps[None], self._held
        self._sums, self._gaps, self._held = np.zeros(sums.size), np.zeros(sums.size), 0
        ends, times_s = np.array([float(read)]), np.array([self._last_s])
        return _buckets(sums, gaps if gaps.any() else None, held, ends, times_s, self.size)

    def _count(self, times_s: Vector) -> None:
        if not self._made:
            self._since_s = float(times_s[0])
        self._made += len(times_s)
        if self._made >= self._due:
            period_s = float(abs(times_s[-1] - self._since_s)) / self._made
            factor = 2 if MOST_MERGED * period_s >= _SHORTEST_S else MOST_MERGED
            factor = 1 if period_s >= _SHORTEST_S else factor
            self.size, self._period_s, self._made = self.size * factor, period_s * factor, 0
            self._due = (
                _RUSH_BUCKETS if self._in_a_rush else _GROWS_AT - _GROWS_AT // max(factor, 2)
            )
            self.recalled()


def _kind(buckets: Buckets) -> object:
    return buckets.size, buckets.recalled, buckets.gaps is None


def _joined(run: list[Buckets]) -> Buckets:
    means, gaps, rows, times_s, *_ = zip(*run, strict=True)
    joined = None if gaps[0] is None else np.concatenate(gaps)
    lines = np.concatenate(means), joined, np.concatenate(rows), np.concatenate(times_s)
    return Buckets(*lines, run[0].size, run[0].recalled)


@lru_cache(maxsize=2)
def _ones(count: int) -> Vector:
    return np.ones(count)


def _sums(rows: Matrix, complete: bool) -> tuple[Matrix, Matrix | None]:
    """Of the values, and of the gaps, over the last axis but one."""
    ones = _ones(rows.shape[-2])
    if complete:
        return ones @ rows, None
    missing = np.isnan(rows)
    return ones @ np.where(missing, 0.0, rows), ones @ missing


def _buckets(
    sums: Matrix, gaps: Matrix | None, count: int, rows: Vector, times_s: Vector, size: int
) -> Buckets:
    if gaps is None:
        return Buckets(sums / count, None, rows, times_s, size)
    means = sums / np.where(gaps < count, count - gaps, np.nan)
    return Buckets(means, gaps / count, rows, times_s, size)
