"""A map's job in the tile queue, and the store of its finished tiles, from which it resumes."""

import asyncio
import contextlib
import hashlib
import inspect
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.background import Track
from eigenwatch.maps.classifiers.layers import Layers
from eigenwatch.maps.events import TileFailed, TileMade
from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.labels.classes import Labels
from eigenwatch.maps.queue.clients import OwnerMachine, TilesDelivered
from eigenwatch.maps.queue.messages import MapModel, TileRecipe, View
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.scene.areas import Areas
from eigenwatch.maps.scene.pyramid import Box
from eigenwatch.maps.worker.pool import WorkerPool
from eigenwatch.models.arrays import Matrix
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.transport.address import coordinators_in
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.files import stamp_of
from eigenwatch.system.plugins import Plugin

_NARROW_STRIP_PIXELS = 4_096
_DRAFT = 1 << 60
"""Set in the stored fingerprint of a tile from a sparse read, so that it is made again."""
STORE_FORMAT = 1
_APPLICATION = 0x45575431  # "EWT1"


class MapJob:
    def __init__(self, inputs: MapInputs, pool: WorkerPool, store: "TileStore") -> None:
        self.inputs, self.store, self._pool = inputs, store, pool
        self.owner = OwnerMachine(
            secrets.randbits(62), coordinators_in(pool.address), _order(inputs)
        )
        self.fingerprint = 0
        """Of the present recipe, or 0 with none."""
        self.done = np.zeros(inputs.pyramid.count, bool)
        self.failed: dict[int, str] = {}
        self.weights = np.ones(inputs.pyramid.count, np.uint8)
        """How much each tile matters. Those of 0 are skipped."""
        self._recipe: TileRecipe | None = None
        self._wake: Callable[[], None] = lambda: None
        if inputs.focus:  # the view is the nine tiles about it
            (x, y), reach = inputs.focus, inputs.pyramid.tile_size
            self.look_at(
                View(0, max(x - reach, 0), max(y - reach, 0), x + reach + 1, y + reach + 1)
            )
        elif inputs.options.serve:  # a page opens on the whole scene, some four tiles wide
            self.look_at(View(max(inputs.pyramid.levels - 3, 0), *inputs.reader.extent))

    @property
    def total(self) -> int:
        return int(np.count_nonzero(self.weights))

    def start(self, model: MapModel | None, labels: Labels) -> None:
        inputs, options = self.inputs, self.inputs.options
        change = inputs.change and inputs.change.replace(factor=labels.threshold)
        extras = bool((model or change) and (options.serve or options.confidence or options.unlike))
        method = model, options.plugin, labels.smooth, extras, options.tile_timeout, change
        recipe = TileRecipe(inputs.scene, options.tile_size, inputs.pyramid.levels, *method)
        fingerprint = fingerprint_of(recipe, inputs.trainer.plugin)
        if fingerprint != self.fingerprint or self.failed:  # a new name or colour is no new model
            self.fingerprint, self._recipe = fingerprint, recipe
            self.submit()

    def submit(self) -> None:
        """Ask for every tile that the store does not hold, by the present scene and weights.

        That is a new edition, so the tile that each worker has in hand is made again.
        """
        self.failed, self.done[:] = {}, False
        if self._recipe is None:
            self.owner.withdraw()
        else:
            self._recipe = self._recipe.replace(scene=self.inputs.scene)
            self.done[self.store.tiles_of(self.fingerprint)] = True
            self.done &= self.weights > 0  # an earlier run may have had other relevance
            self.owner.submit(self._recipe, np.where(self.done, np.uint8(0), self.weights))
        self._wake()

    def stop(self) -> None:
        self.fingerprint, self._recipe = 0, None
        self.submit()

    def look_at(self, view: View) -> None:
        self.owner.look_at(view)
        self._wake()

    async def run(
        self, on_tile: Callable[[int, Event], None], done: Callable[[], bool] = lambda: False
    ) -> None:
        """Keep the pool going until `done`. `on_tile` hears of each tile once it is stored."""
        with Driver(partial(self._take, on_tile), self._pool.security) as driver:
            self._wake = driver.wake
            try:
                failure = asyncio.wait_for(asyncio.shield(self._pool.failure), None)
                await first_to_finish(driver.run(self.owner, done), failure)
            finally:
                self.owner.withdraw()
                driver.carry_out(self.owner.advance(0))

    def _take(self, on_tile: Callable[[int, Event], None], event: Event) -> None:
        assert isinstance(event, TilesDelivered)
        drafts = self.inputs.pyramid.starts[1 if self.inputs.scene.draft else -1]
        self.store.put(
            (each.tile, self.fingerprint | _DRAFT * (each.tile >= drafts), each.layers)
            for each in event.results
            if each.failure is None
        )
        for result in event.results:
            tile = self.inputs.pyramid.tile(result.tile)
            if result.failure is None:
                self.done[result.tile] = True
                on_tile(result.tile, TileMade(*tile, round(result.seconds, 6)))
            else:
                self.failed[result.tile] = result.failure
                on_tile(result.tile, TileFailed(*tile, result.failure))


def _order(inputs: MapInputs) -> Order:
    """A tile of a wide, untiled file decodes whole rows, so rings would read it many times."""
    options = inputs.options
    widest = max(source.raster.block_shapes[0][1] for source in inputs.reader.sources)
    free = not (options.serve or options.focus or options.relevance)
    return options.order or (Order.ROWS if free and widest > _NARROW_STRIP_PIXELS else Order.VIEW)


