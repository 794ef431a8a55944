"""The ratio of two sums that are never negative, such as errors to requests."""

import math

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.watches.threshold.maths.function import Contains, Function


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
