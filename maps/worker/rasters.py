"""Opening a raster, and seeing it on another raster's grid."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from eigenwatch.maps.classifiers.layers import Values
from eigenwatch.maps.queue.pyramid import Box
from eigenwatch.models.arrays import Matrix
from eigenwatch.system.errors import InputError

Dataset = Any
Valid = NDArray[np.bool_]

_STAND_IN_CRS = "EPSG:3857"
"""For aligning two rasters that have coordinates but no CRS. Any would do."""
_CACHE_BYTES = 128 << 20


def configure_gdal() -> None:
    """GDAL would cache up to 5% of the host's memory in every process."""
    if "GDAL_CACHEMAX" not in os.environ:
        rasterio.env.set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=rasterio.errors.NodataShadowWarning)


def gdal_cause(error: BaseException) -> str:
    """rasterio's own message often only points to the one beneath it."""
    return str(error.__cause__ or error)


def open_raster(path: str) -> Dataset:
    try:
        return rasterio.open(path)
    except (rasterio.errors.RasterioError, UnicodeError) as error:
        cause = gdal_cause(error).removeprefix(f"{path}: ").removeprefix(f"'{path}' ")
        raise InputError(f"cannot open {path} as a raster: {cause}") from error


def window_of(box: Box) -> Window:
    return Window(box.left, box.top, *box.shape[::-1])


def applied(transform: Any, points: Matrix) -> Matrix:
    """An affine transform of rows of x and y."""
    matrix = np.reshape(transform[:6], (2, 3))
    # A matrix product rounds a point differently depending on how many others come with it.
    moved: Matrix = points[:, :1] * matrix[:, 0] + points[:, 1:] * matrix[:, 1] + matrix[:, 2]
    return moved


def shares_grid(raster: Dataset, grid: Dataset) -> bool:
    if raster.shape != grid.shape:
        return False
    if raster.transform.is_identity or grid.transform.is_identity:
        return True  # one has no coordinates, so its size is all there is to go by
    corners = np.array([(0, 0), (grid.width, 0), (0, grid.height)], float)
    on_grid = applied(~grid.transform, applied(raster.transform, corners))
    same_place = np.allclose(on_grid, corners, rtol=0, atol=1e-3)
    return same_place and (not raster.crs or not grid.crs or raster.crs == grid.crs)


def crs_pair(raster: Dataset, grid: Dataset) -> tuple[Any, Any]:
    """A raster without a CRS is taken to have the other's."""
    return raster.crs or grid.crs or _STAND_IN_CRS, grid.crs or raster.crs or _STAND_IN_CRS


class Aligned:
    """Some bands of one raster on the scene's grid, each pixel taken from its nearest."""

    def __init__(
        self, path: str, grid: Dataset, bands: tuple[int, ...] = (1,), alpha: int = 0
    ) -> None:
        with contextlib.ExitStack() as stack:
            self.raster = self._view = stack.enter_context(contextlib.closing(open_raster(path)))
            self._path, self._bands, self._alpha = path, bands, alpha
            flags = self.raster.mask_flag_enums[bands[0] - 1]
            self._has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
            self.warped = not shares_grid(self.raster, grid)
            if self.warped:
                source = self.raster
                if not alpha and ColorInterp.alpha in source.colorinterp:
                    source = stack.enter_context(_without_alpha_tag(source))
                self._view = stack.enter_context(contextlib.closing(self._warp(source, grid)))
                self._alpha = self._view.colorinterp.index(ColorInterp.alpha) + 1
                self._has_mask = False  # it has gone into the alpha band
            self._nodata = [self.raster.nodatavals[band - 1] for band in bands]
            self._one_type = len({self._view.dtypes[band - 1] for band in bands}) == 1
            self.close = stack.pop_all().close

    def read(self, box: Box, shape: tuple[int, int] | None = None) -> tuple[list[Values], Valid]:
        """The bands, and where all have data. A smaller `shape` thins the pixels out."""
        where = {"window": window_of(box), "out_shape": shape or box.shape}
        try:
            if self._one_type:
                bands = list(self._view.read(list(self._bands), **where))
            else:
                bands = [self._view.read(band, **where) for band in self._bands]
            valid = np.ones(bands[0].shape, bool)
            if self._alpha:
                valid &= self._view.read(self._alpha, **where) > 0
            if self._has_mask:
                valid &= self._view.read_masks(self._bands[0], **where) > 0
        except rasterio.errors.RasterioError as error:
            raise InputError(f"cannot read {self._path}: {gdal_cause(error)}") from error
        for band, nodata in zip(bands, self._nodata, strict=True):
            if band.dtype.kind == "f":
                valid &= np.isfinite(band)
            if nodata is not None:
                valid &= differs(band, nodata)
        return bands, valid

    def _warp(self, source: Dataset, grid: Dataset) -> Dataset:
        if self.raster.transform.is_identity or grid.transform.is_identity:
            raise InputError(
                f"{self._path} and {grid.name} differ in size, and without a map grid "
                "in both they cannot be aligned"
            )
        own_crs, crs = crs_pair(self.raster, grid)
        try:
            return WarpedVRT(
                source,
                src_crs=own_crs,
                crs=crs,
                transform=grid.transform,
                width=grid.width,
                height=grid.height,
                add_alpha=ColorInterp.alpha not in source.colorinterp,
                # Values come through as they are, and are 0 where the raster does not reach.
                src_nodata=None,
                nodata=None,
                # The default lets a pixel's source depend on the window read, which makes seams.
                tolerance=1e-6,
            )
        except Exception as error:  # GDAL's own error classes are private
            raise InputError(f"cannot align {self._path} with {grid.name}: {error}") from error


@contextlib.contextmanager
def _without_alpha_tag(raster: Dataset) -> Iterator[Dataset]:
    """The warper drops each pixel that is 0 in a band tagged alpha, even if that is infrared."""
    with rasterio.MemoryFile(ext=".vrt") as file:
        rasterio.shutil.copy(raster, file.name, "VRT")
        with rasterio.open(file.name, "r+") as draft:
            draft.colorinterp = [ColorInterp.undefined] * raster.count
        with contextlib.closing(open_raster(file.name)) as untagged:
            yield untagged


def differs(band: Values, value: float) -> Valid:
    """Compared in the band's own type, which is both faster and what the file's writer meant."""
    with np.errstate(over="ignore"):
        whole = band.dtype.kind != "f" and float(value).is_integer()
        different: Valid = band != (int(value) if whole else value)
    return different
