"""Slack: how far a copy of some moments may be from the truth.

Moments stand for the matrix M = Σ (1, x)(1, x)ᵀ, and adding moments adds those matrices. A slack
B is such a matrix too, and a copy R is good enough while -B ≼ M - R ≼ B.
"""

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.maths.floor import Floor


def scaled(moments: Moments, factor: float) -> Moments:
    return Moments(factor * moments.count, moments.mean, factor * moments.scatter)


def widened(moments: Moments, variances: Vector) -> Moments:
    return Moments(moments.count, moments.mean, moments.scatter + np.diag(variances))


def resolved(moments: Moments, floor: Floor) -> Moments:
    """With the part of its floor that is no fraction of the variance, as a flat column's is."""
    rest = floor.of(moments) - floor.fraction * moments.covariance.diagonal()
    return widened(moments, moments.count * rest.clip(min=0))


def fraction_of(moments: Moments, fraction: float, floor: Floor) -> Moments:
    """As a slack, with the whole floor."""
    slack = scaled(resolved(moments, floor), fraction)
    return widened(slack, floor.fraction * slack.scatter.diagonal())


@dataclass(frozen=True, slots=True)
class Allowance:
    """The rule that gives a copy its slack. Both ends of a link get the same bits from it."""

    share: float
    """Of the copy itself, so that a host in a burst widens its own slack."""
    common: Moments
    """What every link gets besides."""
    floor: float
    """The fraction of each column's scatter that is added, as the model's floor adds it."""

    def around(self, copy: Moments) -> Moments:
        slack = scaled(copy, self.share) + self.common
        return widened(slack, self.floor * slack.scatter.diagonal())


class Whitening:
    """Coordinates in which some moments are the identity. Raises LinAlgError if there are none.

    >>> rows = Moments.of(np.array([[1.0], [3.0]]))
    >>> Whitening(rows).of(rows).round(9)
    array([[1., 0.],
           [0., 1.]])
    """

    def __init__(self, unit: Moments) -> None:
        variances = unit.scatter.diagonal()
        if not (unit.count > 0 and variances.min() > 0):
            raise np.linalg.LinAlgError("not positive definite")
        spread = np.sqrt(variances)
        root = np.linalg.cholesky(unit.scatter / spread / spread[:, None])
        self.unit = unit
        self.matrix: Matrix = np.linalg.inv(root) / spread
        self.inverse: Matrix = root * spread[:, None]

    def of(self, moments: Moments) -> Matrix:
        shift = self.matrix @ (moments.mean - self.unit.mean)
        whitened = np.empty((len(shift) + 1, len(shift) + 1))
        whitened[0, 0] = moments.count / self.unit.count
        whitened[0, 1:] = whitened[1:, 0] = shift * (moments.count / self.unit.count**0.5)
        whitened[1:, 1:] = self.matrix @ moments.scatter @ self.matrix.T
        whitened[1:, 1:] += moments.count * shift[:, None] * shift
        return whitened

    def of_rows(self, rows: Matrix) -> Matrix:
        whitened: Matrix = np.full((len(rows), len(self.matrix) + 1), self.unit.count**-0.5)
        whitened[:, 1:] = (rows - self.unit.mean) @ self.matrix.T
        return whitened.T @ whitened

    def squared_lengths(self, rows: Matrix) -> Vector:
        """For each row, the most that it can move an eigenvalue by entering or leaving."""
        whitened = (rows - self.unit.mean) @ self.matrix.T
        lengths: Vector = np.vecdot(whitened, whitened) + 1 / self.unit.count
        return lengths

    def summed_lengths(self, rows: Matrix) -> float:
        whitened = (rows - self.unit.mean).dot(self.matrix.T)
        return float(np.vdot(whitened, whitened)) + len(rows) / self.unit.count


def extremes(matrix: Matrix) -> tuple[float, float]:
    """The least and the greatest eigenvalue."""
    values = np.linalg.eigvalsh(matrix)
    return float(values[0]), float(values[-1])
