"""A detector's news in the user's terms: columns by name, values before any logarithm."""

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.transforms.columns import unlogged
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.watches.host.detector import Blame, Chart, Instant
from eigenwatch.watches.host.messages import GAPS, Deviation, Moment
from eigenwatch.watches.host.traces import Series, Trace


@dataclass(frozen=True, slots=True)
class FindingBuilder:
    watch: Watch
    dated: bool
    """Whether the times are real."""

    def moment(self, instant: Instant) -> Moment:
        return Moment(instant.row, instant.time_s if self.dated else None)

    def deviation(self, kind: str, blame: Blame) -> Deviation:
        pair = np.array([blame.expected, blame.seen])
        expected, seen = (pair if kind == GAPS else self.unlogged(blame.column, pair)).tolist()
        return Deviation(self.watch.labels[blame.column], blame.share, expected, seen, *blame[4:])

    def trace(self, chart: Chart) -> Trace:
        series = tuple(
            Series(self.watch.labels[column], *(self.unlogged(column, line) for line in lines))
            for column, *lines in zip(chart.columns, chart.seen, chart.low, chart.high, strict=True)
        )
        return Trace(chart.rows, chart.times_s if self.dated else None, series)

    def unlogged(self, column: int, values: Matrix) -> Matrix:
        label = self.watch.labels[column]
        if any(each.log1p and each.column == label for each in self.watch.transforms):
            return unlogged(values)
        return values
