"""Whitened second moments: their floor, the `covariance` check's zone, and changes of members."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from eigenwatch.models.arrays import Mask, Matrix, Vector, from_triangle, to_triangle, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.models.zone import Zone

DEFAULT_FRACTION = 1e-3
FRACTIONS = 1e-12, 1.0
"""Under the least, whitening would magnify rounding into change."""
SMALLEST_SPREAD = 1e-50
"""A column with less is flat."""
_ROUNDING_ULPS = 256
_GAUGE_SPREAD = 0.05

_DIRECTIONS = 8
_ROUNDING = 1e-9
_LEAST_RATIO = 1e-3


@dataclass(frozen=True, slots=True)
class Floor:
    """The variance below which nothing is resolved. It lets flat or collinear columns whiten."""

    fraction: float = DEFAULT_FRACTION
    """Of each column's variance."""
    resolution: float = 1e-6
    """The spread assumed for a flat column."""
    least_spreads: tuple[float, ...] = ()
    """For each column, what the user has said is too little to matter."""
    least: Vector | float = field(default=0.0, compare=False)

    def at_least(self, variances: Vector) -> "Floor":
        return replace(self, least=variances)

    def gauged(self, model: Moments) -> "Floor":
        return self.at_least(gauge_floor(model))

    def of(self, model: Moments) -> Vector:
        variance = model.variances
        floor = np.where(is_flat(model), self.resolution**2, self.fraction * variance)
        # Below a few last digits of the mean, a change cannot be told from rounding.
        rounding: Vector = (_ROUNDING_ULPS * np.spacing(model.mean)) ** 2
        floor = np.maximum(floor, np.square(self.least_spreads or 0.0))
        return np.maximum(np.maximum(floor, rounding), self.least)


def gauge_floor(model: Moments) -> Vector:
    """A flat column's steps are weighed against its level, so leaving zero is still news."""
    return np.where(is_flat(model), (_GAUGE_SPREAD * model.mean) ** 2, 0.0)


def is_flat(model: Moments) -> Mask:
    return model.variances <= SMALLEST_SPREAD**2


class WhitenedZone(Zone):
    """Bounds the change in E[(1, z)(1, z)'] with z = W(x - mean) and W(C + F)W' = I.

    Inside, the variance along every direction is within `tolerance` of the model's (floor
    included), and the mean is within `tolerance` standard deviations.

    >>> rows = np.array([[-1.0], [1.0]])
    >>> zone = WhitenedZone(Moments.of(rows), tolerance=0.25, floor=Floor())
    >>> [zone.fits(zone.embed(Moments.of(rows * scale).pack())) for scale in (1.1, 1.2)]
    [True, False]
    """

    def __init__(self, model: Moments, tolerance: float, floor: Floor) -> None:
        self.tolerance = tolerance
        self._columns = len(model.mean)
        self.size = triangle_size(self._columns + 1)
        self._model, self._mean = model, model.mean
        floored = model.covariance + np.diag(floor.of(model))
        spread = np.sqrt(floored.diagonal())
        values, vectors = np.linalg.eigh(floored / np.outer(spread, spread))
        # The symmetric root is unique, so every host derives the same W from the model, and each
        # whitened axis stays as close as it can to the column that it came from.
        self.whiten: Matrix = (vectors / np.sqrt(values)) @ vectors.T / spread
        self._floored, self._centre = floored, model.covariance

    @property
    def unwhiten(self) -> Matrix:
        return self._floored @ self.whiten.T

    def below_floor(self) -> tuple[float, Vector] | None:
        """The direction with the least variance, if that is under its floor: their ratio, and
        each column's share of the direction. Flat columns are left aside."""
        varying = ~is_flat(self._model)
        centre = self.whiten @ self._centre @ self.whiten.T
        values, vectors = np.linalg.eigh(centre[np.ix_(varying, varying)])
        if not len(values) or values[0] >= 0.5:
            return None
        shares = np.zeros(self._columns)
        shares[varying] = vectors[:, 0] ** 2
        return float(max(values[0], 0.0) / (1 - values[0])), shares

    def embed(self, statistic: Vector) -> Vector:
        moments = Moments.unpack(statistic, self._columns)
        shift = self.whiten @ (moments.mean - self._mean)
        change = self.whiten @ (moments.scatter - moments.count * self._centre) @ self.whiten.T
        change += moments.count * shift[:, None] * shift
        return np.concatenate(([moments.count], moments.count * shift, to_triangle(change)))

    def contains(self, offset: Vector) -> bool:
        # The spectral norm lies between the largest entry and the Frobenius norm.
        if np.abs(offset).max() > self.tolerance:
            return False
        return bool(2 * (offset @ offset) <= self.tolerance**2) or (
            self.distance(offset) <= self.tolerance
        )

    def distance(self, offset: Vector) -> float:
        values = np.linalg.eigvalsh(self.change(offset))
        return float(max(-values[0], values[-1]))

    def change(self, offset: Vector) -> Matrix:
        """An offset as the symmetric change in E[(1, z)(1, z)']."""
        return from_triangle(np.concatenate(([0.0], offset)), self._columns + 1)


def leading_directions(change: Matrix) -> tuple[Vector, Matrix]:
    """The eigenvalues of greatest size, that one first, and their eigenvectors as rows."""
    values, vectors = np.linalg.eigh(change)
    kept = np.argsort(-np.abs(values))[:_DIRECTIONS]
    kept = kept[np.abs(values[kept]) > _ROUNDING]
    return values[kept], vectors[:, kept].T


def before_change(after: Moments, change: Matrix, floor: Floor) -> Moments:
    """The moments that a whitened change in E[(1, z)(1, z)'] would turn into `after`."""
    shift = change[0, 1:]
    values, vectors = np.linalg.eigh(np.eye(len(shift)) + change[1:, 1:] - np.outer(shift, shift))
    shrink = (vectors / np.sqrt(values.clip(min=_LEAST_RATIO))) @ vectors.T
    zone = WhitenedZone(after, 1.0, floor)
    mean = after.mean - zone.unwhiten @ (shrink @ shift)
    return _unwhitened(after, zone, floor, mean, shrink @ shrink)


def restatement(old: Moments, new: Moments, floor: Floor) -> Callable[[Moments], Moments]:
    """Maps moments that stood in some relation to `old` to those that stand so to `new`."""
    source, target = WhitenedZone(old, 1.0, floor), WhitenedZone(new, 1.0, floor)

    def restate(moments: Moments) -> Moments:
        if moments is old:
            return new
        floored = moments.covariance + np.diag(floor.of(old))
        mean = new.mean + target.unwhiten @ (source.whiten @ (moments.mean - old.mean))
        return _unwhitened(new, target, floor, mean, source.whiten @ floored @ source.whiten.T)

    return restate


def _unwhitened(
    like: Moments, zone: WhitenedZone, floor: Floor, mean: Vector, floored: Matrix
) -> Moments:
    """`floored` is a covariance with its floor, in the coordinates of the zone about `like`."""
    values, vectors = np.linalg.eigh(floored - (zone.whiten * floor.of(like)) @ zone.whiten.T)
    root = zone.unwhiten @ (vectors * np.sqrt(np.where(values > _ROUNDING, values, 0.0)))
    return Moments(like.count, mean, like.count * (root @ root.T))
