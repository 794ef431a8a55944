"""A statistic: what a node keeps about its window, in a form that pools across nodes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.windows.ring import Ring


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

    def rows(self) -> Ring:
        return self._admitted()

    def pieces(self, count: int, skip: int) -> list[Matrix]:
        """Views of `count` rows after the oldest `skip`. They last until the next change."""
        return self._admitted().pieces(count, skip)

    def newest(self, count: int) -> list[Matrix]:
        return self.pieces(count, len(self) - count)

    def _admitted(self) -> Ring:
        """The ring, once any rows that were kept waiting are in it."""
        return self._ring


class Statistic(Protocol):
    """Values are flat vectors of `size` whose first entry is the weight. All zeros is empty."""

    @property
    def size(self) -> int: ...

    def merge(self, values: Sequence[Vector]) -> Vector:
        """Pool one or more values."""

    def window(self, capacity: int) -> Window: ...
