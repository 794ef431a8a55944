"""Principal components of (log R, log σ, brightness), and the planes fitted through them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments

RADIUS_AXIS = np.array([1.0, 0.0, 0.0])
_LEAST_VARIANCE = 1e-30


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


def orthogonal_slopes(covariance: Matrix) -> Vector:
    """The a and b of log R = a log σ + b brightness + c with the least distance to the plane."""
    normal = np.linalg.eigh(covariance)[1][..., 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes: Vector = -normal[..., 1:] / normal[..., :1]
    return slopes


def direct_slopes(covariance: Matrix) -> Vector:
    """The same slopes with the least residual in log R: ordinary regression."""
    slopes: Vector = (np.linalg.pinv(covariance[..., 1:, 1:]) @ covariance[..., 1:, :1])[..., 0]
    return slopes


SLOPES = {"orthogonal": orthogonal_slopes, "direct": direct_slopes}


@dataclass(frozen=True, slots=True)
class PlaneFit:
    """log R = a log σ + b brightness + c, in the units of the columns."""

    a: float
    b: float
    c: float
    a_error: float
    b_error: float
    scatter: float
    """The root mean square residual in log R."""

    @classmethod
    def of(cls, method: str, moments: Moments, resampled: Matrix) -> PlaneFit:
        """`resampled` is a stack of bootstrap covariances."""
        a, b = SLOPES[method](moments.covariance)
        residual = np.array([1, -a, -b])
        with np.errstate(invalid="ignore"):  # a resample may stand upright, with no slopes
            errors = SLOPES[method](resampled).std(axis=0, ddof=1)
        scatter = np.sqrt(max(residual @ moments.covariance @ residual, 0))
        return cls(*map(float, (a, b, residual @ moments.mean, *errors, scatter)))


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
