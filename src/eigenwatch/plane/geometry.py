"""Where galaxies are: their directions and distances, counterparts, and local density."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay, KDTree, QhullError

from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.system.errors import InputError

LIGHT_KM_S = 299_792.458
_ARCSEC = np.radians(1 / 3600)
MOST_POINTS = 2_000_000
_CORNERS = 4
_FLAT_RATIO = 1e-5
"""Thickness over length. Coordinates rounded to a few decimals leave a plane about this thick."""
_BLOCK_CELLS = 1 << 15
_QHULL_OPTIONS = "Qbb Qc Qz Q12 Q5"
"""scipy's defaults, and Q5: no last pass to measure outer planes, which nothing here reads."""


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


def repeats(sky: Matrix, preferred: Mask) -> Mask:
    """All but one row of each direction. The one is the first `preferred` row, if there is any."""
    order = np.lexsort((~preferred, *sky.T))
    repeated = np.zeros(len(sky), bool)
    repeated[order[1:]] = (sky[order[1:]] == sky[order[:-1]]).all(axis=1)
    return repeated


def delaunay_density(points: Matrix) -> Vector:
    """Four over the volume of the tetrahedra at each point, after Schaap and van de Weygaert.

    NaN on the convex hull, where some of them would lie outside the survey.

    >>> delaunay_density(np.array([[0, 0, 0], [6, 0, 0], [0, 2, 0], [0, 0, 1], [1, 0.3, 0.2]]))
    array([nan, nan, nan, nan,  2.])
    """
    _require_volume(points)
    # Neighbours in space become neighbours in memory, which Qhull and the sums below repay.
    order = KDTree(points, balanced_tree=False).indices
    points = points[order] - points.mean(axis=0)
    try:
        mesh = Delaunay(points, qhull_options=_QHULL_OPTIONS)
    except QhullError as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"the positions cannot be tessellated: {cause}") from error
    cells = mesh.simplices
    blocks = np.split(cells, range(_BLOCK_CELLS, len(cells), _BLOCK_CELLS))
    volumes = np.concatenate([_volumes(points, block) for block in blocks])
    around = np.bincount(cells.ravel(), np.repeat(volumes, _CORNERS), len(points))
    around[mesh.convex_hull] = 0
    density = np.full(len(points), np.nan)
    density[order[around > 0]] = _CORNERS / around[around > 0]
    # Qhull leaves out a point that it cannot tell from a vertex. The two share a density.
    density[order[mesh.coplanar[:, 0]]] = density[order[mesh.coplanar[:, 2]]]
    return density


def _volumes(points: Matrix, cells: NDArray[np.int32]) -> Vector:
    apex, *base = (points.take(corner, axis=0) for corner in cells.T)
    a, b, c = (corner - apex for corner in base)
    volumes: Vector = np.abs(np.einsum("ij,ij->i", a, np.cross(b, c))) / 6
    return volumes


def _require_volume(points: Matrix) -> None:
    if not _CORNERS < len(points) <= MOST_POINTS:
        raise InputError(
            f"a density takes {_CORNERS + 1} to {MOST_POINTS:,} galaxies, not {len(points):,}"
        )
    extents = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    if extents[-1] <= _FLAT_RATIO * extents[0]:
        raise InputError(
            "the positions are flat (coplanar), so they enclose no volume and have no density: "
            "check --ra and --dec, or use --bin-by"
        )
    radii = np.linalg.norm(points, axis=1)
    if np.ptp(radii) <= _FLAT_RATIO * radii.max():
        raise InputError(
            "every galaxy has the same redshift, so all lie on the boundary and none has a "
            "density: check the redshift column, or use --bin-by"
        )
