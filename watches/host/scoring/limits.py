"""How far columns must go to be news: each alone beyond its record, or many of them together."""

import math
from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.watches.host import constants
from eigenwatch.watches.host.scoring.rhythm import LASTING, SUDDEN
from eigenwatch.watches.host.scoring.signals import median

LEAST_LIMIT = 1e-30
"""That of a column that has only ever been zero."""
_ROUNDING = 1e-9
_STEADY_SHARE = 0.98
_LEVEL_NOISE = 0.5
"""That of a median of eleven, beside that of a mean of two."""
_SHRINKAGE, _DOUBT = 0.1, 120
"""Variances are raised by this share, and by so many buckets' worth: correlations drift."""


def steadiness(means: Matrix) -> tuple[Mask, Vector]:
    """The columns without bursts, in which a fault stands out; and how often each changed."""
    steps = np.sort(np.abs(np.diff(means, axis=0)), axis=0)
    shares = np.outer([0.5, _STEADY_SHARE], (~np.isnan(steps)).sum(axis=0))
    middle, large = np.take_along_axis(steps, shares.astype(np.intp), axis=0)
    return large <= constants.STEADY * middle, (steps > 0).sum(axis=0)


def limits_of(
    deviations: Matrix,
    peaks: Matrix,
    steady: Mask,
    steps: Vector,
    sizes: Vector,
    day_to_day: Vector,
) -> Matrix:
    """By side, view and column. What is not to be learnt from is NaN in the first two."""
    deviations = deviations.swapaxes(1, 2).copy()  # each column's in a run: far quicker to sum
    away = np.abs(deviations[SUDDEN, steady])
    moving, wild = away > _ROUNDING * sizes[steady, None], np.full(len(sizes), np.inf)
    logs, count = np.log(away, out=np.zeros_like(away), where=moving), moving.sum(axis=1)
    typical = np.exp(logs.sum(axis=1) / np.maximum(count, 1))
    wild[steady] = np.where(count, constants.WILD * typical, np.inf)
    deviations[SUDDEN][np.abs(deviations[SUDDEN]) > wild[:, None]] = np.nan
    peaks[:, SUDDEN][peaks[:, SUDDEN] > wild] = np.nan
    unknown = np.isnan(deviations)
    deviations[unknown], known = 0, np.maximum((~unknown).sum(axis=2), 1)
    records = np.fmax.reduce(peaks, axis=2, initial=0)
    records = np.maximum(records, [deviations.max(axis=2), -deviations.min(axis=2)])
    records = np.maximum(records, constants.OTHER_SIDE * records[::-1])
    spreads = np.sqrt(np.vecdot(deviations, deviations) / known)
    # A level seldom leaves what is usual, but it has noise of its own, and differs from day to day.
    spreads[LASTING] = np.maximum(
        spreads[LASTING], _LEVEL_NOISE * np.hypot(spreads[SUDDEN], day_to_day)
    )
    floors = np.where(steps < constants.FLAT_STEPS, constants.FLAT_FLOOR, constants.FLOOR) * sizes
    limits: Matrix = records + constants.SPREADS * spreads + floors
    limits[:, LASTING] *= constants.LASTING_ROOM
    return np.where(limits > LEAST_LIMIT, limits, LEAST_LIMIT)


def scores_of(deviations: Matrix, limits: Matrix) -> Matrix:
    """By view and column, with any axis of buckets between."""
    scores: Matrix = np.maximum(deviations / limits[0], deviations / -limits[1])
    return scores


def band_of(usual: Matrix, lately: Matrix, limits: Matrix) -> Matrix:
    """The low and the high end of what is expected: as is usual, as it lately was, or near that."""
    (low, high), (up, down) = usual, limits
    return np.array([np.fmin(low, lately) - down, np.fmax(high, lately) + up])


class Together(NamedTuple):
    """The Mahalanobis length of all changes, in which columns that move as one count once."""

    limits: Vector
    whitening: Matrix

    @classmethod
    def of(cls, changes: Matrix, limits: Vector, block: int) -> "Together":
        """It is scaled so that a length of 1 is news. `block` is three hours of buckets."""
        tamed = _tamed(changes, limits)
        covariance = tamed.T @ tamed / len(tamed)
        variances = covariance.diagonal()
        varying = max(int((variances > _ROUNDING).sum()), 1)
        # Laurent and Massart's (2000) bound on the tail of a chi-squared variable.
        rarity = constants.RARITY
        by_chance = math.sqrt(varying + 2 * math.sqrt(varying * rarity) + 2 * rarity)
        unsure = np.diag(variances * (_SHRINKAGE + (_DOUBT + varying) / len(tamed)))
        spreads, axes = np.linalg.eigh(covariance + unsure)
        alone = constants.NOT_ALONE * math.asinh(1 / constants.KNEE) / by_chance
        whitening = axes / np.sqrt(np.maximum(spreads, alone**2))
        lengths = np.linalg.norm(tamed[len(tamed) % block :] @ whitening, axis=1)
        usual = float(median(lengths.reshape(-1, block).max(axis=1)))
        return cls(limits, whitening / max(constants.TOGETHER * usual, by_chance))

    def lengths(self, changes: Matrix) -> Vector:
        whitened = _tamed(changes, self.limits) @ self.whitening
        lengths: Vector = np.sqrt(np.vecdot(whitened, whitened))
        return lengths


def _tamed(changes: Matrix, limits: Vector) -> Matrix:
    shares = np.minimum(np.maximum(changes / limits, -1), 1)
    shares[np.isnan(shares)] = 0
    tamed: Matrix = np.arcsinh(shares / constants.KNEE)
    return tamed
