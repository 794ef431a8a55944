"""Severity: how far a mean and covariance have moved, up or down, as a log variance ratio."""

from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, is_positive, lower_inverse
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.maths.floor import Floor

_LARGEST_LEVEL = 100.0


class Ratios(NamedTuple):
    rise: float
    fall: float
    falling: Vector
    """The direction that fell most, scaled so that its variance before was 1."""


def ratios(before: Moments, after: Moments, floor: Vector) -> Ratios:
    was, now = _floored(before, after, floor)
    whiten = lower_inverse(np.asarray(np.linalg.cholesky(was), np.float64))
    values, vectors = np.linalg.eigh(whiten @ now @ whiten.T)
    # Next to a huge rise, the smallest eigenvalue is only rounding.
    values = values.clip(min=max(values[-1] * 1e-12, 1e-300))
    return Ratios(float(np.log(values[-1])), float(-np.log(values[0])), vectors[:, 0] @ whiten)


def exceeds(before: Moments, after: Moments, floor: Vector, level: float) -> bool:
    """Whether either ratio passes `level`. It needs no eigenvalues, and so costs far less."""
    was, now = _floored(before, after, floor)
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


def _floored(before: Moments, after: Moments, floor: Vector) -> tuple[Matrix, Matrix]:
    """A shift of the mean counts as variance about the old mean."""
    shift, diagonal = after.mean - before.mean, np.diag(floor)
    return before.covariance + diagonal, after.covariance + diagonal + shift[:, None] * shift
