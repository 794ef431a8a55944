"""The watch on a ratio of two fields' sums, such as an error rate."""

import math

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.table import Table
from eigenwatch.models.windows.sums import SumsStatistic
from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.wire.records import Local
from eigenwatch.watches.threshold.escrow import ThresholdEscrow
from eigenwatch.watches.threshold.maths.question import Question
from eigenwatch.watches.threshold.maths.ratio import Ratio
from eigenwatch.watches.threshold.watch import ThresholdWatch


class RatioWatch(ThresholdWatch, tag="ratio"):
    """A row is `(numerator, denominator)`. A negative value counts as a missing one."""

    numerator: str
    denominator: str
    window: int
    threshold: float
    band: float = 0.0
    strategy: Strategy = ThresholdEscrow()
    name: str = "ratio"
    span_s: float | None = None
    below: Local[bool] = False

    def __post_init__(self) -> None:
        for field in self.fields:
            limits.check_name(field, "field")
        super().__post_init__()

    @property
    def fields(self) -> tuple[str, ...]:
        return self.numerator, self.denominator

    @property
    def statistic(self) -> SumsStatistic:
        return SumsStatistic(2, 2)

    @property
    def function(self) -> Ratio:
        return Ratio()

    @property
    def subject(self) -> str:
        return f"the ratio of {self.numerator} to {self.denominator}"

    @property
    def reach(self) -> tuple[float, float]:
        return 0.0, math.inf

    @property
    def question(self) -> Question:
        return Question(self.function, self.threshold, self.band, needs_evidence=not self.below)

    def rows(self, table: Table) -> Matrix:
        rows = super().rows(table)
        return np.where(rows >= 0, rows, np.nan)
