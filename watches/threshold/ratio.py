"""The watch on a ratio of two fields' sums, such as an error rate."""

import math

import numpy as np

from eigenwatch.models.arrays import Matrix, Table, Vector
from eigenwatch.models.windows import SumsStatistic
from eigenwatch.watches.threshold.watch import Contains, Function, ThresholdWatch


class Ratio(Function):
    """0/0 is 0, so each side of a level is exactly a half-plane.

    >>> Ratio().value(np.array([1.0, 8.0]))
    0.125
    """

    def value(self, average: Vector) -> float:
        numerator, denominator = map(float, average)
        if denominator > 0:
            return numerator / denominator
        return math.inf if numerator > 0 else 0.0

    def zone(self, centre: Vector, level: float, above: bool) -> Contains:
        return lambda point: bool(point[0] > level * point[1]) == above

    def radius(self, centre: Vector, level: float, above: bool, norm: float) -> float:
        dual = math.inf if norm == 1 else 1 / (1 - 1 / norm)
        return float(abs(centre[0] - level * centre[1]) / np.linalg.norm((1, level), dual))


class RatioWatch(ThresholdWatch, tag="ratio"):
    """A row is `(numerator, denominator)`. A negative value counts as a missing one."""

    function, reach, statistic = Ratio(), (0.0, math.inf), SumsStatistic(2, 2)
    numerator: str
    denominator: str
    window: int
    threshold: float
    name: str = "ratio"

    @property
    def fields(self) -> tuple[str, ...]:
        return self.numerator, self.denominator

    @property
    def subject(self) -> str:
        return f"the ratio of {self.numerator} to {self.denominator}"

    def answer(self, average: Vector, verdict: bool | None) -> bool:
        """With no requests, an error rate has not recovered."""
        return bool(verdict and not (self.below or average.any())) or super().answer(
            average, verdict
        )

    def rows(self, table: Table) -> Matrix:
        rows = super().rows(table)
        return np.where(rows >= 0, rows, np.nan)
