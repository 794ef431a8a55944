"""The zone of the `leading` check: Das, Bhaduri et al.'s two instances, in raw units."""

import math
import random
from functools import cache

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.models.zone import INSIDE, Zone

_RANDOM_TANGENTS = 64
_ROUNDING = 1e-13


class LeadingZone(Zone):
    """Two balls: the mean's distance from the model's, and the residual |Cv - λv|.

    It cannot see a change at right angles to the first eigenvector v.
    """

    def __init__(self, model: Moments, axis: Vector, tolerance: float) -> None:
        self._columns = len(axis)
        self.size = 1 + 2 * self._columns
        self._mean = model.mean
        self._axis = axis
        # This is λv. Taken as a product, the model's own residual is zero to the last digit.
        self._image = model.covariance @ axis
        # In raw units a tolerance can lie below the rounding of the parts, and never be met.
        largest = max(
            np.abs(self._image).max(),
            np.abs(self._mean).max() * (1 + model.covariance.max() ** 0.5),
        )
        self.tolerance = max(tolerance, _ROUNDING * float(largest))

    def embed(self, statistic: Vector) -> Vector:
        moments = Moments.unpack(statistic, self._columns)
        shift = moments.mean - self._mean
        residual = moments.covariance @ self._axis - self._image + shift * (shift @ self._axis)
        return moments.count * np.concatenate(([1.0], shift, residual))

    def contains(self, offset: Vector) -> bool:
        return self.distance(offset) <= self.tolerance

    def distance(self, offset: Vector) -> float:
        mean, residual = offset[: self._columns], offset[self._columns :]
        return max(math.hypot(*mean.tolist()), math.hypot(*residual.tolist()))

    def region(self, offset: Vector) -> int | None:
        """Outside, the tangent half-space that the offset lies deepest in.

        Half-spaces overlap, and two neighbours in different ones would prove nothing about the
        whole. The points that lie deepest in a given one form a convex set that overlaps no other.
        """
        if self.contains(offset):
            return INSIDE
        depths = (offset.reshape(2, -1) @ _tangent_normals(self._columns).T).ravel()
        deepest = int(depths.argmax())
        return INSIDE + 1 + deepest if depths[deepest] > self.tolerance else None


@cache
def _tangent_normals(columns: int) -> Matrix:
    # Every host must draw the same ones, and Python, unlike numpy, promises a stable stream.
    draw = random.Random(0).random
    drawn = [[draw() - 0.5 for _ in range(columns)] for _ in range(_RANDOM_TANGENTS)]
    normals = np.vstack((np.eye(columns), drawn))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return np.vstack((normals, -normals))
