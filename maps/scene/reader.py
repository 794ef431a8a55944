"""Windowed reads of a scene at any level of its pyramid, and the overviews that make them quick."""

import contextlib
import os
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio

from eigenwatch.maps.background import Track
from eigenwatch.maps.classifiers.layers import Values
from eigenwatch.maps.queue.messages import Scene
from eigenwatch.maps.scene.grid import Dataset, Georeference, check_overlap
from eigenwatch.maps.scene.pyramid import Box, Bytes, Pyramid, largest_of_four
from eigenwatch.maps.scene.rasters import Aligned, open_raster, window_of
from eigenwatch.models.arrays import Mask
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import make_folder, replacing

_PIECE_VALUES = 1 << 22
_SMALL_PIXELS = 2_048
"""A raster with no longer side is quick to read whole."""
_FIRST_LEVEL = 2
"""Level 1 would be three quarters of the work, and is quick to read from the rasters."""
_READ_PIXELS = 256
"""A row of such squares of an untiled raster still fits GDAL's cache."""
_PATCH_PIXELS = 32
_DRAFT_PIXELS = 1 << 22
"""How many of a raster's pixels a draft of one tile may decode."""
_LAYOUT = {
    "tiled": True,
    "blockxsize": _READ_PIXELS >> _FIRST_LEVEL,
    "blockysize": _READ_PIXELS >> _FIRST_LEVEL,
    "bigtiff": "if_safer",
    "photometric": "minisblack",
}
_PIECE_PIXELS = 1024


