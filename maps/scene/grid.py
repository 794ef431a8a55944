"""Between a raster's pixels, places on the ground, and another raster's pixels."""

from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer
from rasterio.warp import transform

from eigenwatch.maps.background import Warn
from eigenwatch.models.arrays import Matrix
from eigenwatch.system.errors import InputError

Dataset = Any
"""A raster that rasterio has opened."""

LONGITUDE_LATITUDE = CRS.from_epsg(4326)
_STAND_IN_CRS = "EPSG:3857"
"""For aligning two rasters that have coordinates but no CRS. Any would do."""
_PROBES = 96


def applied(transform: Any, points: Matrix) -> Matrix:
    """An affine transform of rows of x and y."""
    matrix = np.reshape(transform[:6], (2, 3))
    # A matrix product rounds a point differently depending on how many others come with it.
    moved: Matrix = points[:, :1] * matrix[:, 0] + points[:, 1:] * matrix[:, 1] + matrix[:, 2]
    return moved


def reproject(points: Matrix, source: Any, target: Any) -> Matrix:
    """Rows of x and y. A point that has no place in the target becomes NaN."""
    if not source or not target or source == target or not len(points):
        return points
    try:
        moved = np.column_stack(transform(source, target, points[:, 0], points[:, 1]))
    except Exception as error:  # GDAL's own error classes are private
        if len(points) == 1 or "coordinate operations" in str(error):
            return np.full_like(points, np.nan)
        # One bad point fails the whole call.
        return np.vstack([reproject(half, source, target) for half in np.array_split(points, 2)])
    return np.where(np.isfinite(moved), moved, np.nan)


class Georeference:
    """By the raster's transform, or else by its ground control points. Holds no open file."""

    def __init__(self, grid: Dataset) -> None:
        self.width, self.height = grid.width, grid.height
        self._transform = grid.transform
        control, control_crs = grid.gcps
        self._control: list[Any] = control if grid.transform.is_identity else []
        self._rpcs = grid.rpcs
        self.crs = control_crs if self._control else grid.crs
        self._middle = np.array([[self.width / 2, self.height / 2]])
        on_ground = reproject(self.to_own(self._middle), self.crs, LONGITUDE_LATITUDE)
        self.on_earth = bool(self.crs and np.isfinite(on_ground).all())
        """Whether its pixels have a longitude and latitude."""
        self.ground_crs = LONGITUDE_LATITUDE if self.on_earth else self.crs
        """That of the files which the page saves."""

    @property
    def profile(self) -> dict[str, Any]:
        """What gives a new raster the same grid."""
        size = {"width": self.width, "height": self.height, "crs": self.crs or CRS()}
        placed = {} if self._transform.is_identity else {"transform": self._transform}
        return {**size, **placed, "gcps": self._control, "rpcs": self._rpcs}

    def to_pixels(self, points: Matrix, crs: Any) -> Matrix:
        """Points without a CRS, or for a scene without one, are in the scene's own coordinates."""
        x, y = reproject(points, crs, self.crs).T
        if self._control:
            with GCPTransformer(self._control) as control:
                return np.column_stack(control.rowcol(x, y, op=np.positive)[::-1])
        if self.crs and self.crs.is_geographic:
            middle = self.to_own(self._middle)[0, 0]
            x = np.where(abs(x - middle) > 180, x - 360 * np.round((x - middle) / 360), x)
        return applied(~self._transform, np.column_stack((x, y)))

    def to_own(self, pixels: Matrix) -> Matrix:
        """Coordinates in the scene's own CRS."""
        if not self._control:
            return applied(self._transform, pixels)
        with GCPTransformer(self._control) as control:
            # GDAL fits each direction separately, so correct one until the other undoes it.
            aim = pixels.astype(float)
            for _ in range(6):
                points = np.column_stack(control.xy(aim[:, 1], aim[:, 0], offset="ul"))
                aim += pixels - self.to_pixels(points, None)
        return points

    def to_ground(self, pixels: Matrix) -> Matrix:
        return reproject(self.to_own(pixels), self.crs, self.ground_crs)


def both_placed(raster: Dataset, grid: Dataset) -> bool:
    return not (raster.transform.is_identity or grid.transform.is_identity)


def shares_grid(raster: Dataset, grid: Dataset) -> bool:
    if raster.shape != grid.shape or not both_placed(raster, grid):
        return bool(raster.shape == grid.shape)  # without coordinates, size is all there is
    corners = np.array([(0, 0), (grid.width, 0), (0, grid.height)], float)
    on_grid = applied(~grid.transform, applied(raster.transform, corners))
    same_place = np.allclose(on_grid, corners, rtol=0, atol=1e-3)
    return same_place and (not raster.crs or not grid.crs or raster.crs == grid.crs)


def crs_pair(raster: Dataset, grid: Dataset) -> tuple[Any, Any]:
    """A raster without a CRS is taken to have the other's."""
    return raster.crs or grid.crs or _STAND_IN_CRS, grid.crs or raster.crs or _STAND_IN_CRS


def in_other(pixels: Matrix, one: Dataset, other: Dataset) -> Matrix:
    points = reproject(applied(one.transform, pixels), *crs_pair(one, other))
    return applied(~other.transform, points)


def check_overlap(raster: Dataset, grid: Dataset, warn: Warn | None = None) -> None:
    if shares_grid(raster, grid) or not both_placed(raster, grid):
        return
    covered = _share_inside(grid, raster)
    if not covered and not _share_inside(raster, grid):
        raise InputError(
            f"{raster.name} does not overlap {grid.name}. Several rasters are bands or dates of "
            "one scene; to join neighbouring scenes, make a VRT mosaic"
        )
    if warn and covered < 0.9:
        warn(f"{raster.name} covers only {covered:.0%} of {grid.name}")


def _share_inside(one: Dataset, other: Dataset) -> float:
    """Measured with points, because bounding boxes mislead at the antimeridian and the poles."""
    steps = (np.arange(_PROBES) + 0.5) / _PROBES
    columns, rows = np.meshgrid(steps * one.width, steps * one.height)
    x, y = in_other(np.column_stack((columns.ravel(), rows.ravel())), one, other).T
    return float(np.mean((x >= 0) & (x <= other.width) & (y >= 0) & (y <= other.height)))
