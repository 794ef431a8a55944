"""The latest rows, up to a capacity."""

import weakref
from collections import deque
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from eigenwatch.models.arrays import Matrix

_PORTION_VALUES = 1 << 17


def portion_rows(columns: int) -> int:
    return max(_PORTION_VALUES // columns, 1)


class Portions(Protocol):
    """Rows that come a few at a time, oldest first."""

    shape: tuple[int, int]

    def __iter__(self) -> Iterator[Matrix]: ...


class Ring:
    """Its memory follows the most rows that it has held. A view lasts until the next change."""

    def __init__(self, capacity: int, columns: int) -> None:
        self.capacity = capacity
        self._slots = np.empty((0, columns))
        self._first = self._count = 0
        self.stored = 0
        """How many rows it has ever taken."""
        self._frozen: weakref.WeakSet[FrozenRows] = weakref.WeakSet()

    def __len__(self) -> int:
        return self._count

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
            for frozen in self._frozen or ():
                frozen.rescue(count)
            self._count -= count
            self._first = (self._first + count) % len(self._slots) if self._count else 0

    def pieces(self, count: int | None = None, skip: int = 0) -> list[Matrix]:
        """Views of the rows after the oldest `skip`, in order: `count` of them, or all."""
        count = self._count - skip if count is None else min(count, self._count - skip)
        if count <= 0:
            return []
        start = (self._first + skip) % len(self._slots)
        head = self._slots[start : start + count]
        return [head] if len(head) == count else [head, self._slots[: count - len(head)]]

    def ordered(self, count: int | None = None) -> Matrix:
        """A copy of the oldest rows: `count` of them, or all."""
        return np.concatenate([self._slots[:0], *self.pieces(count)])

    def frozen(self) -> Portions:
        """The rows held now, to be read once. The ring may change between portions."""
        frozen = FrozenRows(self, (self._count, self._slots.shape[1]))
        self._frozen.add(frozen)
        return frozen

    def _grow(self, needed: int) -> None:
        size = len(self._slots)
        grown = min(max(needed, size + size // 4, 64), self.capacity)
        # In place, so that a large window is never held twice.
        self._slots.resize((grown, self._slots.shape[1]), refcheck=False)
        if self._first + self._count > size:
            moved = self._first + grown - size
            self._slots[moved:] = self._slots[self._first : size]
            self._first = moved


class FrozenRows:
    """Copies rows only as they are read, or as they leave the ring unread."""

    def __init__(self, ring: Ring, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.ring = ring
        self.finish = ring.stored
        """The number of the row after its last."""
        self._rescued: deque[Matrix] = deque()
        self._skip, self._unread = 0, shape[0]

    def __iter__(self) -> Iterator[Matrix]:
        while self._rescued or self._unread:
            if not self._rescued:
                self._copy(portion_rows(self.shape[1]))
            yield self._rescued.popleft()

    def skip(self, count: int) -> None:
        """Leave the oldest rows unread. Call it before the ring changes."""
        self._skip, self._unread = self._skip + count, self._unread - count

    def rescue(self, leaving: int) -> None:
        self._copy(leaving - self._skip)
        self._skip = max(self._skip - leaving, 0)

    def _copy(self, count: int) -> None:
        for piece in self.ring.pieces(min(count, self._unread), self._skip):
            self._rescued.append(piece.copy())
            self._skip, self._unread = self._skip + len(piece), self._unread - len(piece)
