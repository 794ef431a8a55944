"""Directions on the sky, distances, and matching one list of positions to another."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from eigenwatch.models.arrays import Matrix, Vector

LIGHT_KM_S = 299_792.458
_ARCSEC = np.radians(1 / 3600)


def directions(ra_degrees: Vector, dec_degrees: Vector) -> Matrix:
    """Unit vectors, one to a row. A missing angle leaves NaN in its row."""
    ra, dec = np.radians(ra_degrees % 360), np.radians(dec_degrees)
    return np.column_stack((np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)))


def distance(redshift: Vector) -> Vector:
    """The paper's: comoving distance in an Einstein-de Sitter universe, in units of c/H0.

    >>> distance(np.array([0.0, 3.0]))
    array([0., 1.])
    """
    return 2 * (1 - 1 / np.sqrt(1 + redshift))


def cross_match(
    ours: Matrix, theirs: Matrix, radius_arcsec: float
) -> tuple[NDArray[np.intp], Vector]:
    """For each of our directions, the row of its counterpart (-1 for none) and the arcsec between.

    The counterpart is the nearest within the radius, unless another of ours lies nearer to it.
    """
    rows, arcsec = np.full(len(ours), -1), np.full(len(ours), np.nan)
    seekers, candidates = (np.flatnonzero(np.isfinite(side).all(axis=1)) for side in (ours, theirs))
    reach = 2 * np.sin(radius_arcsec * _ARCSEC / 2)
    chords, nearest = KDTree(theirs[candidates]).query(ours[seekers], distance_upper_bound=reach)
    shortest = np.full(len(candidates) + 1, reach)
    np.minimum.at(shortest, nearest, chords)
    won = chords == shortest[nearest]
    rows[seekers[won]] = candidates[nearest[won]]
    arcsec[seekers[won]] = 2 * np.arcsin(chords[won] / 2) / _ARCSEC
    return rows, arcsec


def repeats(sky: Matrix, preferred: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """All but one row of each direction. The one is the first `preferred` row, if there is any."""
    order = np.lexsort((~preferred, *sky.T))
    repeated = np.zeros(len(sky), bool)
    repeated[order[1:]] = (sky[order[1:]] == sky[order[:-1]]).all(axis=1)
    return repeated
