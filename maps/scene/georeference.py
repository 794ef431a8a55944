"""Between a scene's pixels and places on the ground."""

from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer
from rasterio.warp import transform

from eigenwatch.maps.worker.rasters import Dataset, applied
from eigenwatch.models.arrays import Matrix

LONGITUDE_LATITUDE = CRS.from_epsg(4326)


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
        self.on_earth = bool(self.crs and np.isfinite(self.to_ground(self._middle)).all())
        """Whether its pixels have a longitude and latitude."""
        self.saved_crs = LONGITUDE_LATITUDE if self.on_earth else self.crs
        """That of the files which the page saves."""

    @property
    def profile(self) -> dict[str, Any]:
        """What gives a new raster the same grid."""
        placed = {"gcps": self._control} if self._control else {"transform": self._transform}
        if not self._control and self._transform.is_identity:
            placed = {}
        size = {"width": self.width, "height": self.height}
        return {**size, **placed, "crs": self.crs or CRS(), "rpcs": self._rpcs}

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

    def to_saved(self, pixels: Matrix) -> Matrix:
        return reproject(self.to_own(pixels), self.crs, self.saved_crs)

    def to_ground(self, pixels: Matrix) -> Matrix:
        """Longitudes and latitudes."""
        return reproject(self.to_own(pixels), self.crs, LONGITUDE_LATITUDE)
