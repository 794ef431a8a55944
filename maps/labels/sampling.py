"""The pixels beneath the examples."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio import features

from eigenwatch.maps.background import Track
from eigenwatch.maps.classifiers.layers import Flags
from eigenwatch.maps.classifiers.samples import FOLDS, Folds, PixelSample
from eigenwatch.maps.labels.classes import Example, Labels
from eigenwatch.maps.scene.pyramid import Box
from eigenwatch.maps.scene.reader import SceneReader
from eigenwatch.models.arrays import Matrix

_REMEMBERED_BYTES = 128 << 20


def _beneath(examples: Sequence[Example], places: Matrix) -> Flags:
    """Whether the pixel at each place is one that the examples cover."""
    shapes = np.array([each.shape for each in examples], object)
    covered = np.zeros(len(places), bool)
    x, y = np.floor(places).T
    has_area = shapely.get_dimensions(shapes) == 2
    centres, pixels = shapely.points(x + 0.5, y + 0.5), shapely.box(x, y, x + 0.999, y + 0.999)
    for some, probes in (shapes[has_area], centres), (shapes[~has_area], pixels):
        covered[shapely.STRtree(probes).query(some, "intersects")[1]] = True
    return covered


class Sampler:
    """Remembers what it has read, so that an edit reads only the polygon that changed."""

    def __init__(self, reader: SceneReader) -> None:
        self._reader = reader
        self._remembered: dict[Any, PixelSample | None] = {}

    def folds(self, labels: Labels, track: Track) -> Folds:
        folds, dealt = Folds(partial(_beneath, labels.examples)), Counter[int]()
        known, self._remembered, room = self._remembered, {}, _REMEMBERED_BYTES
        for example in track("Reading labels", labels.examples):
            shape = example.shape
            sample = known[shape] if shape in known else self._sample(shape)
            room -= sample.pixels.nbytes + sample.moments.scatter.nbytes if sample else 0
            if room > 0:
                self._remembered[shape] = sample
            if sample is None:
                folds.barren.append(example.id)
            else:
                folds.add(example.code, dealt[example.code] % FOLDS, sample)
                dealt[example.code] += 1
        return folds

    def _sample(self, shape: Any) -> PixelSample | None:
        # A sliver between pixel centres still means the pixels that it lies on.
        for all_touched in (False, True):
            total, covers_any = None, False
            for box, inside in self._covered(shape, all_touched):
                bands, valid = self._reader.read(box)
                covers_any = True
                if (inside := inside & valid).any():
                    sample = PixelSample.of(bands[:, inside].T.astype(np.float64), box)
                    total = sample if total is None else total + sample
            if covers_any:
                return total
        return None

    def _covered(self, shape: Any, all_touched: bool) -> Iterator[tuple[Box, Any]]:
        if shape.is_empty:
            return
        left, top, right, bottom = map(math.floor, shape.bounds)
        around = Box(left, top, right + 1, bottom + 1).within(self._reader.extent)
        parts = [(part, 1) for part in shapely.get_parts(shape) if not part.is_empty]
        for box in around.pieces(self._reader.piece_side):
            corner = Affine.translation(box.left, box.top)
            inside = features.rasterize(
                parts, box.shape, transform=corner, all_touched=all_touched, dtype="uint8"
            )
            if inside.any():
                yield box, inside > 0
