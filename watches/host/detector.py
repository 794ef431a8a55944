"""What a detector is given, and what it gives back. Columns go by their place in the row."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.checkpointed import Checkpointed


class Instant(NamedTuple):
    row: int
    time_s: float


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
    recalled: bool = False
    """If so, these are earlier rows, from which to learn afresh."""


class Arrival(NamedTuple):
    """Some rows, with NaN for a gap, and the buckets that they completed."""

    rows: Matrix
    times_s: Vector
    read: int
    """How many rows came before these."""
    buckets: Sequence[Buckets]
    bucket_rows: int
    sensitivity: float

    def instant(self, index: int) -> Instant:
        return Instant(self.read + index + 1, self.times_s.item(index))


class Blame(NamedTuple):
    column: int
    share: float
    expected: float
    seen: float
    severity: float = 1.0
    mean_severity: float = 0.0


class Chart(NamedTuple):
    """Means of buckets, with a line of each matrix for each column."""

    rows: Vector
    times_s: Vector
    columns: list[int]
    seen: Matrix
    low: Matrix
    high: Matrix


@dataclass(frozen=True, slots=True)
class EpisodeState:
    """All that is known of one trouble. Its detector knows it by the row at which it was found."""

    began: Instant
    found: Instant
    severity: float = 1.0
    blamed: tuple[Blame, ...] = ()
    ended: Instant | None = None
    settled: bool = False
    calm_rows_left: int = 0
    weight: int | None = None


class News(NamedTuple):
    row: int
    """The row whose arrival made it known."""
    trouble: EpisodeState
    chart: Chart | None = None


class Rearrangement(NamedTuple):
    """A change of the watch's columns."""

    sources: list[int]
    """The place that each column had, or -1 for a new one."""
    now: Instant

    def of(self, array: NDArray[Any], new: float = 0) -> NDArray[Any]:
        """The columns are its last axis."""
        moved = array.take(self.sources, axis=-1)
        moved[..., np.less(self.sources, 0)] = new
        return moved

    def of_trouble(self, trouble: EpisodeState) -> EpisodeState:
        kept = (blame for blame in trouble.blamed if blame.column in self.sources)
        blamed = (blame._replace(column=self.sources.index(blame.column)) for blame in kept)
        return replace(trouble, blamed=tuple(blamed))


class FaultDetector(Checkpointed):
    """It tells of a trouble as it begins, as it changes, and once it has ended."""

    kind: ClassVar[str]
    needs_buckets: ClassVar[bool] = True
    """Whether it need see only the rows that complete a bucket."""

    def see(self, arrival: Arrival) -> Iterable[News]:
        return ()

    def dismiss(self, found_row: int) -> None:
        """The trouble found at this row was none, and nor is the like."""

    def last_unwell(self, found_row: int) -> float:
        """The latest row that showed this open trouble, if it may outlast what it was found by."""
        return math.inf

    def rearrange(self, columns: Rearrangement) -> Iterable[News]:
        """A trouble ends if none of its columns is watched any longer."""
        return ()