class SceneReader:
    """Belongs to one thread at a time."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.extent = Box(0, 0, scene.width, scene.height)
        self._overviews: dict[int, Dataset | None] = {}
        with contextlib.ExitStack() as self._opened:
            self.grid = self._open(scene.grid)
            if self.grid.shape != self.extent.shape:
                raise InputError(f"{scene.grid} has another size on this host")
            self.sources = [self.align(s.path, s.bands, s.alpha) for s in scene.sources]
            self.masks = [self.align(path) for path, _ in scene.masks]
            self._opened = self._opened.pop_all()
        self.bands = sum(len(source.channels) for source in self.sources)

    @cached_property
    def place(self) -> Georeference:
        return Georeference(self.grid)

    @property
    def piece_side(self) -> int:
        """The side of a square that is worth a read, and small whatever the number of bands."""
        return 1 << (min(_PIECE_VALUES // self.bands, 1 << 20).bit_length() - 1) // 2

    def close(self) -> None:
        self._opened.close()

    def align(self, path: str, bands: tuple[int, ...] = (1,), alpha: int = 0) -> Aligned:
        """Another raster on this scene's grid, open until the scene is closed."""
        return self._opened.enter_context(
            contextlib.closing(Aligned(path, self.grid, bands, alpha, self.scene.draft))
        )

    def read(self, box: Box, level: int = 0) -> tuple[Values, Mask]:
        """Bands, rows and columns, and where all have data. `box` is in the level's pixels."""
        if level and (overview := self._overview(level)):
            stack = overview.read(window=window_of(box))
            return stack[:-1], stack[-1] > 0
        full = Box(*(edge << level for edge in box)).within(self.extent)
        shape = box.shape
        while level and self.scene.draft and max(shape) > 1 and self._is_costly(full, shape):
            shape = -(-shape[0] // 2), -(-shape[1] // 2)
        bands, valid = self._thinned(full, shape)
        if shape == box.shape:
            return bands, valid
        rows, columns = (np.arange(n) * few // n for n, few in zip(box.shape, shape, strict=True))
        return bands[:, rows[:, None], columns], valid[rows[:, None], columns]

    def _is_costly(self, box: Box, shape: tuple[int, int]) -> bool:
        rasters = (each for each in (*self.sources, *self.masks) if not _has_overviews(each))
        return any(each.decodes(box, shape) > _DRAFT_PIXELS for each in rasters)

    def _thinned(self, full: Box, shape: tuple[int, int]) -> tuple[Values, Mask]:
        bands: list[Values] = []
        valid = np.ones(shape, bool)
        for source in self.sources:
            stored, present = source.read(full, shape, self.scene.nodata)
            bands += source.decoded(stored)
            valid &= present
        for mask, (_, bits) in zip(self.masks, self.scene.masks, strict=True):
            # Quality bands tag their fill value as nodata, and its bits count all the same.
            (flags,), _ = mask.read(full, shape)
            valid &= (flags.astype(np.uint64) & np.uint64(bits) if bits else flags) == 0
        return np.stack(bands), valid

    def patches(self, count: int) -> list[tuple[Values, Mask]]:
        """Small squares spread evenly over the data: about `count` full ones, or all there is."""
        columns, rows = (-(-side // _PATCH_PIXELS) for side in self.extent[2:])
        found: list[tuple[Values, Mask]] = []
        wanted = count * _PATCH_PIXELS**2
        # The R2 sequence is even wherever it is cut short, and keeps in step with no pattern.
        spread = np.arange(1, 32 * count)[:, None] * (0.7548776662, 0.5698402910) % 1
        places = (spread * (columns, rows)).astype(int) * _PATCH_PIXELS
        for x, y in dict.fromkeys(map(tuple, places.tolist())):
            box = Box(x, y, x + _PATCH_PIXELS, y + _PATCH_PIXELS).within(self.extent)
            bands, valid = self.read(box)
            if valid.any() or not found:
                found.append((bands, valid))
            if (wanted := wanted - valid.sum()) <= 0:
                break
        return found

    def _overview(self, level: int) -> Dataset | None:
        """A worker that cannot read the built levels reads the rasters themselves, more slowly."""
        if level not in self._overviews:
            path = self.scene.overviews and _overview_path(self.scene.overviews, level)
            readable = path and os.access(path, os.R_OK)
            self._overviews[level] = self._open(str(path)) if readable else None
        return self._overviews[level]

    def _open(self, path: str) -> Dataset:
        # Entered by itself, a dataset could only be closed by the thread that opened it.
        return self._opened.enter_context(contextlib.closing(open_raster(path)))


def with_overviews(reader: SceneReader, levels: int, folder: Path) -> Scene:
    """A large scene that has none gets coarser copies in the folder, and is a draft until then."""
    scene = reader.scene
    rasters = *reader.sources, *reader.masks
    if max(scene.width, scene.height) <= _SMALL_PIXELS or all(map(_has_overviews, rasters)):
        return scene
    make_folder(folder)
    built = all(_overview_path(folder, level).exists() for level in range(_FIRST_LEVEL, levels))
    return scene.replace(overviews=str(folder), draft=not built)


def build_overviews(scene: Scene, levels: int, track: Track) -> None:
    assert scene.overviews is not None
    for level in range(_FIRST_LEVEL, levels):
        if not (path := _overview_path(scene.overviews, level)).exists():
            with contextlib.closing(SceneReader(scene.replace(draft=False))) as finer:
                _build_overview(finer, level, levels, path, track)


def _overview_path(folder: str | Path, level: int) -> Path:
    """The scene's bands at that level, and one more that is 0 where there is no data."""
    return Path(folder, f"level-{level}.tif")


def _has_overviews(aligned: Aligned) -> bool:
    factors = aligned.raster.overviews(1)
    reach_far = factors and max(aligned.raster.shape) / max(factors) <= _SMALL_PIXELS
    return bool(reach_far) and min(factors) <= 4 and not aligned.warped


def _build_overview(finer: SceneReader, level: int, levels: int, path: Path, track: Track) -> None:
    """By thinning pixels out: an average would invent mixed pixels for the classifier."""
    extent = finer.extent.at(level)
    dtype = finer.read(Box(0, 0, 1, 1))[0].dtype
    size = {"width": extent.right, "height": extent.bottom, "count": finer.bands + 1}
    stage = f"Building overview {level - _FIRST_LEVEL + 1} of {levels - _FIRST_LEVEL}"
    source = 0 if level == _FIRST_LEVEL else level - 1
    step = 1 << (level - source)
    with (
        replacing(path) as draft,
        rasterio.open(draft, "w", "GTiff", dtype=dtype, **size, **_LAYOUT) as raster,
    ):
        for box in track(stage, list(extent.pieces(_READ_PIXELS // step))):
            beneath = Box(*(step * edge for edge in box)).within(finer.extent.at(source))
            bands, valid = finer.read(beneath, source)
            kept = bands[:, ::step, ::step], valid[None, ::step, ::step]
            raster.write(np.concatenate(kept, dtype=dtype), window=window_of(box))


def tile_weights(path: str | None, reader: SceneReader, pyramid: Pyramid, track: Track) -> Bytes:
    """A tile matters as much as its most relevant pixel. Where there is no data, nothing does."""
    if path is None:
        return np.ones(pyramid.count, np.uint8)
    relevance, size = reader.align(path), pyramid.tile_size
    check_overlap(relevance.raster, reader.grid)
    most = np.zeros(pyramid.grids[0][::-1])
    for box in track("Reading relevance", list(reader.extent.pieces(_PIECE_PIXELS // size * size))):
        (values,), present = relevance.read(box)
        values = np.where(present, values, 0)
        if values.min() < 0:
            raise InputError(f"{path} holds {values.min():g}, but relevance is 0 or more")
        for axis, length in enumerate(box.shape):
            values = np.maximum.reduceat(values, range(0, length, size), axis)
        top, left = box.top // size, box.left // size
        most[top : top + values.shape[0], left : left + values.shape[1]] = values
    if not most.any():
        raise InputError(f"{path} gives the whole scene a relevance of 0")
    planes = [np.ceil(most / most.max() * 255).astype(np.uint8)]
    while len(planes) < pyramid.levels:
        planes.append(largest_of_four(planes[-1]))
    return np.concatenate([plane.ravel() for plane in planes])
