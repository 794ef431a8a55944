"""Opening a raster, and reading it on the scene's grid as GDAL understands it."""

import contextlib
import math
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from eigenwatch.maps.classifiers.layers import Values
from eigenwatch.maps.scene.grid import Dataset, both_placed, crs_pair, shares_grid
from eigenwatch.maps.scene.pyramid import Box, Bytes
from eigenwatch.models.arrays import Mask
from eigenwatch.system.errors import InputError

_CACHE_BYTES = 128 << 20
_ROW_COST = 4
"""A lone row is read across the whole box, a small read to a block, so its pixels cost more."""
_COLOURS = ("red", "green", "blue")
_VRT_SOURCE = (
    "<SimpleSource><SourceFilename>{}</SourceFilename><SourceBand>{}</SourceBand></SimpleSource>"
)
_VRT_ONES = "<NoDataValue>1</NoDataValue><HideNoDataValue>1</HideNoDataValue>"
"""A band with no source. Like every other, it is 0 once warped where the raster does not reach."""


def configure_gdal() -> None:
    """GDAL would cache up to 5% of the host's memory in every process."""
    if "GDAL_CACHEMAX" not in os.environ:
        rasterio.env.set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=rasterio.errors.NodataShadowWarning)


def _gdal_cause(error: BaseException) -> str:
    """rasterio's own message often only points to the one beneath it."""
    return str(error.__cause__ or error)


def open_raster(path: str) -> Dataset:
    try:
        return rasterio.open(path)
    except (rasterio.errors.RasterioError, UnicodeError) as error:
        cause = _gdal_cause(error).removeprefix(f"{path}: ").removeprefix(f"'{path}' ")
        raise InputError(f"cannot open {path} as a raster: {cause}") from error


def window_of(box: Box) -> Window:
    return Window(box.left, box.top, *box.shape[::-1])


