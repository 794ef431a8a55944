"""Coarser copies of a scene that has none, built once and kept in the cache."""

from pathlib import Path

import numpy as np
import rasterio

from eigenwatch.maps.background import Track
from eigenwatch.maps.page.cache import overviews_folder
from eigenwatch.maps.queue.messages import Scene
from eigenwatch.maps.queue.pyramid import Box, Pyramid
from eigenwatch.maps.worker.rasters import Aligned, window_of
from eigenwatch.maps.worker.scene import SceneReader, overview_path
from eigenwatch.system.files import make_folder, replacing

_SMALL_PIXELS = 2_048
"""A raster with no longer side is quick to read whole."""
_FIRST_LEVEL = 2
"""Level 1 would be three quarters of the work, and is quick to read from the rasters."""
_READ_PIXELS = 256
"""A row of such squares of an untiled raster still fits GDAL's cache."""
_LAYOUT = {
    "tiled": True,
    "blockxsize": _READ_PIXELS >> _FIRST_LEVEL,
    "blockysize": _READ_PIXELS >> _FIRST_LEVEL,
    "bigtiff": "if_safer",
    "photometric": "minisblack",
}


def with_overviews(reader: SceneReader, pyramid: Pyramid, cache: Path, track: Track) -> Scene:
    """The rasters themselves are never written to."""
    scene = reader.scene
    rasters = [*reader.sources, *([reader.mask] if reader.mask else [])]
    if max(scene.width, scene.height) <= _SMALL_PIXELS or all(map(_has_overviews, rasters)):
        return scene
    folder = overviews_folder(cache, scene)
    make_folder(folder)
    scene = scene.replace(overviews=str(folder))
    for level in range(_FIRST_LEVEL, pyramid.levels):
        if not overview_path(folder, level).exists():
            finer = SceneReader(scene)
            try:
                _build(finer, pyramid, level, overview_path(folder, level), track)
            finally:
                finer.close()
    return scene


def _has_overviews(aligned: Aligned) -> bool:
    factors = aligned.raster.overviews(1)
    reach_far = factors and max(aligned.raster.shape) / max(factors) <= _SMALL_PIXELS
    return bool(reach_far) and min(factors) <= 4 and not aligned.warped


def _build(finer: SceneReader, pyramid: Pyramid, level: int, path: Path, track: Track) -> None:
    """By thinning pixels out: an average would invent mixed pixels for the classifier."""
    extent = pyramid.extent(level)
    dtype = finer.read(Box(0, 0, 1, 1))[0].dtype
    size = {"width": extent.right, "height": extent.bottom, "count": finer.bands + 1}
    stage = f"Building overview {level - _FIRST_LEVEL + 1} of {pyramid.levels - _FIRST_LEVEL}"
    source = 0 if level == _FIRST_LEVEL else level - 1
    step = 1 << (level - source)
    with (
        replacing(path) as draft,
        rasterio.open(draft, "w", "GTiff", dtype=dtype, **size, **_LAYOUT) as raster,
    ):
        for box in track(stage, list(extent.pieces(_READ_PIXELS // step))):
            beneath = Box(*(step * edge for edge in box)).within(pyramid.extent(source))
            bands, valid = finer.read(beneath, source)
            kept = bands[:, ::step, ::step], valid[None, ::step, ::step]
            raster.write(np.concatenate(kept, dtype=dtype), window=window_of(box))
