"""Estimates from a stratified random sample of a map's pixels, with 95% margins.

These are the estimators of Stehman (2014), "Estimating area and map accuracy for stratified random
sampling when the strata are different from the map classes". When the strata are the map's classes
they reduce to those of Olofsson et al. (2014). As there, the finite population is not corrected
for, which errs on the wide side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.classifiers.layers import Flags
from eigenwatch.models.arrays import Vector

Z_95 = 1.96
_FEWEST_POINTS = 5
"""The usual rule for a normal approximation: this many of each outcome. They are counted in the
heaviest points, since it is the lack of one of those that makes a margin too narrow."""


class Interval(NamedTuple):
    value: float
    margin: float
    """Half of a 95% interval."""
    rough: bool
    """Whether too few points lie behind it for the margin to be trusted."""


class StratifiedSample:
    """`strata` numbers each point's stratum from 0, and `areas` is what each point stands for.

    `unsampled` is the area of strata that have no point, about which nothing is known.

    >>> sample = StratifiedSample(np.repeat([0, 1], 50), np.repeat([9.0, 1.0], 50))
    >>> "{:.2f} ± {:.2f}".format(*sample.share(np.arange(100) < 40))
    '0.72 ± 0.10'
    """

    def __init__(self, strata: NDArray[np.intp], areas: Vector, unsampled: float = 0) -> None:
        self._strata = np.unique(strata, return_inverse=True)[1]
        self._counts = np.bincount(self._strata)
        self._unsampled = float(unsampled / (areas.sum() + unsampled))
        self.weights = areas / areas.sum()

    def share(self, hits: Flags) -> Interval:
        """Of the whole map."""
        estimate = self.ratio(hits, np.ones_like(hits))
        assert estimate is not None
        return estimate

    def ratio(self, hits: Flags, among: Flags, all_sampled: bool = False) -> Interval | None:
        """The share of the area `among` that is also `hits`. None if no point is among them.

        `all_sampled` says that none of that area can lie in a stratum that has no point.
        """
        if not among.any():
            return None
        whole = self.weights[among].sum()
        value = self.weights[hits & among].sum() / whole
        residuals = self.weights * among * (hits - value) / whole
        means = np.bincount(self._strata, residuals) / self._counts
        squares = np.bincount(self._strata, (residuals - means[self._strata]) ** 2)
        variance = squares @ (self._counts / np.maximum(self._counts - 1, 1))
        # A lone point shows no spread, so its stratum is given the largest that it could have.
        lone = among & (self._counts[self._strata] == 1)
        variance += ((self.weights[lone] / whole) ** 2).sum() / 4
        # All that was not sampled could be among them, so it weighs most where they are few.
        unknown = 0 if all_sampled else self._unsampled
        margin = Z_95 * np.sqrt(variance) + unknown / (unknown + whole * (1 - unknown))
        rough = min(value, 1 - value) * whole < _FEWEST_POINTS * self.weights.max()
        return Interval(float(value), min(float(margin), 1.0), bool(rough))
