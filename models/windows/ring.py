"""The latest rows, up to a capacity."""

from collections.abc import Iterator

import numpy as np

from eigenwatch.models.arrays import Matrix


class Ring:
    """Its memory follows the most rows that it has held. A view lasts until the next change."""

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

    def _grow(self, needed: int) -> None:
        size = len(self._slots)
        grown = min(max(needed, size + size // 4, 64), self.capacity)
        # In place, so that a large window is never held twice.
        self._slots.resize((grown, self.columns), refcheck=False)
        if self._first + self._count > size:
            moved = self._first + grown - size
            self._slots[moved:] = self._slots[self._first : size]
            self._first = moved
