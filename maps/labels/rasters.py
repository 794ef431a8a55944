"""Labels from a raster, where each connected patch of a class stands for a polygon."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from shapely.geometry import shape

from eigenwatch.maps.background import Track
from eigenwatch.maps.classifiers.layers import Flags
from eigenwatch.maps.classifiers.samples import FOLDS, Folds, PixelSample
from eigenwatch.maps.labels.classes import MAX_CODE, Labels, check_class_count, coloured
from eigenwatch.maps.labels.examples import drawn_examples, lasting_ids
from eigenwatch.maps.scene.grid import check_overlap
from eigenwatch.maps.scene.pyramid import Box, Bytes
from eigenwatch.maps.scene.reader import SceneReader
from eigenwatch.models.arrays import Matrix
from eigenwatch.system.errors import InputError

_Codes = NDArray[np.uint16]


def sample_label_raster(path: str, reader: SceneReader, track: Track) -> tuple[Labels, Folds]:
    folds, dealer = Folds(partial(_labelled_at, path, reader)), _Dealer(reader.scene.width)
    for box, codes in _pieces(path, reader, track):
        bands, valid = reader.read(box)
        fold_of = dealer.deal(box, codes, valid)
        groups = (codes.astype(np.uint32) * FOLDS + fold_of)[valid & (codes > 0)]
        pixels = bands[:, valid & (codes > 0)].T
        for group in np.unique(groups).tolist():
            sample = PixelSample.of(pixels[groups == group].astype(np.float64), (*box, group))
            folds.add(group // FOLDS, group % FOLDS, sample)
    return Labels(coloured((code, str(code)) for code in dealer.patches)), folds


def _labelled_at(path: str, reader: SceneReader, places: Matrix) -> Flags:
    """Whether the label raster holds a class at each place in the scene."""
    labels, found = reader.align(path), np.zeros(len(places), bool)
    pixels, side = places.astype(int), 256
    for left, top in np.unique(pixels // side, axis=0) * side:
        box = Box(left, top, left + side, top + side).within(reader.extent)
        (values,), present = labels.read(box)
        here = (pixels // side * side == (left, top)).all(axis=1)
        found[here] = (present & (values != 0))[pixels[here, 1] - top, pixels[here, 0] - left]
    return found


def trace_label_raster(path: str, reader: SceneReader, track: Track, most: int) -> Iterator[Labels]:
    """The patches as polygons, which the page can edit: drafts as they are found, and then all."""
    found: list[tuple[int, Any]] = []
    drafted = 0
    for box, codes in _pieces(path, reader, track):
        corner = Affine.translation(box.left, box.top)
        for outline, code in features.shapes(codes, codes > 0, 8, corner):
            if len(found) == most:
                raise InputError(f"{path} has over {most:,} patches, too many to edit: use --out")
            found.append((int(code), shape(outline)))
        if len(found) >= 2 * drafted or not dict(found).keys() <= dict(found[:drafted]).keys():
            drafted = len(found)
            yield _as_labels(found, reader)
    yield _as_labels(found, reader)


def _as_labels(found: list[tuple[int, Any]], reader: SceneReader) -> Labels:
    """In the order in which folds are dealt."""
    side, whole, cut = reader.piece_side, [], defaultdict(list)
    for code, patch in found:
        if any(edge % side == 0 and edge > 0 for edge in patch.bounds):
            cut[code].append(shapely.make_valid(patch))
        else:
            whole.append((code, patch))
    # Half of a patch must not be tested on a model that learnt the other half.
    for code, parts in cut.items():
        whole += [(code, patch) for patch in shapely.get_parts(shapely.union_all(parts))]

    def first_pixel(entry: tuple[int, Any]) -> tuple[float, ...]:
        y, x = min(shapely.get_coordinates(entry[1])[:, ::-1].tolist())
        return y // side, x // side, y, x

    whole.sort(key=first_pixel)
    codes, patches = [code for code, _ in whole], [patch for _, patch in whole]
    examples = drawn_examples(codes, patches, lasting_ids(patches, [""] * len(codes)), reader.place)
    return Labels(coloured((code, str(code)) for code in set(codes)), examples)


def _pieces(path: str, reader: SceneReader, track: Track) -> Iterator[tuple[Box, _Codes]]:
    """The parts of the scene that hold labels."""
    labels = reader.align(path)
    check_overlap(labels.raster, reader.grid)
    if labels.raster.count > 1:
        raise InputError(f"{path} has {labels.raster.count} bands, and a label raster has one")
    seen: set[int] = set()
    for box in track("Reading labels", list(reader.extent.pieces(reader.piece_side))):
        (values,), present = labels.read(box)
        present &= values != 0
        if not present.any():
            continue
        distinct = np.unique(values[present])
        if len(wrong := distinct[(distinct < 1) | (distinct > MAX_CODE) | (distinct % 1 != 0)]):
            raise InputError(
                f"{path} holds {wrong[0]:g}, but class codes are whole numbers "
                f"from 1 to {MAX_CODE:,}"
            )
        seen.update(distinct.tolist())
        check_class_count(len(seen))
        yield box, np.where(present, values, 0).astype(np.uint16)


class _Dealer:
    """Deals each class's patches into folds. One that began in an earlier piece keeps its fold."""

    def __init__(self, width: int) -> None:
        self.patches: Counter[int] = Counter()
        self._above = np.zeros((3, width), np.int64)
        """For each column: the last row dealt, and the code and fold there."""
        self._left: tuple[Box, _Codes, Bytes] | None = None

    def deal(self, box: Box, codes: _Codes, valid: NDArray[np.bool_]) -> Bytes:
        from scipy import ndimage  # slow to load, and only a label raster needs it

        fold_of = np.zeros(codes.shape, np.uint8)
        for code in np.unique(codes[codes > 0]).tolist():
            patch_of, count = ndimage.label(codes == code, np.ones((3, 3)))
            folds = np.full(count + 1, -1)
            self._inherit(box, code, patch_of, folds)
            # A patch with no data beneath it would use up a turn, and leave its fold empty.
            fresh = (folds < 0) & (np.bincount(patch_of[valid], minlength=count + 1) > 0)
            fresh[0] = False
            folds[fresh] = (self.patches[code] + np.arange(fresh.sum())) % FOLDS
            self.patches[code] += int(fresh.sum())
            fold_of[patch_of > 0] = np.maximum(folds, 0)[patch_of[patch_of > 0]]
        self._above[0, box.left : box.right] = box.bottom
        self._above[1:, box.left : box.right] = codes[-1], fold_of[-1]
        self._left = box, codes[:, -1], fold_of[:, -1]
        return fold_of

    def _inherit(
        self, box: Box, code: int, patch_of: NDArray[np.int32], folds: NDArray[np.int64]
    ) -> None:
        rows, codes, earlier = self._above[:, box.left : box.right]
        touching = (rows == box.top) & (codes == code)
        folds[patch_of[0, touching]] = earlier[touching]
        if self._left and (self._left[0].right, self._left[0].top) == box[:2]:
            touching = self._left[1] == code
            folds[patch_of[touching, 0]] = self._left[2][touching]
