"""The ways to check a covariance model, by the name that `--check` gives them."""

import math
from abc import ABC, abstractmethod

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.models.zone import Zone
from eigenwatch.watches.covariance.eigen_paper.leading import LeadingZone
from eigenwatch.watches.covariance.maths.floor import Floor
from eigenwatch.watches.covariance.maths.whitened import WhitenedZone


class Check(ABC):
    tolerance_limit: float
    """Tolerances lie strictly between 0 and this."""

    @abstractmethod
    def zone(self, model: Moments, axis: Vector, tolerance: float, floor: Floor) -> Zone:
        """`axis` is the model's first eigenvector, as the coordinator chose it."""


class CovarianceCheck(Check):
    tolerance_limit = 1.0

    def zone(self, model: Moments, axis: Vector, tolerance: float, floor: Floor) -> Zone:
        return WhitenedZone(model, tolerance, floor)


class LeadingCheck(Check):
    tolerance_limit = math.inf

    def zone(self, model: Moments, axis: Vector, tolerance: float, floor: Floor) -> Zone:
        return LeadingZone(model, axis, tolerance)


CHECKS: dict[str, Check] = {"covariance": CovarianceCheck(), "leading": LeadingCheck()}
