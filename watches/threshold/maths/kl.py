"""The Kullback-Leibler divergence of a histogram from a reference, in bits."""

import math
from collections.abc import Sequence

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.threshold.maths.function import Contains, Function, largest_radius

_SMOOTHING = 1e-9
"""Keeps the tangent finite at an empty bin. A tangent anywhere is still a bound."""
_EQUAL = 8 * np.finfo(np.float64).eps


class KLDivergence(Function):
    """Convex: its own sublevel set is the zone below, and a tangent gives the zone above.

    >>> KLDivergence([1, 1]).value(np.array([1.0, 0.0]))
    1.0
    """

    def __init__(self, reference: Sequence[float]) -> None:
        self._reference = np.array(reference) / math.fsum(reference)
        self.highest = -math.log2(self._reference.min())

    def count_bins(self, rows: Matrix) -> Vector:
        """The histogram of rows that each hold the number of a bin."""
        size = len(self._reference)
        bins = rows[:, 0].clip(0, size - 1).astype(np.intp)
        return np.bincount(bins, minlength=size).astype(np.float64)

    def value(self, average: Vector) -> float:
        if (np.abs(average - self._reference) <= _EQUAL * self._reference).all():
            return 0.0
        return max(float(self._by_bin(average).sum()), 0.0)

    def zone(self, centre: Vector, level: float, above: bool) -> Contains:
        if not above:
            return lambda shares: bool(shares.min() >= 0) and self.value(shares) <= level
        touching = (centre + _SMOOTHING) / (centre + _SMOOTHING).sum()
        slopes = np.log2(touching / self._reference)
        return lambda shares: bool(slopes @ shares > level)

    def radius(self, centre: Vector, level: float, above: bool, norm: float) -> float:
        def is_safe(radius: float) -> bool:
            # Shares sum to 1, so in l1 a bin moves by half the radius at most.
            reach = radius / 2 if norm == 1 else radius
            low, high = (centre - reach).clip(0, 1), (centre + reach).clip(0, 1)
            if above:
                return bool(self._by_bin(self._reference.clip(low, high)).sum() > level)
            return bool(np.maximum(self._by_bin(low), self._by_bin(high)).sum() <= level)

        return largest_radius(is_safe)

    def _by_bin(self, shares: Vector) -> Vector:
        """Terms that sum to the divergence, each convex and least at its reference share."""
        logs = np.log(np.maximum(shares, 1e-300) / self._reference)
        terms: Vector = (shares * logs - shares + self._reference) / math.log(2)
        return terms
