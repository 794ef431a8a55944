"""A generated stream of galaxies on a Fundamental Plane. Nothing in it was observed."""

from functools import lru_cache

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector

COLUMNS = ("log_radius", "log_sigma", "log_brightness")
_CENTRE = np.array([0.25, 2.25, 3.55])
_SPREADS = np.array([0.32, 0.13, 0.045])
"""Along the plane's long axis, its short axis and its normal, in dex."""


def galaxies(
    random: np.random.Generator, count: int, turn_degrees: float = 0.0, spin_degrees: float = 0.0
) -> Matrix:
    """Rows of COLUMNS, from the plane turned about its long axis and spun about its normal."""
    axes = _axes(turn_degrees, spin_degrees)
    rows: Matrix = _CENTRE + (random.normal(size=(count, 3)) * _SPREADS) @ axes
    return rows


@lru_cache(maxsize=16)
def _axes(turn_degrees: float, spin_degrees: float) -> Matrix:
    normal = _unit(np.array([1.0, -1.3, 0.85]))
    long_axis = _unit(np.cross(normal, [0.0, 1.0, 0.0]))
    short_axis, normal = _rotated(np.cross(normal, long_axis), normal, turn_degrees)
    return np.array([*_rotated(long_axis, short_axis, spin_degrees), normal])


def _rotated(first: Vector, second: Vector, degrees: float) -> tuple[Vector, Vector]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return cos * first + sin * second, cos * second - sin * first


def _unit(vector: Vector) -> Vector:
    return vector / float(np.linalg.norm(vector))
