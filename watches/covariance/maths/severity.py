"""Severity: how far a mean and covariance have moved, up or down, as a log variance ratio."""

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, is_positive
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.maths.floor import Floor

_LARGEST_LEVEL = 100.0


@dataclass(frozen=True, slots=True)
class Ratios:
    rise: float
    fall: float
    falling: Vector
    """The direction that fell most, scaled so that its variance before was 1."""


def ratios(before: Moments, after: Moments, floor: Vector) -> Ratios:
    was, now, spread = _scaled(before, after, floor)
    whiten = np.linalg.inv(np.linalg.cholesky(was))
    values, vectors = np.linalg.eigh(whiten @ now @ whiten.T)
    # Next to a huge rise, the smallest eigenvalue is only rounding.
    values = values.clip(min=max(values[-1] * 1e-12, 1e-300))
    falling = vectors[:, 0] @ whiten / spread
    return Ratios(float(np.log(values[-1])), float(-np.log(values[0])), falling)


def exceeds(before: Moments, after: Moments, floor: Vector, level: float) -> bool:
    """Whether either ratio passes `level`. It needs no eigenvalues, and so costs far less."""
    was, now, _ = _scaled(before, after, floor)
    factor = np.exp(min(level, _LARGEST_LEVEL))
    return not (is_positive(factor * was - now) and is_positive(factor * now - was))


def log_ratio(before: Moments, after: Moments, floor: Floor) -> float:
    """The largest log variance ratio along any direction, whichever way it went.

    >>> rows = np.array([[-1.0], [1.0]])
    >>> [round(log_ratio(Moments.of(rows), Moments.of(rows * k), Floor()), 1) for k in (2, 0.5)]
    [1.4, 1.4]
    """
    both = ratios(before, after, floor.gauged(before).of(before))
    return max(both.rise, both.fall)


def _scaled(before: Moments, after: Moments, floor: Vector) -> tuple[Matrix, Matrix, Vector]:
    """A shift of the mean counts as variance about the old mean."""
    shift, spread = after.mean - before.mean, np.sqrt(before.variances + floor)
    units, diagonal = np.outer(spread, spread), np.diag(floor)
    now = after.covariance + diagonal + np.outer(shift, shift)
    return (before.covariance + diagonal) / units, now / units, spread
