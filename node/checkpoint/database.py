"""`checkpoint.sqlite`, in which the cost of a checkpoint follows what has changed.

A window is a log of chunks: new rows are appended, and chunks whose rows have all left are
deleted. All else is in named parts, cut into blocks, of which only those that differ are written.
"""

import contextlib
import hashlib
import io
import secrets
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.checkpointed import Arrays
from eigenwatch.models.windows import Ring
from eigenwatch.node.checkpoint.format import Checkpoint, KeptWatch, KeptWindow
from eigenwatch.node.checkpoint.migration import learned_from_version_2
from eigenwatch.protocol.monitor.node_monitor import OwnSnapshot
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import IntakeStatus
from eigenwatch.protocol.wire.forms import from_stored, to_stored
from eigenwatch.protocol.wire.positional import by_name
from eigenwatch.protocol.wire.records import ProtocolError, Record
from eigenwatch.tables.source import Position

CHECKPOINT_FORMAT = 3
_CHUNK_VALUES = 1 << 17
_BLOCK_BYTES = 3_900
"""A block and its key fit one of SQLite's pages."""
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE IF NOT EXISTS chunks (
        log INTEGER, finish INTEGER, digest BLOB, data BLOB, PRIMARY KEY (log, finish)
    );
    CREATE TABLE IF NOT EXISTS blocks (
        part TEXT, number INTEGER, digest BLOB, data BLOB, PRIMARY KEY (part, number)
    );
    PRAGMA user_version = {CHECKPOINT_FORMAT};
