"""Principal components of (log R, log σ, brightness), and the planes fitted through them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.system.errors import InputError

RADIUS_AXIS = np.array([1.0, 0.0, 0.0])
_LEAST_VARIANCE = 1e-30
_FIT_FIELDS = "a", "b", "c", "a_error", "b_error", "scatter"

Fits = dict[str, dict[str, float | None]]


def correlation(covariance: Matrix) -> Matrix:
    """The covariance of standardized columns, for one matrix or a stack of them."""
    spread = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1).clip(min=_LEAST_VARIANCE))
    scaled: Matrix = covariance / (spread[..., :, None] * spread[..., None, :])
    return scaled


class Components(NamedTuple):
    """Of one covariance or of a stack: every field then has the stack's leading axes."""

    variance: Vector
    """The fraction along each component, in descending order."""
    first: Vector
    normal: Vector

    @classmethod
    def of(cls, covariance: Matrix, standardize: bool, facing: Vector = RADIUS_AXIS) -> Self:
        """The normal takes the sign that points it nearer to `facing`.

        >>> flat = Components.of(np.diag([1.0, 6.0, 3.0]), standardize=False)
        >>> {name: round(float(value), 1) for name, value in flat.quantities().items()}
        {'pc1': 0.6, 'pc1_pc2': 0.9, 'theta': 90.0, 'phi': 0.0}
        """
        values, vectors = np.linalg.eigh(correlation(covariance) if standardize else covariance)
        values = values[..., ::-1].clip(min=0)
        total = values.sum(axis=-1, keepdims=True).clip(min=_LEAST_VARIANCE)
        normal = vectors[..., 0]
        backwards = (normal * facing).sum(axis=-1, keepdims=True) < 0
        return cls(values / total, vectors[..., -1], np.where(backwards, -normal, normal))

    def quantities(self, about_degrees: float = 0) -> dict[str, Vector]:
        """`theta` is the normal's angle from the brightness axis, and `phi` its azimuth from the
        radius axis towards the dispersion axis, within half a turn of `about_degrees`.
        """
        radius, dispersion, brightness = np.moveaxis(self.normal, -1, 0)
        turn = np.degrees(np.arctan2(dispersion, radius)) - about_degrees
        return {
            "pc1": self.variance[..., 0],
            "pc1_pc2": self.variance[..., :2].sum(axis=-1),
            "theta": np.degrees(np.arccos(brightness.clip(-1, 1))),
            "phi": (turn + 180) % 360 - 180 + about_degrees,
        }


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


def plane_moments(rows: Matrix, names: Sequence[str], of: str) -> Moments:
    """Raises InputError if they define no plane of the form log R = ..."""
    moments, refusal = Moments.of(rows), f"{of} defines no plane"
    for axis in np.flatnonzero(moments.covariance.diagonal() <= _LEAST_VARIANCE).tolist():
        raise InputError(f"{refusal}: {names[axis]} is constant")
    if 1 - abs(correlation(moments.covariance)[1, 2]) < 1e-10:
        raise InputError(f"{refusal}: {names[1]} and {names[2]} lie on one line")
    if abs(Components.of(moments.covariance, standardize=False).normal[0]) < 1e-12:
        raise InputError(f"{refusal}: {names[0]} does not depend on the other two")
    return moments