class Superseded(EigenwatchError):
    """A newer model has begun to replace the tiles."""


class FinishedMap:
    """The tiles that the job has done by now. Any thread may read them."""

    def __init__(self, job: MapJob) -> None:
        self.place, self._pyramid = job.inputs.place, job.inputs.pyramid
        self.fingerprint, self._store = job.fingerprint, job.store
        self._done = job.done[: self._pyramid.starts[1]].copy()
        self.failed = sum(tile < len(self._done) for tile in job.failed)
        self.is_empty = not self._done.any()

    def tiles(self, stage: str, track: Track) -> Iterator[tuple[Box, Layers]]:
        for number in track(stage, np.flatnonzero(self._done).tolist()):
            yield self._read(number)

    def areas(self, track: Track) -> Areas:
        areas = Areas(self.place)
        for box, layers in self.tiles("Measuring", track):
            areas.add(box, layers.classes)
        return areas

    def classes_at(self, places: Matrix) -> NDArray[np.int64]:
        """At rows of x and y, in pixels. 0 where there is no data, or no scene."""
        pyramid, codes = self._pyramid, np.zeros(len(places), np.int64)
        inside = np.flatnonzero(((places >= 0) & (places < (pyramid.width, pyramid.height))).all(1))
        x, y = places[inside].astype(np.int64).T
        numbers = y // pyramid.tile_size * pyramid.grids[0][0] + x // pyramid.tile_size
        for number in np.unique(numbers[self._done[numbers]]).tolist():
            (box, layers), here = self._read(number), numbers == number
            codes[inside[here]] = layers.classes[y[here] - box.top, x[here] - box.left]
        return codes

    def _read(self, number: int) -> tuple[Box, Layers]:
        box = self._pyramid.box(self._pyramid.tile(number))
        made_by, packed = self._store.get(number) or (self.fingerprint, b"")
        if made_by != self.fingerprint:
            raise Superseded("the map has changed meanwhile")
        try:
            return box, Layers.unpack(packed, box.shape)
        except ValueError as error:
            raise EigenwatchError(f"{error}: delete {self._store.path} and run again") from error


def fingerprint_of(recipe: TileRecipe, plugin: Plugin | None = None) -> int:
    """Equal for recipes that make equal tiles. Stores hold it, so its form must never change."""
    scene, model = recipe.scene, recipe.model
    sources = [("tile-source", each.path, each.bands, each.alpha) for each in scene.sources]
    where = ["tile-scene", scene.grid, scene.width, scene.height, sources, scene.stamp]
    where += scene.nodata, scene.mask, scene.mask_bits, scene.overviews
    arrays = (*msgspec.structs.astuple(model.gaussian), model.pixels) if model else ()
    packed = (array.astype("<f8").tobytes() for array in arrays)
    method = model and ("tile-model", model.codes, *packed, model.counts)
    essence = ["tile-recipe", where, recipe.tile_size, recipe.levels, method, recipe.plugin]
    essence += recipe.smooth, recipe.extras, 0
    if change := recipe.change:
        essence += [(f.origin.tolist(), f.weights.tolist(), f.threshold) for f in change.fits]
        essence += change.factor, scene.masks
    named = (recipe.plugin or "").rpartition(":")[0]
    code = named if named.endswith(".py") else getattr(inspect.getmodule(plugin), "__file__", "")
    digest = hashlib.sha256(msgspec.msgpack.encode(essence) + stamp_of(code).encode()).digest()
    return int.from_bytes(digest[:7])


class TileStore:
    """Each tile's latest layers, with the fingerprint of what made them. Any thread may call."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        try:
            self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
            self._prepare()
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"another `eigenwatch map` is using {path}") from error
            raise InputError(f"cannot keep tiles in {path}: {error}") from error

    def close(self) -> None:
        """A store with no tile is not worth leaving behind."""
        is_empty = not self._select("1 FROM tiles LIMIT 1")
        with self._lock:
            self._db.close()
        if is_empty:
            self.path.unlink(missing_ok=True)

    def put(self, rows: Iterable[tuple[int, int, bytes]]) -> None:
        """Each is a tile, its fingerprint and its packed layers."""
        with self._using() as db:
            db.executemany("REPLACE INTO tiles VALUES (?, ?, ?)", rows)

    def get(self, tile: int) -> tuple[int, bytes] | None:
        """The fingerprint and the packed layers."""
        return next(iter(self._select("made_by, layers FROM tiles WHERE tile = ?", tile)), None)

    def tiles_of(self, fingerprint: int) -> list[int]:
        return [tile for (tile,) in self._select("tile FROM tiles WHERE made_by = ?", fingerprint)]

    def _select(self, query: str, *values: int) -> list[Any]:
        with self._using() as db:
            return db.execute(f"SELECT {query}", values).fetchall()

    @contextlib.contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise EigenwatchError(f"cannot keep tiles in {self.path}: {error}") from error

    def _prepare(self) -> None:
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        found = [
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        ]
        if any(found) and found[:2] != [_APPLICATION, STORE_FORMAT]:
            self._db.close()
            raise InputError(f"{self.path} is not a tile store of this release: move it away")
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            BEGIN EXCLUSIVE;
            PRAGMA application_id = {_APPLICATION};
            PRAGMA user_version = {STORE_FORMAT};
            CREATE TABLE IF NOT EXISTS tiles
                (tile INTEGER PRIMARY KEY, made_by INTEGER, layers BLOB);
            CREATE INDEX IF NOT EXISTS tiles_made_by ON tiles (made_by);
            COMMIT;
        """)