"""

Job = Callable[[], object]


class _Log(Record, tag="window log"):
    """The window is the `rows` before row number `finish`. If it is timed, times come last."""

    watch: str
    status: IntakeStatus
    number: int
    finish: int
    rows: int
    columns: int
    timed: bool
    learned: tuple[str, ...]


class _Contents(Record, tag="checkpoint contents"):
    name: str
    logs: tuple[_Log, ...]
    bookmark: Position | None


class LoggedRows:
    """A window in the file. Damage shows at once, and not halfway through using the rows."""

    def __init__(self, path: Path, log: _Log) -> None:
        self.log, self._path = log, path
        # The last column is kept only if it holds the times.
        lasts = [chunk[:, log.columns :].copy() for chunk in self._chunks()]
        if sum(map(len, lasts)) != log.rows:
            raise ValueError("rows are missing")
        self.times_s = np.concatenate([[], *map(np.ravel, lasts)]) if log.timed else None

    def __iter__(self) -> Iterator[Matrix]:
        return (chunk[:, : self.log.columns] for chunk in self._chunks())

    def _chunks(self) -> Iterator[Matrix]:
        log, first = self.log, self.log.finish - self.log.rows
        query = "SELECT finish, digest, data FROM chunks WHERE log = ? AND finish > ? ORDER BY 1"
        with contextlib.closing(sqlite3.connect(self._path)) as db:
            for finish, digest, data in db.execute(query, (log.number, first)):
                chunk = np.frombuffer(_checked(data, digest), "<f8")
                yield chunk.reshape(-1, log.columns + log.timed)[first - finish :]


def read_checkpoint(path: Path) -> Checkpoint | None:
    """None if no checkpoint was ever finished."""
    with contextlib.closing(sqlite3.connect(path)) as db:
        ((version,),) = db.execute("PRAGMA user_version")
        if version > CHECKPOINT_FORMAT:
            raise ProtocolError("it is from a newer Eigenwatch")
        if not version:
            return None

        def part(*key: str) -> bytes:
            query = "SELECT data, digest FROM blocks WHERE part = ? ORDER BY number"
            return b"".join(_checked(*row) for row in db.execute(query, ["\n".join(key)]))

        def record(expected: Any, *key: str) -> Any:
            data = by_name(part(*key)) if version == 2 else part(*key)
            return from_stored(expected, data) if data else None

        contents, windows = record(_Contents, "contents"), []
        for log in contents.logs:
            own = (record(OwnSnapshot, log.watch, name) for name in ("snapshot", "contribution"))
            kept = KeptWatch(record(Watch, log.watch, "watch"), log.status, *own)
            learned: Arrays = {
                name: np.load(io.BytesIO(part(log.watch, "learned", name)), allow_pickle=False)
                for name in log.learned
            }
            if version == 2:
                learned = learned_from_version_2(learned)
            rows = LoggedRows(path, log)
            windows.append(KeptWindow(kept, rows, rows.times_s, learned))
    return Checkpoint(contents.name, windows, contents.bookmark)


class CheckpointWriter:
    """Each checkpoint is one transaction, so the last stays whole until this one is."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._logs = weakref.WeakKeyDictionary[Ring, tuple[int, int]]()
        """Each ring's log, and how far the log's numbers of rows are ahead of the ring's."""
        self._finishes: dict[int, int] = {}
        """How far each log reaches, once the jobs given so far are done."""

    def go_on_from(self, stored: LoggedRows, restored: Ring) -> None:
        """So that a restart writes no row again."""
        self._logs[restored] = stored.log.number, stored.log.finish - restored.stored

    def jobs(self, take: Callable[[], Checkpoint]) -> Iterator[Job]:
        """Iterating touches the windows, which may move on between jobs. Each waits for the disk.

        The rows that were there at first are written a chunk at a time. Only those that come
        meanwhile must be copied at once, at the instant that the checkpoint holds.
        """
        yield self._begin
        for window, log in [(window, self._log_of(window)) for window in take().windows]:
            yield from self._appends(window, log)
        checkpoint, parts, logs, appends = take(), dict[str, bytes](), [], list[Job]()
        for window in checkpoint.windows:
            logs.append(log := self._log_of(window))
            appends += self._appends(window, log)
            parts |= _parts_of(window)
        parts["contents"] = to_stored(_Contents(checkpoint.name, tuple(logs), checkpoint.bookmark))
        yield from appends
        yield partial(self._finish, logs, parts)

    def abandon(self) -> None:
        """Roll back a checkpoint that is under way."""
        if db := self._db:
            self._db = None
            db.close()

    def _log_of(self, window: KeptWindow) -> _Log:
        ring, kept = cast(Ring, window.rows), window.kept
        number, ahead = self._logs.setdefault(ring, (secrets.randbits(62), 0))
        form = len(ring), ring.columns, window.times_s is not None, tuple(window.learned)
        return _Log(kept.watch.name, kept.status, number, ring.stored + ahead, *form)

    def _appends(self, window: KeptWindow, log: _Log) -> Iterator[Job]:
        """Of the log's rows, those that the file lacks and the ring still has."""
        ring = cast(Ring, window.rows)
        while True:
            oldest = ring.stored + self._logs[ring][1] - len(ring)
            start = max(self._finishes.get(log.number, oldest), oldest)
            if (count := min(log.finish - start, _CHUNK_VALUES // log.columns + 1)) <= 0:
                return
            rows = np.concatenate(ring.pieces(count, start - oldest))
            if window.times_s is not None:
                rows = np.column_stack((rows, window.times_s[start - log.finish :][:count]))
            self._finishes[log.number] = start + count
            yield partial(self._append, log.number, start + count, rows)

    def _begin(self) -> None:
        """It asks the file what it holds, so a failed checkpoint or a deleted file is made good."""
        self.abandon()
        self._db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        self._db.executescript(_SCHEMA)
        self._finishes = dict(self._db.execute("SELECT log, max(finish) FROM chunks GROUP BY log"))

    def _append(self, log: int, finish: int, rows: Matrix) -> None:
        assert self._db is not None
        chunk = log, finish, _digest(data := rows.astype("<f8", copy=False).tobytes()), data
        self._db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?)", chunk)

    def _finish(self, logs: list[_Log], parts: dict[str, bytes]) -> None:
        db = self._db
        assert db is not None
        firsts = {log.number: log.finish - log.rows for log in logs}
        spent = self._finishes | firsts
        db.executemany("DELETE FROM chunks WHERE log = ? AND finish <= ?", spent.items())
        held = {(p, n): d for p, n, d in db.execute("SELECT part, number, digest FROM blocks")}
        for name, data in parts.items():
            for number, start in enumerate(range(0, len(data), _BLOCK_BYTES)):
                block = data[start : start + _BLOCK_BYTES]
                if held.pop((name, number), None) != (digest := _digest(block)):
                    db.execute(
                        "REPLACE INTO blocks VALUES (?,?,?,?)", (name, number, digest, block)
                    )
        db.executemany("DELETE FROM blocks WHERE part = ? AND number = ?", held)
        db.commit()
        self.abandon()


def _parts_of(window: KeptWindow) -> dict[str, bytes]:
    kept, parts = window.kept, {}
    for name in ("watch", "snapshot", "contribution"):
        if value := getattr(kept, name):
            parts[name] = to_stored(value)
    for name, array in window.learned.items():
        np.save(file := io.BytesIO(), array, allow_pickle=False)
        parts[f"learned\n{name}"] = file.getvalue()
    return {f"{kept.watch.name}\n{name}": data for name, data in parts.items()}


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:8]


def _checked(data: bytes, digest: bytes) -> bytes:
    if _digest(data) != digest:
        raise ValueError("a digest differs")
    return data
