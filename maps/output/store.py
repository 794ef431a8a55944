"""Finished tiles on disk, so that an interrupted job resumes."""

import contextlib
import hashlib
import inspect
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from eigenwatch.maps.queue.messages import TileRecipe
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.files import stamp_of
from eigenwatch.system.plugins import Plugin

STORE_FORMAT = 1
_APPLICATION = 0x45575431  # "EWT1"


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
        self.path = path
        self._lock = threading.Lock()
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
