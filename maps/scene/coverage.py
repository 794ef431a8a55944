"""How well another raster fits the scene's grid."""

import numpy as np

from eigenwatch.maps.background import Warn
from eigenwatch.maps.scene.georeference import reproject
from eigenwatch.maps.worker.rasters import Dataset, applied, crs_pair, shares_grid
from eigenwatch.models.arrays import Matrix
from eigenwatch.system.errors import InputError

_PROBES = 96
_FINER_AREA = 2
"""A raster is finer than the grid if this many of its pixels fit in one of the grid's."""


def check_overlap(raster: Dataset, grid: Dataset, warn: Warn | None = None) -> None:
    if shares_grid(raster, grid) or raster.transform.is_identity or grid.transform.is_identity:
        return
    covered = _share_inside(grid, raster)
    if not covered and not _share_inside(raster, grid):
        raise InputError(
            f"{raster.name} does not overlap {grid.name}. Several rasters are bands of one "
            "scene; to join neighbouring scenes, make a VRT mosaic"
        )
    if warn and covered < 0.9:
        warn(f"{raster.name} covers only {covered:.0%} of {grid.name}")


def check_resolution(rasters: list[Dataset], grid: Dataset, warn: Warn) -> None:
    """A wildcard over a Sentinel-2 download puts a 60 m band first."""
    finer = {raster.name: _pixels_in_one(raster, grid) for raster in rasters}
    if sum(pixels >= _FINER_AREA for pixels in finer.values()) > len(finer) / 2:
        warn(
            f"the map takes the grid of {grid.name}, which is coarser than most of its bands: "
            f"for the finest grid, name {max(finer, key=finer.__getitem__)} first"
        )


def _pixels_in_one(raster: Dataset, grid: Dataset) -> float:
    """How many of the raster's pixels fit in the grid's middle one."""
    if raster.transform.is_identity or grid.transform.is_identity:
        return 1
    corners = np.array([(0, 0), (1, 0), (0, 1)]) + np.array([grid.width, grid.height]) / 2
    origin, *ends = _in_other(corners, grid, raster)
    (a, b), (c, d) = ends - origin
    return round(float(np.nan_to_num(abs(a * d - b * c))), 3)


def _share_inside(one: Dataset, other: Dataset) -> float:
    """Measured with points, because bounding boxes mislead at the antimeridian and the poles."""
    steps = (np.arange(_PROBES) + 0.5) / _PROBES
    columns, rows = np.meshgrid(steps * one.width, steps * one.height)
    x, y = _in_other(np.column_stack((columns.ravel(), rows.ravel())), one, other).T
    return float(np.mean((x >= 0) & (x <= other.width) & (y >= 0) & (y <= other.height)))


def _in_other(pixels: Matrix, one: Dataset, other: Dataset) -> Matrix:
    points = reproject(applied(one.transform, pixels), *crs_pair(one, other))
    return applied(~other.transform, points)
