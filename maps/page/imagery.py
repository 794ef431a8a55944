"""The scene as picture tiles, in any three bands, stretched to fill the display's range."""

import asyncio
import io
import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL import Image

from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.scene.pyramid import Pyramid, Tile
from eigenwatch.maps.scene.reader import SceneReader
from eigenwatch.models.arrays import Matrix

_STRETCH_PERCENTILES = (2, 98)
_STRETCH_PIXELS = 512
_STRETCH_PATCHES = 64
_GAMMA = 0.8
BRIGHTNESS = range(-2, 11)
"""Each step multiplies the light by the square root of 2."""
_DIM_MEDIAN = 0.2
_TRUE_COLOUR_NAMES = (("red", "green", "blue"), ("b4", "b3", "b2"), ("b04", "b03", "b02"))


class Imagery:
    def __init__(self, inputs: MapInputs) -> None:
        self._inputs, self._pyramid = inputs, inputs.pyramid
        self._own = threading.local()
        self._threads = ThreadPoolExecutor(2, "imagery")
        with closing(SceneReader(inputs.scene)) as reader:
            self.bands = reader.bands
            self.names = _band_names(reader, reader.bands // (2 if inputs.change else 1))
            """Those of the later date. The earlier date's bands follow in the same order."""
            self.true_colour = _true_colour(reader, self.names)
            pixels = _some_pixels(reader, inputs.pyramid)
        self._limits = _stretch(pixels)
        self.brightness = _fitting_brightness(pixels, self._limits, self.true_colour)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    async def png(self, tile: Tile, bands: Sequence[int], brightness: int) -> bytes:
        """`bands` count from 0, and are shown as red, green and blue."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._draw, tile, list(bands), brightness)

    def _draw(self, tile: Tile, bands: list[int], brightness: int) -> bytes:
        old = getattr(self._own, "reader", None)
        if not old or old.scene is not self._inputs.scene:  # it is no longer a draft
            self._own.reader = SceneReader(self._inputs.scene)
            if old:
                old.close()
        values, valid = self._own.reader.read(self._pyramid.box(tile), tile.level)
        low, high = self._limits[:, bands, None, None]
        span = np.where(high > low, high - low, 1) / 2 ** (brightness / 2)
        clipped = np.clip(np.where(valid, values[bands], low), low, low + span)
        light = ((clipped - low) / span).astype(np.float32)
        picture = np.zeros((self._pyramid.tile_size, self._pyramid.tile_size, 4), np.uint8)
        inside = picture[: valid.shape[0], : valid.shape[1]]
        inside[..., :3] = np.moveaxis(255 * light**_GAMMA, 0, -1)
        inside[..., 3] = 255 * valid
        file = io.BytesIO()
        Image.fromarray(picture).save(file, "PNG", compress_level=1)
        return file.getvalue()


def _band_names(reader: SceneReader, count: int) -> list[str]:
    ends = accumulate(len(source.channels) for source in reader.sources)
    sources = reader.sources[: list(ends).index(count) + 1]
    stems = [Path(source.path).stem for source in sources]
    shared = re.sub(r"[^_\-. ]*$", "", os.path.commonprefix(stems))  # noqa: RUF071
    names = []
    for stem, source in zip(stems, sources, strict=True):
        file = stem.removeprefix(shared) if len(set(stems)) > 1 else "Band"
        for band, colour in source.channels:
            numbered = f"{file} {band}" if source.raster.count > 1 or file == "Band" else file
            name = source.raster.descriptions[band - 1] or numbered
            names.append(f"{name} {colour}" if band in source.palettes else name)
    return names


def _true_colour(reader: SceneReader, names: list[str]) -> list[int]:
    tags = [colour for source in reader.sources for _, colour in source.channels][: len(names)]
    for known in ([name.lower() for name in names], tags):
        for wanted in _TRUE_COLOUR_NAMES:
            if set(wanted) <= set(known):
                return [known.index(name) for name in wanted]
    return [2, 1, 0] if len(names) >= 3 else [0, 0, 0]


def _some_pixels(reader: SceneReader, pyramid: Pyramid) -> Matrix:
    """A row for each band."""
    levels = range(pyramid.levels)
    level = next((n for n in levels if max(pyramid.extent(n)) <= _STRETCH_PIXELS), levels[-1])
    pieces = (reader.read(box, level) for box in pyramid.extent(level).pieces(reader.piece_side))
    patches = reader.patches(_STRETCH_PATCHES) if reader.scene.draft else pieces
    stride = 1 + reader.bands // 16
    pixels = np.hstack([values[:, valid][:, ::stride] for values, valid in patches])
    return pixels.astype(float) if pixels.size else np.zeros((reader.bands, 1))


def _stretch(pixels: Matrix) -> Matrix:
    """The values to show as black and as white, for each band."""
    low, high = np.percentile(pixels, _STRETCH_PERCENTILES, axis=1)
    return np.where(high > low, (low, high), (pixels.min(axis=1), pixels.max(axis=1)))


def _fitting_brightness(pixels: Matrix, limits: Matrix, bands: list[int]) -> int:
    """Where clouds set the white, the ground would be all but black."""
    low, high = limits[:, bands]
    if not (high > low).all():
        return 0
    median = np.mean((np.median(pixels[bands], axis=1) - low) / (high - low))
    return int(np.clip(np.round(2 * np.log2(_DIM_MEDIAN / max(median, 1e-3))), 0, BRIGHTNESS[-1]))
