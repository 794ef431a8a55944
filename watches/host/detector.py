"""What a detector is given, and what it gives back."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.checkpointed import Checkpointed
from eigenwatch.watches.covariance.comparison import Comparison
from eigenwatch.watches.host.scoring.buckets import Buckets
from eigenwatch.watches.host.scoring.trouble import Chart, EpisodeState, Instant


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


class News(NamedTuple):
    row: int
    """The row whose arrival made it known."""
    trouble: EpisodeState
    chart: Chart | None = None


class Detector(Checkpointed):
    """It tells of a trouble as it begins, as it changes, and once it has ended."""

    kind: ClassVar[str]
    needs_buckets: ClassVar[bool] = True
    """Whether it need see only the rows that complete a bucket."""

    def serve(self, comparison: Comparison) -> None:
        """Take up the watch's settings."""

    def see(self, arrival: Arrival) -> Iterable[News]:
        return ()

    def dismiss(self, found_row: int) -> None:
        """The trouble found at this row was none, and nor is the like."""
