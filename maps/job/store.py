"""Finished tiles on disk, so that an interrupted job resumes."""

import contextlib
import hashlib
import inspect
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from eigenwatch.maps.queue.messages import Result, TileRecipe
from eigenwatch.protocol.wire.forms import pack
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.files import stamp_of
from eigenwatch.system.plugins import Plugin

STORE_FORMAT = 1
_APPLICATION = 0x45575431  # "EWT1"


def essence_of(record: Record) -> bytes:
    """Unfinished maps are found by these bytes, so unlike the wire's they must never change."""

    def plain(value: object) -> object:
        if isinstance(value, Record):
            return [value.tag, *map(plain, msgspec.structs.astuple(value))]
        return list(map(plain, value)) if isinstance(value, tuple) else value

    return pack(plain(record))


def fingerprint_of(recipe: TileRecipe, plugin: Plugin | None = None) -> int:
    """Equal for recipes that make equal tiles."""
    code = getattr(inspect.getmodule(plugin), "__file__", None) if plugin else None
    essence = essence_of(recipe.replace(timeout_s=0)) + stamp_of(code or "").encode()
    return int.from_bytes(hashlib.sha256(essence).digest()[:7])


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
        with self._lock:
            self._db.close()

    def put(self, fingerprint: int, results: Sequence[Result]) -> None:
        rows = [(result.tile, fingerprint, result.layers) for result in results]
        with self._using() as db:
            db.executemany("REPLACE INTO tiles VALUES (?, ?, ?)", rows)

    def get(self, tile: int) -> tuple[int, bytes] | None:
        """The fingerprint and the packed layers."""
        with self._using() as db:
            query = "SELECT made_by, layers FROM tiles WHERE tile = ?"
            found: tuple[int, bytes] | None = db.execute(query, (tile,)).fetchone()
        return found

    def tiles_of(self, fingerprint: int) -> list[int]:
        with self._using() as db:
            rows = db.execute("SELECT tile FROM tiles WHERE made_by = ?", (fingerprint,))
            return [tile for (tile,) in rows]

    def is_empty(self) -> bool:
        with self._using() as db:
            return db.execute("SELECT 1 FROM tiles LIMIT 1").fetchone() is None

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
