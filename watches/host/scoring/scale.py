"""How far a host's deviations must go to be news, learnt from those that it remembers.

Columns are judged together, by a whitened length, and each alone. A score of 1 is the level.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.host.scoring.forecast import CHANGE, HORIZONS, LASTING, SUDDEN

_MARGIN = 1.75
"""The level is this many times the length that the host reaches in a typical block of time."""
_KNEE = 0.3
"""Beyond this many tails a change counts by its logarithm: many odd columns outweigh a wild one."""
_ORDINARY = 0.5
"""Correlations are learnt from changes cut off here, so that past faults do not shape them."""
_LONE_TAILS = 2.0
"""A column that is mostly still must go at least this many tails to be news with no others."""
_RARITY = 15.0
"""Gaussian rows pass a limit with a chance below e to the minus this."""
_GAUSSIAN_TAIL = 4.0
"""In standard deviations. A column with a longer tail is given room in proportion."""
_DOUBT = 60.0
"""A spread that rests on so many independent values is taken as twice what it seems."""
_LEAST_TAIL = 2.0
"""In a column's least spreads, so that alone it is news at about five of them."""
_STEADY = 1.6
"""A column is steady if its tail is within so many times the peak of a typical block."""
_FLAT_SHARE = 0.04
"""The tail of a flat gauge, as a share of its value."""
_NOISE_THAT_LASTS = HORIZONS[SUDDEN].recent / HORIZONS[LASTING].recent
_FARTHEST_TAILS = 100.0
_ROUNDING = 1e-9
_TINY = 1e-30


@dataclass(frozen=True, slots=True)
class DeviationScale:
    """Deviations are indexed by kind, as `Expectation.deviations` gives them, bucket and column."""

    tails: Matrix
    """The deviation that each column has reached in two separate blocks of time."""
    typical: Matrix
    """And that which it reaches in half of the blocks."""
    steady: NDArray[np.bool_]
    limits: Matrix
    """For each horizon, the deviation at which a column is news alone."""
    whitening: Matrix
    usual_length: float
    level: float
    least_level: float

    @classmethod
    def of(cls, remembered: Matrix, block: int, sizes: Vector, least: Vector) -> "DeviationScale":
        """`remembered` is indexed by bucket first. `sizes` are the columns' usual magnitudes,
        and `least` the spreads that they are taken to have however calm they have been."""
        remembered = remembered[len(remembered) % block :]
        count, width = len(remembered), len(sizes)
        peaks = np.sort(np.abs(remembered).reshape(-1, block, *remembered.shape[1:]).max(1), 0)
        typical = peaks[len(peaks) // 2]
        flat = typical[CHANGE] <= _ROUNDING * sizes
        tails = np.maximum(peaks[-2], np.maximum(_FLAT_SHARE * sizes * flat, _TINY))
        raised = np.maximum(tails, _LEAST_TAIL * least)
        with np.errstate(over="ignore"):
            scaled = remembered / np.minimum(tails, 1 / _TINY).astype(np.float32)
            widths = np.minimum(raised[CHANGE], 1 / _TINY).astype(np.float32)
            changes = _tamed(remembered[:, CHANGE] / widths)
        scaled = scaled.clip(-1, 1, out=scaled)
        squares = np.einsum("ikj,ikj->kj", scaled, scaled).astype(float) + _ROUNDING
        memory = np.einsum("ikj,ikj->kj", scaled[1:], scaled[:-1]) / squares
        independent = count * np.maximum(1 - memory**2, 0) / (1 + memory**2) + 1
        doubt = 1 + _DOUBT / independent[CHANGE]
        spreads = np.sqrt(squares[:CHANGE] / count)
        heaviness = np.maximum(1 / (_GAUSSIAN_TAIL * spreads), 1)
        deviations = math.sqrt(2 * (_RARITY + math.log(width)))
        limits = deviations * np.maximum(doubt * heaviness**2 * spreads * tails[:CHANGE], least)
        # A wide band leaves too few deviations to learn from, but the noise is known.
        noise = tails[CHANGE] * np.sqrt(squares[CHANGE] / count * _NOISE_THAT_LASTS)
        limits[LASTING] = np.maximum(limits[LASTING], deviations * noise)
        limits[LASTING] *= 1 + 1 / independent[LASTING]  # a creep has shown little of its range
        whitening, least_level = _whitening(changes, independent[CHANGE], doubt)
        lengths = np.linalg.norm(changes @ whitening.astype(changes.dtype), axis=1)
        level = _MARGIN * float(np.median(lengths.reshape(-1, block).max(axis=1)))
        usual_length = float(np.minimum(lengths, max(level, least_level)).mean()) + _ROUNDING
        steady = tails[CHANGE] <= _STEADY * typical[CHANGE]
        typical = np.maximum(typical, raised / _FARTHEST_TAILS)
        levels = usual_length, level, least_level
        return cls(raised[:, None], typical[:, None], steady, limits[:, None], whitening, *levels)

    def lengths(self, deviations: Matrix) -> Vector:
        whitened = _tamed(deviations[CHANGE] / self.tails[CHANGE]) @ self.whitening
        lengths: Vector = np.sqrt(np.vecdot(whitened, whitened))
        return lengths

    def level_at(self, restlessness: float) -> float:
        """`restlessness` is the recent mean length, as a multiple of the usual."""
        return max(self.level * math.sqrt(restlessness), self.least_level)

    def alone(self, deviations: Matrix) -> Vector:
        scores: Vector = (np.abs(deviations[:CHANGE]) / self.limits).max(axis=(0, 2))
        return scores

    def oddness(self, deviations: Matrix) -> Matrix:
        """About what each column would score with no others, in each horizon."""
        odd: Matrix = np.abs(deviations[:CHANGE]) / self.limits
        lone = np.abs(deviations[CHANGE] / self.tails[CHANGE]) / _LONE_TAILS
        odd[SUDDEN] = np.maximum(odd[SUDDEN], np.arcsinh(lone))
        return np.minimum(odd, 1 / _ROUNDING)

    def as_remembered(self, deviations: Matrix) -> Matrix:
        """Cut off at the limits, so that one fault does not hide the next."""
        bounds = np.where(self.tails[:CHANGE] > _TINY, self.limits, 1 / _TINY)
        bounds = np.minimum(np.concatenate([bounds, bounds[:1] / _TINY]), 1 / _TINY)
        kept: Matrix = np.minimum(np.maximum(deviations, -bounds), bounds)
        return kept


def _whitening(tamed: Matrix, independent: Vector, doubt: Vector) -> tuple[Matrix, float]:
    """With the least level that it may be used at."""
    ordinary = tamed.clip(-_ORDINARY, _ORDINARY)
    covariance = (ordinary.T @ ordinary).astype(float) / len(tamed)
    variances = covariance.diagonal()
    varying = max(int((variances > _ROUNDING).sum()), 1)
    # Laurent and Massart's (2000) bound on the tail of a chi-squared variable.
    level = math.sqrt(varying + 2 * math.sqrt(varying * _RARITY) + 2 * _RARITY)
    unsure = np.diag(variances * (doubt**2 - 1 + varying / independent))
    spreads, axes = np.linalg.eigh(covariance + unsure)
    least_spread = math.asinh(_LONE_TAILS / _KNEE) / level
    return axes / np.sqrt(np.maximum(spreads, least_spread**2)), level


def _tamed(in_tails: Matrix) -> Matrix:
    within_reach = np.minimum(np.maximum(in_tails, -_FARTHEST_TAILS), _FARTHEST_TAILS)
    tamed: Matrix = np.arcsinh(within_reach / _KNEE)
    return tamed
