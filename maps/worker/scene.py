"""Windowed reads of a scene, at any level of its pyramid."""

import contextlib
import os
from pathlib import Path

import numpy as np

from eigenwatch.maps.classifiers.layers import Values
from eigenwatch.maps.queue.messages import Scene
from eigenwatch.maps.queue.pyramid import Box
from eigenwatch.maps.worker.rasters import Aligned, Dataset, Valid, differs, open_raster, window_of
from eigenwatch.system.errors import InputError

_PIECE_VALUES = 1 << 22


def overview_path(folder: str | Path, level: int) -> Path:
    """The scene's bands at that level, and one more that is 0 where there is no data."""
    return Path(folder, f"level-{level}.tif")


class SceneReader:
    """Belongs to one thread at a time."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.extent = Box(0, 0, scene.width, scene.height)
        self.bands = sum(len(source.bands) for source in scene.sources)
        self._overviews: dict[int, Dataset | None] = {}
        with contextlib.ExitStack() as self._opened:
            self.grid = self._open(scene.grid)
            if self.grid.shape != self.extent.shape:
                raise InputError(f"{scene.grid} has another size on this host")
            self.sources = [self.align(s.path, s.bands, s.alpha) for s in scene.sources]
            self.mask = None if scene.mask is None else self.align(scene.mask)
            self._opened = self._opened.pop_all()

    @property
    def piece_side(self) -> int:
        """The side of a square that is worth a read, and small whatever the number of bands."""
        return 1 << (min(_PIECE_VALUES // self.bands, 1 << 20).bit_length() - 1) // 2

    def close(self) -> None:
        self._opened.close()

    def align(self, path: str, bands: tuple[int, ...] = (1,), alpha: int = 0) -> Aligned:
        """Another raster on this scene's grid, open until the scene is closed."""
        aligned = Aligned(path, self.grid, bands, alpha)
        self._opened.callback(aligned.close)
        return aligned

    def read(self, box: Box, level: int = 0) -> tuple[Values, Valid]:
        """Bands, rows and columns, and where all have data. `box` is in the level's pixels."""
        if level and (overview := self._overview(level)):
            stack = overview.read(window=window_of(box))
            return stack[:-1], stack[-1] > 0
        full = Box(*(edge << level for edge in box)).within(self.extent)
        bands: list[Values] = []
        valid = np.ones(box.shape, bool)
        for source in self.sources:
            more, present = source.read(full, box.shape)
            bands += more
            valid &= present
        if self.scene.nodata is not None:
            for band in bands:
                valid &= differs(band, self.scene.nodata)
        if self.mask is not None:
            valid &= ~self._hidden(self.mask, full, box.shape)
        return np.stack(bands), valid

    def _hidden(self, mask: Aligned, box: Box, shape: tuple[int, int]) -> Valid:
        (flags,), _ = mask.read(box, shape)
        if self.scene.mask_bits:
            flags = flags.astype(np.uint64) & np.uint64(self.scene.mask_bits)
        # Quality bands tag their fill value as nodata, and its bits count all the same.
        hidden: Valid = flags != 0
        return hidden

    def _overview(self, level: int) -> Dataset | None:
        """A worker that cannot read the built levels reads the rasters themselves, more slowly."""
        if level not in self._overviews:
            path = self.scene.overviews and overview_path(self.scene.overviews, level)
            readable = path and os.access(path, os.R_OK)
            self._overviews[level] = self._open(str(path)) if readable else None
        return self._overviews[level]

    def _open(self, path: str) -> Dataset:
        # Entered by itself, a dataset could only be closed by the thread that opened it.
        return self._opened.enter_context(contextlib.closing(open_raster(path)))
