"""Rows as the means of buckets, so that a fast stream costs no more to judge than a slow one.

A bucket starts as one row, which lets a host start soon, and grows until it lasts about a minute.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.checkpointed import Checkpointed
from eigenwatch.watches.host.scoring.forecast import MOST_AT_ONCE

GROWS_AT = 2_048
"""How many buckets a host gathers before it makes them larger."""
_SHORTEST_S = 40.0
_LONGEST_S = 120.0
MOST_MERGED = 4
"""Buckets that grow by more than this leave too short a history, which starts again."""
_TORRENT_S = 0.01
"""Buckets that are still this brief after two growths leap to `_LEAP_S`, to keep `push` cheap."""
_LEAP_S = 1.0
_LONGEST_LEAP = 1 << 16
LEAST_FILL = 1 / 16
_SPARSE_TO_START_AGAIN = 64
"""So many buckets in a row below the least fill, as after a backlog, are of another stream."""


class Buckets(NamedTuple):
    means: Matrix
    """NaN where a column was missing throughout."""
    gaps: Matrix | None
    """The share of rows that lacked each column. None if no row did."""
    rows: Vector
    """How many rows had been read at the end of each bucket."""
    times_s: Vector
    size: int
    """The rows in a full bucket. It grows by a whole factor, or starts again from one."""


class Bucketer(Checkpointed):
    kept = (
        "size",
        "_sums",
        "_gaps",
        "_held",
        "_first_s",
        "_last_s",
        "_due",
        "_made",
        "_since_s",
        "_sparse",
    )

    def __init__(self, width: int) -> None:
        self.size = 1
        self._sums, self._gaps = np.zeros(width), np.zeros(width)
        self._held = self._made = self._sparse = 0
        self._first_s = self._last_s = self._since_s = 0.0
        self._due = GROWS_AT

    def cut(self, rows: Matrix, times_s: Vector, read: int, complete: bool) -> list[Buckets]:
        """`read` rows came before these. They hold no NaN if they are `complete`."""
        held, last_s = self._held + len(rows), times_s.item(-1)
        if complete and self._held and held < self.size and last_s <= self._first_s + _LONGEST_S:
            self._sums += _ones(len(rows)) @ rows
            self._held, self._last_s = held, last_s
            return []
        return list(self._cut(rows, times_s, read, complete))

    def _cut(self, rows: Matrix, times_s: Vector, read: int, complete: bool) -> Iterator[Buckets]:
        at = 0
        while at < len(rows):
            if whole := self._whole_buckets(times_s[at:]):
                end = at + whole * self.size
                buckets = self._of_whole(rows[at:end], times_s[at:end], read + at, complete)
            else:
                end = at + self._hold(rows[at:], times_s[at:], complete)
                if self._held < self.size and end == len(rows):
                    return
                held, buckets = self._held, self._of_held(read + end)
            yield buckets
            at = end
            self._sparse = self._sparse + 1 if not whole and held <= LEAST_FILL * self.size else 0
            self._count(buckets.times_s)

    def _whole_buckets(self, times_s: Vector) -> int:
        size = self.size
        count = 0 if self._held else min(len(times_s) // size, MOST_AT_ONCE, self._due - self._made)
        if size > 1 and count:
            slow = times_s[size - 1 :: size][:count] - times_s[::size][:count] > _LONGEST_S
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
        if times_s[count - 1] > self._first_s + _LONGEST_S:
            count = int((times_s[:count] > self._first_s + _LONGEST_S).argmax())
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
        if self._sparse == _SPARSE_TO_START_AGAIN:
            self.size, self._made, self._due, self._sparse = 1, 0, GROWS_AT, 0
        elif self._made == self._due:
            period_s = abs(times_s[-1] - self._since_s) / self._made
            factor = _growth(self.size, period_s)
            self.size *= factor
            self._made, self._due = 0, GROWS_AT - GROWS_AT // max(factor, 2)


def _growth(size: int, period_s: float) -> int:
    if period_s < _TORRENT_S and size == MOST_MERGED**2:
        return round(_LEAP_S / max(period_s, _LEAP_S / _LONGEST_LEAP))
    return 1 if period_s >= _SHORTEST_S else 2 if 4 * period_s >= _SHORTEST_S else MOST_MERGED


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
