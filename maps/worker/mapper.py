"""From a lease to its finished tiles."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from eigenwatch.maps.classifiers.change import BLUR_REACH, CHANGED, UNCHANGED, ChangeModel
from eigenwatch.maps.classifiers.layers import Layers, Values, majority
from eigenwatch.maps.classifiers.training import Classifier
from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.messages import Lease, Result, Return, TileRecipe
from eigenwatch.maps.scene.pyramid import Bytes
from eigenwatch.maps.scene.reader import SceneReader
from eigenwatch.models.arrays import Mask
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.plugins import Plugin

_OPEN_JOBS = 4
_KEPT_BYTES = 16 << 20


class TileMaker:
    """Makes any tile of one recipe."""

    def __init__(self, recipe: TileRecipe, reader: SceneReader, plugin: Plugin | None) -> None:
        self.reader, self._recipe, self._plugin = reader, recipe, plugin
        self._pyramid = recipe.pyramid()
        self._classifier = Classifier(recipe.model, plugin) if recipe.model else None
        own = recipe.model.codes if recipe.model else ()
        codes = 0, *(sorted({UNCHANGED, CHANGED, *own}) if recipe.change else own or range(1, 256))
        self._codes: Values = np.array(codes, np.uint8 if max(codes) < 256 else np.uint16)

    def make(self, number: int) -> Layers:
        tile = self._pyramid.tile(number)
        box = self._pyramid.box(tile)
        # With a margin of its neighbours' pixels, a smoothed tile meets them without a seam.
        change = self._recipe.change
        margin = self._recipe.smooth // 2 + (BLUR_REACH if change else 0)
        wider = box.grown(margin).within(self._pyramid.extent(tile.level))
        pixels = self.reader.read(wider, tile.level)
        classes, *extras = self._compare(change, *pixels) if change else self._classify(*pixels)
        if self._recipe.smooth > 1:
            classes = majority(classes, self._recipe.smooth)
        inner = box.slices_in(wider)
        return Layers(self._codes.take(classes[inner]), *(layer[inner] for layer in extras))

    def _classify(self, bands: Values, valid: Mask) -> list[Bytes]:
        if self._classifier is None:
            return [self._apply_function(bands, valid)]
        pixels, everywhere = bands.reshape(len(bands), -1), bool(valid.all())
        present = pixels if everywhere else pixels.compress(valid.ravel(), axis=1)
        planes = []
        for values in self._classifier.classify(present, self._recipe.extras):
            if values is not None:
                planes.append(np.zeros(valid.shape, np.uint8))
                planes[-1].reshape(-1)[slice(None) if everywhere else valid.ravel()] = values
        return planes

    def _compare(self, change: ChangeModel, bands: Values, valid: Mask) -> list[Bytes]:
        strength = change.strength(bands, valid)
        changed = valid & (strength > 1)
        classes = valid.astype(np.uint8) + changed
        if self._classifier and self._recipe.model:
            # A change that is unlike every example has no kind.
            kinds, _, unlike = self._classifier.classify(bands[:, changed], extras=True)
            assert unlike is not None
            numbers = np.searchsorted(self._codes, (0, *self._recipe.model.codes))
            classes[changed] = np.where(unlike <= 100, numbers[kinds], CHANGED)
        if not self._recipe.extras:
            return [classes]
        percent = np.clip(np.ceil(100 * strength), 1, 255).astype(np.uint8) * valid
        return [classes, np.zeros_like(classes), percent]

    def _apply_function(self, bands: Values, valid: Mask) -> Bytes:
        assert self._plugin is not None
        masked = np.ma.masked_array(bands, np.broadcast_to(~valid, bands.shape).copy())
        classes = np.asarray(np.ma.filled(self._plugin(masked), 0))
        if classes.shape != valid.shape or classes.dtype.kind not in "bui":
            raise InputError("the function must return a whole number for each pixel")
        classes = np.where(valid, classes, 0)
        if not 0 <= classes.min() <= classes.max() <= 255:
            raise InputError("the function must return classes from 0 to 255")
        return classes.astype(np.uint8)


class Mapper:
    """Works on leases of any job. With `folders`, it opens no raster outside them."""

    def __init__(self, plugins: Mapping[str, Plugin], folders: Sequence[Path] = ()) -> None:
        self._plugins = plugins
        self._folders = [folder.resolve() for folder in folders]
        self._makers: dict[int, tuple[int, TileMaker]] = {}
        # glibc keeps freed memory up to the size of the largest block freed so far. Without this,
        # it returns each tile's arrays to the kernel, and every page of the next one faults.
        np.empty(_KEPT_BYTES, np.uint8)

    def __call__(self, lease: Lease) -> Return:
        try:
            maker = self._maker(lease)
        except (Exception, SystemExit) as error:  # plug-ins may raise anything
            return Return(lease.job, lease.edition, (), _cause(error))
        results: list[Result] = []
        size, last_start_s = 0, time.perf_counter() + tiles.LEASE_S
        for tile in lease.tiles:
            results.append(_attempt(maker, tile))
            size += len(results[-1].layers)
            if size > tiles.LEASE_BYTES or time.perf_counter() > last_start_s:
                break
        return Return(lease.job, lease.edition, tuple(results))

    def _maker(self, lease: Lease) -> TileMaker:
        edition, maker = self._makers.pop(lease.job, (0, None))
        if maker is None or edition != lease.edition:
            if maker is not None:
                maker.reader.close()
            assert lease.recipe is not None
            maker = self._open(lease.recipe)
        self._makers[lease.job] = lease.edition, maker
        if len(self._makers) > _OPEN_JOBS:
            self._makers.pop(next(iter(self._makers)))[1].reader.close()
        return maker

    def _open(self, recipe: TileRecipe) -> TileMaker:
        if recipe.plugin is not None and recipe.plugin not in self._plugins:
            raise InputError(f"it was not started with --plugin {recipe.plugin}")
        scene = recipe.scene
        for path in scene.grid, *dict(scene.masks), *(source.path for source in scene.sources):
            if not self._may_open(path):
                raise InputError(f"{path} is outside its --raster-folder")
        if scene.overviews and not self._may_open(scene.overviews):
            scene = scene.replace(overviews=None)
        return TileMaker(recipe, SceneReader(scene), self._plugins.get(recipe.plugin or ""))

    def _may_open(self, path: str) -> bool:
        inside = (Path(path).resolve().is_relative_to(folder) for folder in self._folders)
        return not self._folders or (Path(path).is_absolute() and any(inside))


def _attempt(maker: TileMaker, tile: int) -> Result:
    start_s = time.perf_counter()
    try:
        layers, failure = maker.make(tile).pack(), None
    except (Exception, SystemExit) as error:
        layers, failure = b"", _cause(error)
    return Result(tile, time.perf_counter() - start_s, layers, failure)


def _cause(error: BaseException) -> str:
    text = str(error) if isinstance(error, EigenwatchError) else f"{type(error).__name__}: {error}"
    line = " ".join(text.split())[: tiles.MAX_CAUSE_CHARACTERS]
    return line.encode(errors="replace").decode()
