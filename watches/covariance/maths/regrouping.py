"""Telling what the data did from what a change of members did."""

from collections.abc import Callable

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.maths.floor import Floor
from eigenwatch.watches.covariance.maths.whitened import WhitenedZone

_DIRECTIONS = 8
_ROUNDING = 1e-9
_LEAST_RATIO = 1e-3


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
