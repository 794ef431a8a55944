"""Slack: how far a copy of some moments may be from the truth.

Moments stand for the matrix M = Σ (1, x)(1, x)ᵀ, and adding moments adds those matrices. A slack
B is such a matrix too, and a copy R is good enough while -B ≼ M - R ≼ B.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, is_positive, lower_inverse
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.whitened import Floor

SlackOf = Callable[[Moments], Moments]
"""The rule that gives a copy its slack. Both ends of a link get the same bits from it."""


def widened(moments: Moments, variances: Vector) -> Moments:
    return Moments(moments.count, moments.mean, moments.scatter + np.diag(variances))


def floored(slack: Moments, fraction: float) -> Moments:
    """With this fraction of each column's scatter added, as the model's floor adds it."""
    return Moments(slack.count, slack.mean, slack.scatter * _flooring(len(slack.mean), fraction))


@lru_cache(maxsize=16)
def _flooring(columns: int, fraction: float) -> Matrix:
    return 1 + fraction * np.eye(columns)


def resolved(moments: Moments, floor: Floor) -> Moments:
    """With the part of its floor that is no fraction of the variance, as a flat column's is."""
    rest = floor.of(moments) - floor.fraction * moments.covariance.diagonal()
    return widened(moments, moments.count * rest.clip(min=0))


def fraction_of(moments: Moments, fraction: float, floor: Floor) -> Moments:
    """As a slack, with the whole floor."""
    return floored(resolved(moments, floor) * fraction, floor.fraction)


def allowance(share: float, common: Moments, floor: float) -> SlackOf:
    """A share of the copy, so that a host in a burst widens its own slack, and a common part."""
    return lambda copy: floored(copy * share + common, floor)


class SlackBand:
    """The moments that lie within some slack of a copy. Testing for that needs no eigenvalues."""

    def __init__(self, copy: Moments, slack: Moments) -> None:
        self.slack = slack
        self._copy, self._width = copy.about(slack.mean), slack.about(slack.mean)

    def drift(self, truth: Moments) -> Matrix:
        return truth.about(self.slack.mean) - self._copy

    def holds(self, drift: Matrix) -> bool:
        return is_positive(self._width - drift) and is_positive(self._width + drift)


class Whitening:
    """Coordinates in which some moments are the identity. Raises LinAlgError if there are none.

    >>> rows = Moments.of(np.array([[1.0], [3.0]]))
    >>> Whitening(rows).of(rows.about(rows.mean)).round(9)
    array([[1., 0.],
           [0., 1.]])
    """

    def __init__(self, unit: Moments) -> None:
        self.unit = unit
        self.inverse = np.asarray(np.linalg.cholesky(unit.about(unit.mean)), np.float64)
        self.matrix = lower_inverse(self.inverse)

    def of(self, moments: Matrix) -> Matrix:
        """They must be about the unit's mean."""
        return self.matrix @ moments @ self.matrix.T

    def of_rows(self, rows: Matrix) -> Matrix:
        """Each as (1, x). It moves no eigenvalue by more than its squared length."""
        return (rows - self.unit.mean) @ self.matrix[:, 1:].T + self.matrix[:, 0]


def extremes(matrix: Matrix) -> tuple[float, float]:
    """The least and the greatest eigenvalue."""
    values = np.linalg.eigvalsh(matrix)
    return float(values[0]), float(values[-1])
