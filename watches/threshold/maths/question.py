"""The question "is this function of the average above a threshold?", and its zone."""

from dataclasses import dataclass

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import Zone
from eigenwatch.watches.threshold.maths.function import Function

_TIE = 1e-13
"""5 errors in 100 requests are not above 0.05, whichever way the division rounds."""


def average_of(total: Vector) -> Vector:
    average: Vector = total[1:] / total[0]
    return average


@dataclass(frozen=True, slots=True)
class Question:
    function: Function
    threshold: float
    band: float = 0.0
    needs_evidence: bool = False
    """Whether "above" stands while the average is all zeros: with no requests, an error rate
    has not recovered."""

    def level(self, verdict: bool | None) -> float:
        """What the value is compared with while this verdict stands. None is no verdict yet."""
        shift = 0.0 if verdict is None else -self.band if verdict else self.band
        return self.threshold + shift + _TIE * abs(self.threshold + shift)

    def answer(self, average: Vector, verdict: bool | None) -> bool:
        if verdict and self.needs_evidence and not average.any():
            return True
        return bool(self.function.value(average) > self.level(verdict))

    def margin(self, average: Vector, verdict: bool) -> float:
        return abs(self.function.value(average) - self.level(verdict))


class ThresholdZone(Zone):
    """Where a verdict holds. Parts are plain sums, about the origin, so that counts stay exact."""

    def __init__(self, question: Question, total: Vector, above: bool) -> None:
        self.question = question
        self.weight = float(total[0])
        self.centre = average_of(total)
        self.above = above
        self.size = len(total)

    def radius(self, norm: float) -> float:
        level = self.question.level(self.above)
        return self.question.function.radius(self.centre, level, self.above, norm)
