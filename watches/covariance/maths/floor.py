"""The floor: the variance below which a direction is not resolved."""

from dataclasses import dataclass, field, replace

import numpy as np

from eigenwatch.models.arrays import Mask, Vector
from eigenwatch.models.moments import Moments

DEFAULT_FRACTION = 1e-3
FRACTIONS = 1e-12, 1.0
"""Under the least, whitening would magnify rounding into change."""
SMALLEST_SPREAD = 1e-50
"""A column with less is flat."""
_ROUNDING_ULPS = 256
_GAUGE_SPREAD = 0.05


@dataclass(frozen=True, slots=True)
class Floor:
    """A diagonal that lets constant and collinear columns be whitened."""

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
