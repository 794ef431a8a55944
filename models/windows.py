"""Sliding windows of rows, by count and by time, and the statistics that are kept about them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector

Tally = Callable[[Matrix], Vector]
"""The sum of the vectors that some rows stand for."""

# Sums are rebuilt once their worst-case rounding reaches a trillionth of what they hold.
_ROUNDING_BUDGET = 1e-12 / np.finfo(np.float64).eps

_ROOMY = 0.9
"""A crowded window must fall to this share of its capacity, so that the news does not flap."""


class Ring:
    """The latest rows. Its memory follows the most rows that it has held."""

    def __init__(self, capacity: int, columns: int) -> None:
        self.capacity, self.columns = capacity, columns
        self._slots = np.empty((0, columns))
        self._first = self._count = 0
        self.stored = 0
        """How many rows it has ever taken."""

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Matrix]:
        return iter(self.pieces())

    def extend(self, rows: Matrix) -> None:
        """Store at most `capacity` rows, over the oldest if need be."""
        if not len(rows):
            return
        self.drop(self._count + len(rows) - self.capacity)
        if self._count + len(rows) > len(self._slots):
            self._grow(self._count + len(rows))
        start = (self._first + self._count) % len(self._slots)
        room = len(self._slots) - start
        self._slots[start : start + len(rows)] = rows[:room]
        if len(rows) > room:
            self._slots[: len(rows) - room] = rows[room:]
        self._count += len(rows)
        self.stored += len(rows)

    def drop(self, count: int) -> None:
        """Let the oldest rows go."""
        if count > 0:
            self._count -= count
            self._first = (self._first + count) % len(self._slots) if self._count else 0

    def pieces(self, count: int | None = None, skip: int = 0) -> list[Matrix]:
        """Views of the rows after the oldest `skip`, in order: `count` or all, until a change."""
        count = self._count - skip if count is None else min(count, self._count - skip)
        if count <= 0:
            return []
        start = (self._first + skip) % len(self._slots)
        head = self._slots[start : start + count]
        return [head] if len(head) == count else [head, self._slots[: count - len(head)]]

    def ordered(self, count: int | None = None) -> Matrix:
        """A copy of the oldest rows: `count` of them, or all."""
        return np.concatenate([self._slots[:0], *self.pieces(count)])

    def _grow(self, needed: int) -> None:
        size = len(self._slots)
        grown = min(max(needed, size + size // 4, 64), self.capacity)
        # In place, so that a large window is never held twice.
        self._slots.resize((grown, self.columns), refcheck=False)
        if self._first + self._count > size:
            moved = self._first + grown - size
            self._slots[moved:] = self._slots[self._first : size]
            self._first = moved


class Window(ABC):
    """The latest rows of one node, and their statistic."""

    def __init__(self, capacity: int, columns: int) -> None:
        self._ring = Ring(capacity, columns)

    def __len__(self) -> int:
        return len(self._ring)

    @abstractmethod
    def push(self, rows: Matrix) -> None:
        """Add complete rows, oldest first."""

    @abstractmethod
    def drop(self, count: int) -> None:
        """Let the oldest rows go."""

    @abstractmethod
    def value(self) -> Vector:
        """It may be the same array until the rows change, so it must not be written to."""

    def pieces(self, count: int, skip: int) -> list[Matrix]:
        """Views of `count` rows after the oldest `skip`. They last until the next change."""
        return self.rows().pieces(count, skip)

    def newest(self, count: int) -> list[Matrix]:
        return self.pieces(count, len(self) - count)

    def rows(self) -> Ring:
        """The ring, once any rows that were kept waiting are in it."""
        return self._ring


class Statistic(Protocol):
    """A statistic: what a node keeps about its window, in a form that pools across nodes.

    Values are flat vectors of `size` whose first entry is the weight. All zeros is empty.
    """

    @property
    def size(self) -> int: ...

    def merge(self, values: Sequence[Vector]) -> Vector:
        """Pool one or more values."""

    def window(self, capacity: int) -> Window: ...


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
