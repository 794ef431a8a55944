"""Principal components of (log R, log σ, brightness), and the planes fitted through them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments

RADIUS_AXIS = np.array([1.0, 0.0, 0.0])
_LEAST_VARIANCE = 1e-30
_FIT_FIELDS = "a", "b", "c", "a_error", "b_error", "scatter"

Fits = dict[str, dict[str, float | None]]


def correlation(covariance: Matrix) -> Matrix:
    """The covariance of standardized columns, for one matrix or a stack of them."""
    spread = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1).clip(min=_LEAST_VARIANCE))
    scaled: Matrix = covariance / (spread[..., :, None] * spread[..., None, :])
    return scaled


@dataclass(frozen=True, slots=True)
class Components:
    """Of one covariance or of a stack: every field then has the stack's leading axes."""

    variance: Vector
    """The fraction along each component, in descending order."""
    first: Vector
    normal: Vector

    @classmethod
    def of(cls, covariance: Matrix, standardize: bool, facing: Vector = RADIUS_AXIS) -> Components:
        """The normal takes the sign that points it nearer to `facing`.

        >>> flat = Components.of(np.diag([1.0, 6.0, 3.0]), standardize=False)
        >>> flat.variance, float(flat.theta), float(flat.phi)
        (array([0.6, 0.3, 0.1]), 90.0, 0.0)
        """
        values, vectors = np.linalg.eigh(correlation(covariance) if standardize else covariance)
        values = values[..., ::-1].clip(min=0)
        total = values.sum(axis=-1, keepdims=True).clip(min=_LEAST_VARIANCE)
        normal = vectors[..., 0]
        backwards = (normal * facing).sum(axis=-1, keepdims=True) < 0
        return cls(values / total, vectors[..., -1], np.where(backwards, -normal, normal))

    @property
    def theta(self) -> Vector:
        """The normal's angle from the brightness axis, in degrees."""
        radians: Vector = np.arccos(self.normal[..., 2].clip(-1, 1))
        return np.degrees(radians)

    @property
    def phi(self) -> Vector:
        """Its azimuth from the radius axis towards the dispersion axis, in degrees."""
        return np.degrees(np.arctan2(self.normal[..., 1], self.normal[..., 0]))


def plane_fits(moments: Moments, redrawn: Matrix) -> Fits:
    """log R = a log σ + b brightness + c, by each method. `redrawn` are bootstrap covariances.

    `orthogonal` has the least distance to the plane, and `direct` the least residual in log R,
    whose root mean square is the `scatter`.
    """
    stack, fits = np.concatenate(([moments.covariance], redrawn)), {}
    normals = np.linalg.eigh(stack)[1][..., 0]
    with np.errstate(divide="ignore", invalid="ignore"):  # a resample may stand upright
        for method, slopes in (
            ("orthogonal", -normals[:, 1:] / normals[:, :1]),
            ("direct", (np.linalg.pinv(stack[:, 1:, 1:]) @ stack[:, 1:, :1])[..., 0]),
        ):
            residual = np.array([1, *-slopes[0]])
            scatter = np.sqrt(max(residual @ moments.covariance @ residual, 0))
            values = *slopes[0], residual @ moments.mean, *slopes[1:].std(axis=0, ddof=1), scatter
            fits[method] = dict(zip(_FIT_FIELDS, map(known, values), strict=True))
    return fits


def known(value: float | np.floating) -> float | None:
    return float(value) if np.isfinite(value) else None


def degeneracy(covariance: Matrix, names: tuple[str, ...]) -> str | None:
    """Why these three variables define no plane of the form log R = ..., if they do not."""
    for name, variance in zip(names, covariance.diagonal(), strict=True):
        if variance <= _LEAST_VARIANCE:
            return f"{name} is constant"
    if 1 - abs(correlation(covariance)[1, 2]) < 1e-10:
        return f"{names[1]} and {names[2]} lie on one line"
    if abs(Components.of(covariance, standardize=False).normal[0]) < 1e-12:
        return f"{names[0]} does not depend on the other two"
    return None
