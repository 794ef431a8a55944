"""A statistic: what a node keeps about its window, in a form that pools across nodes."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.windows.ring import Portions


class Window(Protocol):
    """The latest rows of one node, and their statistic."""

    def push(self, rows: Matrix) -> None:
        """Add complete rows, oldest first."""

    def value(self) -> Vector:
        """It may be the same array until the rows change, so it must not be written to."""

    def rows(self) -> Portions:
        """The rows held now, whatever happens to the window while they are read."""


@runtime_checkable
class ViewableWindow(Window, Protocol):
    def pieces(self, count: int, skip: int) -> list[Matrix]:
        """Views of `count` rows after the oldest `skip`. They last until the next change."""


@runtime_checkable
class CountedWindow(ViewableWindow, Protocol):
    """It numbers its rows, so that a reader can tell which came and went since it last looked."""

    entered: int
    """How many rows it has been given."""

    def __len__(self) -> int: ...

    def newest(self, count: int) -> list[Matrix]:
        """As `pieces`, for the last `count` rows."""


@runtime_checkable
class ShrinkingWindow(ViewableWindow, Protocol):
    """What a window by time needs."""

    def drop(self, count: int) -> None:
        """Let the oldest rows go."""


class Statistic(Protocol):
    """Values are flat vectors of `size` whose first entry is the weight. All zeros is empty."""

    @property
    def size(self) -> int: ...

    def merge(self, values: Sequence[Vector]) -> Vector:
        """Pool one or more values."""

    def window(self, capacity: int) -> Window: ...
