"""The pixels beneath the labels: under shapes, or under the patches of a label raster.

Each connected patch of a class stands for a polygon.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from shapely.geometry import shape

from eigenwatch.maps.background import Track
from eigenwatch.maps.classifiers.training import FOLDS, Folds, PixelSample
from eigenwatch.maps.labels.classes import MAX_CODE, Example, Labels, check_class_count, coloured
from eigenwatch.maps.labels.examples import drawn_examples, lasting_ids
from eigenwatch.maps.scene.grid import check_overlap
from eigenwatch.maps.scene.pyramid import Box, Bytes
from eigenwatch.maps.scene.reader import SceneReader
from eigenwatch.models.arrays import Mask, Matrix
from eigenwatch.system.errors import InputError

_REMEMBERED_BYTES = 128 << 20
_Codes = NDArray[np.uint16]


def _beneath(examples: Sequence[Example], places: Matrix) -> Mask:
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


def sample_label_raster(path: str, reader: SceneReader, track: Track) -> tuple[Labels, Folds]:
    folds, dealer = Folds(partial(_labelled_at, path, reader)), _Dealer()
    for box, codes in _pieces(path, reader, track):
        bands, valid = reader.read(box)
        fold_of = dealer.deal(box, codes, valid)
        groups = (codes.astype(np.uint32) * FOLDS + fold_of)[valid & (codes > 0)]
        pixels = bands[:, valid & (codes > 0)].T
        for group in np.unique(groups).tolist():
            sample = PixelSample.of(pixels[groups == group].astype(np.float64), (*box, group))
            folds.add(group // FOLDS, group % FOLDS, sample)
    return Labels(coloured((code, str(code)) for code in dealer.patches)), folds


def _labelled_at(path: str, reader: SceneReader, places: Matrix) -> Mask:
    """Whether the label raster holds a class at each place in the scene."""
    labels, found = reader.align(path), np.zeros(len(places), bool)
    for n in np.argsort(places[:, 1]):  # row by row, for the sake of GDAL's cache
        x, y = places[n].astype(int).tolist()
        (values,), present = labels.read(Box(x, y, x + 1, y + 1))
        found[n] = present.item() and values.item()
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

    def __init__(self) -> None:
        self.patches: Counter[int] = Counter()
        self._seams: dict[tuple[str, int, int], Any] = {}
        """The codes and folds along a piece's edge, by the corner of the piece beyond it."""

    def deal(self, box: Box, codes: _Codes, valid: Mask) -> Bytes:
        from scipy import ndimage  # slow to load, and only a label raster needs it

        fold_of = np.zeros(codes.shape, np.uint8)
        edges = {"top": np.s_[0], "left": np.s_[:, 0]}
        seams = [(edge, self._seams.pop((side, *box[:2]), None)) for side, edge in edges.items()]
        for code in np.unique(codes[codes > 0]).tolist():
            patch_of, count = ndimage.label(codes == code, np.ones((3, 3)))
            folds = np.full(count + 1, -1)
            for edge, seam in seams:
                if seam is not None:
                    folds[patch_of[edge][seam[0] == code]] = seam[1][seam[0] == code]
            # A patch with no data beneath it would use up a turn, and leave its fold empty.
            fresh = (folds < 0) & (np.bincount(patch_of[valid], minlength=count + 1) > 0)
            fresh[0] = False
            folds[fresh] = (self.patches[code] + np.arange(fresh.sum())) % FOLDS
            self.patches[code] += int(fresh.sum())
            fold_of[patch_of > 0] = np.maximum(folds, 0)[patch_of[patch_of > 0]]
        self._seams["top", box.left, box.bottom] = np.stack((codes[-1], fold_of[-1]))
        self._seams["left", box.right, box.top] = np.stack((codes[:, -1], fold_of[:, -1]))
        return fold_of