class Aligned:
    """Some bands of one raster on the scene's grid, each pixel taken from its nearest.

    GDAL's masks say where there is data, but only the band `alpha` counts as an alpha band.
    """

    def __init__(
        self,
        path: str,
        grid: Dataset,
        bands: Sequence[int] = (1,),
        alpha: int = 0,
        sparse: bool = False,
    ) -> None:
        # GDAL can take just the wanted rows of an uncompressed GeoTIFF, but from a server each
        # would be a request.
        self._direct = sparse and os.path.exists(path)
        with rasterio.Env(GTIFF_DIRECT_IO=True) if self._direct else contextlib.nullcontext():
            self.path, self.raster = path, open_raster(path)
        self._bands, self._alpha = list(bands), [alpha] if alpha else []
        flags, tags = self.raster.mask_flag_enums, self.raster.nodatavals
        self._nodata = [tags[band - 1] for band in bands]
        masked = [band for band in bands if _needs_mask(flags[band - 1], tags[band - 1])]
        self._masked = masked[:1] if MaskFlags.per_dataset in flags[bands[0] - 1] else masked
        self._types = {self.raster.dtypes[band - 1] for band in bands}
        self.warped = None if shares_grid(self.raster, grid) else self._warp(grid)
        self._scaling = list(zip(self.raster.scales, self.raster.offsets, strict=True))
        self.palettes: dict[int, Bytes] = {}
        self.channels: list[tuple[int, str]] = []
        """The band and the colour of each array that `decoded` gives."""
        roles = [colour.name for colour in self.raster.colorinterp]
        for band in bands:
            if roles[band - 1] == "palette":
                with contextlib.suppress(ValueError):  # it has the tag, but no table
                    entries = list(self.raster.colormap(band).values())
                    self.palettes[band] = np.array(entries, np.uint8).T[:3]
            colours = _COLOURS if band in self.palettes else [roles[band - 1]]
            self.channels += [(band, colour) for colour in colours]

    @property
    def is_encoded(self) -> bool:
        return bool(self.palettes) or any(self._scaling[b - 1] != (1, 0) for b in self._bands)

    def close(self) -> None:
        for each in (self.warped, self.warped.src_dataset) if self.warped else ():
            each.close()
        self.raster.close()

    def read(
        self, box: Box, shape: tuple[int, int] | None = None, nodata: float | None = None
    ) -> tuple[list[Values], Mask]:
        """The bands as stored, and where all have data. A smaller `shape` thins the pixels out."""
        where = {"window": window_of(box), "out_shape": shape or box.shape}
        try:
            if self.warped:
                planes = list(self.warped.read(**where))
            else:
                groups = [self._bands] if len(self._types) == 1 else [[b] for b in self._bands]
                planes = [band for group in groups for band in self.raster.read(group, **where)]
                planes += [self.raster.read(band, **where) for band in self._alpha]
                planes += [self.raster.read_masks(band, **where) for band in self._masked]
        except rasterio.errors.RasterioError as error:
            raise InputError(f"cannot read {self.path}: {_gdal_cause(error)}") from error
        bands, valid = planes[: len(self._bands)], np.ones(planes[0].shape, bool)
        for mask in planes[len(bands) :]:
            valid &= mask > 0
        for band, tag in zip(bands, self._nodata, strict=True):
            if band.dtype.kind == "f":
                valid &= np.isfinite(band)
            for value in {tag, nodata} - {None}:
                valid &= _differs(band, value)
        return bands, valid

    def decodes(self, box: Box, shape: tuple[int, int]) -> int:
        """About how many pixels GDAL must decode to read the box thinned to that shape."""
        plain = self.raster.driver == "GTiff" and not (self.raster.compression or self.warped)
        if self._direct and plain:
            return _ROW_COST * shape[0] * box.shape[1]
        sides = zip(box.shape, shape, (self.warped or self.raster).block_shapes[0], strict=True)
        return math.prod(min(kept, -(-whole // block)) * block for whole, kept, block in sides)

    def decoded(self, stored: list[Values]) -> Iterator[Values]:
        """What the values mean: a palette's colours, or numbers after their scale and offset."""
        for band, values in zip(self._bands, stored, strict=True):
            scale, offset = self._scaling[band - 1]
            if band in self.palettes:
                yield from self.palettes[band].take(values.astype(np.intp), 1, mode="clip")
            elif (scale, offset) != (1, 0):
                with np.errstate(over="ignore"):  # of a float's nodata value
                    values = values.astype(np.result_type(values, np.float32)) * scale + offset
                yield values
            else:
                yield values

    def _warp(self, grid: Dataset) -> Dataset:
        """The warper heeds only some kinds of mask, so each goes through it as a plain band."""
        raster = self.raster
        if not both_placed(raster, grid):
            raise InputError(
                f"{self.path} and {grid.name} differ in size, and without a map grid "
                "in both they cannot be aligned"
            )
        # GDAL has names of its own for rasterio's URLs.
        name = escape(raster.files[0] if re.match(r"(?!vrt)[\w+]+://", self.path) else self.path)
        planes = [*self._bands, *self._alpha, *(f"mask,{band}" for band in self._masked)]
        contents = [_VRT_SOURCE.format(name, plane) for plane in planes]
        contents += [] if self._masked else [_VRT_ONES]
        kind = typename_fwd[dtype_rev[np.result_type(*self._types).name]]
        bands = "".join(f'<VRTRasterBand dataType="{kind}">{c}</VRTRasterBand>' for c in contents)
        size = f'rasterXSize="{raster.width}" rasterYSize="{raster.height}"'
        own_crs, crs = crs_pair(raster, grid)
        try:
            return WarpedVRT(
                rasterio.open(f"<VRTDataset {size}>{bands}</VRTDataset>"),
                src_crs=own_crs,
                src_transform=raster.transform,
                crs=crs,
                transform=grid.transform,
                width=grid.width,
                height=grid.height,
                # The default lets a pixel's source depend on the window read, which makes seams.
                tolerance=1e-6,
            )
        except Exception as error:  # GDAL's own error classes are private
            raise InputError(f"cannot align {self.path} with {grid.name}: {error}") from error


def _needs_mask(flags: list[MaskFlags], nodata: float | None) -> bool:
    """Comparing values is quicker than asking GDAL, and the same unless the tag was rounded."""
    if flags == [MaskFlags.nodata] and nodata is not None:
        return not (np.isnan(nodata) or (nodata.is_integer() and abs(nodata) < 1 << 16))
    return not {MaskFlags.all_valid, MaskFlags.alpha} & set(flags)


def _differs(band: Values, value: Any) -> Mask:
    """Compared in the band's own type, which is both faster and what the file's writer meant."""
    with np.errstate(over="ignore"):
        whole = band.dtype.kind != "f" and float(value).is_integer()
        different: Mask = band != (int(value) if whole else value)
    return different
