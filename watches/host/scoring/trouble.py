"""What every detector says of a trouble. Columns go by their place in the row."""

from dataclasses import dataclass
from typing import NamedTuple

from eigenwatch.models.arrays import Matrix, Vector

MOST_BLAMED = 8


class Instant(NamedTuple):
    row: int
    time_s: float


class Blame(NamedTuple):
    column: int
    share: float
    expected: float
    seen: float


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
