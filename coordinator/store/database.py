"""Events, models and membership in SQLite."""

import contextlib
import json
import sqlite3
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from eigenwatch.coordinator.store.encoding import StoredEvent, encode_event, encode_model
from eigenwatch.coordinator.store.high_water import HighWater
from eigenwatch.coordinator.store.schema import SCHEMA_VERSION, migrate, timestamp
from eigenwatch.protocol.events import (
    Event,
    HeavyEvent,
    Json,
    MemberChanged,
    Warned,
    from_json,
    to_json,
)
from eigenwatch.protocol.incidents import Incident
from eigenwatch.protocol.monitor.root_monitor import Answer
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.forms import to_stored
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.files import hold_folder

PAGE_EVENTS = 1_000
_PAGE_BYTES = 16 << 20
_EVENTS_IN_MEMORY = 10_000
_BYTES_IN_MEMORY = 128 << 20
_MOST_STOPPED = 1_000
_MOST_UNWRITTEN_BYTES = 1 << 30
_PATIENCE_MS = 5_000

E = TypeVar("E", bound=Event)


class Store:
    def __init__(self, path: Path | None) -> None:
        """Without a path it lives in memory, and keeps only the latest events."""
        self.warnings: list[Warned] = []
        """What it has found wrong with itself, for the journal to announce."""
        self._path = path
        self._latest_models: dict[str, int] = {}
        existed = path is not None and path.exists()
        with self._explained("open"):
            self._db = sqlite3.connect(path or ":memory:")
            ((version,),) = self._db.execute("PRAGMA user_version")
            if version > SCHEMA_VERSION:
                raise InputError(f"{path} has schema {version}, from a newer Eigenwatch")
            ((mode,),) = self._db.execute("PRAGMA journal_mode")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            migrate(self._db, version)
        self._unwritten: dict[object, tuple[str, tuple[Any, ...]]] = {}
        """Statements that wait for somebody else's lock. One replaces an earlier of its key."""
        self._unwritten_bytes = 0
        self._unwritten_incidents: list[Incident] = []
        self.high_water = HighWater(path and path.with_name("high-water.json"))
        self.newest: int = self.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence")[0][0]
        self.lost: list[Incident] | None = None
        """Set if it has lost its latest history: what receivers may take to be firing."""
        # A copy made by VACUUM INTO has no write-ahead log.
        if not version and (existed or self.high_water.newest):
            self._lose("it was missing or empty, so it starts afresh")
        elif self.newest < self.high_water.newest or (version and mode != "wal"):
            self._lose("it lacks its latest events, as if restored from a backup")

    @property
    def locked(self) -> bool:
        return bool(self._unwritten)

    @property
    def revision(self) -> int:
        return self._db.total_changes

    def close(self) -> None:
        with contextlib.closing(self._db):
            self.high_water.write()
            self.flush(_PATIENCE_MS)
            if self.locked:
                raise EigenwatchError(f"{self._path} is still locked: the latest events are lost")

    def commit(
        self,
        events: Sequence[Event] = (),
        answers: Sequence[tuple[Watch, Answer]] = (),
        notes: Mapping[str, Any] | None = None,
        records: Mapping[str, bytes | None] | None = None,
    ) -> list[Event]:
        """Store all of these or none, and return the events with their ids."""
        stored = [self._insert(event) for event in events]
        for watch, answer in answers:
            self._replace_answer(watch, answer)
        for name, note in (notes or {}).items():
            self.write("REPLACE INTO notes VALUES (?, ?)", name, json.dumps(note), key=(name,))
        for name, body in (records or {}).items():
            if body is None:
                self.write("DELETE FROM records WHERE name = ?", name, key=name)
            else:
                self.write("REPLACE INTO records VALUES (?, ?)", name, body, key=name)
        self.flush()
        self.high_water.rise(stored)
        return stored

    def write(self, statement: str, *values: Any, key: object = None) -> None:
        """It joins the next commit."""
        replaced = self._unwritten.pop(key, ("", ()))[1]
        self._unwritten[key or object()] = statement, values
        self._unwritten_bytes += _size(values) - _size(replaced)

    def flush(self, patience_ms: int = 0) -> None:
        """While another program holds the lock, all waits in memory for a later call."""
        if not self._unwritten:
            return
        with self._explained("write"), self._db:
            try:
                self._db.execute(f"PRAGMA busy_timeout = {patience_ms}")
                self._db.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if busy and self._unwritten_bytes < _MOST_UNWRITTEN_BYTES:
                    return
                raise
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {_PATIENCE_MS}")
            unwritten, self._unwritten = self._unwritten, {}
            self._unwritten_bytes, self._unwritten_incidents = 0, []
            for statement, values in unwritten.values():
                self._db.execute(statement, values)
            if self._path is None:
                self._trim()

    def incidents(self, after: int) -> list[Incident]:
        """A page of incidents' events, even those that a lock keeps out of the file."""
        page = self.events(Incident, after)
        return page or [event for event in self._unwritten_incidents if (event.id or 0) > after]

    def execute(self, statement: str, *values: Any) -> list[Any]:
        """One statement, as a transaction of its own."""
        with self._explained("use"), self._db:
            return self._db.execute(statement, values).fetchall()

    def note(self, name: str) -> Any:
        """What a part of the coordinator last stored for itself under this name, or None."""
        for (body,) in self.execute("SELECT CAST(body AS BLOB) FROM notes WHERE name = ?", name):
            try:
                return json.loads(body)
            except ValueError:
                self.warn(f"its note {name[:16]!r} is damaged, and starts afresh")
        return None

    def stopped(self) -> list[Json]:
        """The nodes that left cleanly and have not returned, latest first."""
        rows = self.execute("SELECT name, since FROM stopped ORDER BY since DESC")
        return [{"name": name, "since": since} for name, since in rows]

    def warn(self, text: str) -> None:
        self.warnings.append(Warned(f"{self._path or 'the store'}: {text}"))

    def events(self, kind: type[E], after: int = 0, latest: bool = False) -> list[E]:
        return self.typed(kind, self.stored(after, [kind.kind()], latest=latest))

    def typed(self, kind: type[E], page: Iterable[StoredEvent]) -> list[E]:
        events = []
        for stored in page:
            try:
                events.append(from_json(stored.whole(lists=False)))
            except ValueError as error:
                self.warn(f"event {stored.fields['id']} is passed over: {error}")
        return [event for event in events if isinstance(event, kind)]

    def stored(
        self,
        after: int = 0,
        kinds: Sequence[str] = (),
        limit: int = PAGE_EVENTS,
        latest: bool = False,
        light: bool = False,
    ) -> list[StoredEvent]:
        """One page, oldest first: the first events after an id, or with `latest`, the last."""
        of_kinds = f"AND kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
        clauses = f"id > ? {of_kinds} ORDER BY id {'DESC' if latest else 'ASC'}"
        page, size, limit = list[StoredEvent](), 0, min(limit, PAGE_EVENTS)
        with contextlib.closing(self.select(clauses, (after, *kinds), light)) as found:
            while len(page) < limit and size <= _PAGE_BYTES and (stored := next(found, None)):
                page.append(stored)
                size += stored.json_bytes
        return page[::-1] if latest else page

    def select(
        self, clauses: str, values: Sequence[Any] = (), light: bool = False
    ) -> Generator[StoredEvent, None, None]:
        """A damaged event is set aside under the kind `damaged`, so it is reported only once."""
        query = f"""
            SELECT id, kind, CAST(body AS BLOB), checksum, {"NULL" if light else "matrix"}
            FROM events WHERE kind != 'damaged' AND {clauses}
        """
        damaged = []
        try:
            with self._explained("read"), contextlib.closing(self._db.cursor()) as cursor:
                for row in cursor.execute(query, values):
                    try:
                        yield StoredEvent.decode(*row)
                    except (ValueError, TypeError, RecursionError):
                        damaged.append(row[:2])
        finally:
            for number, kind in damaged:
                self.write("UPDATE events SET kind = 'damaged' WHERE id = ?", number)
                self.warn(f"event {number} ({kind}) is damaged, and is left out of the history")
                self.flush()

    def _lose(self, loss: str) -> None:
        self.warn(
            loss + "; resolve by hand any alert that it has lost" * (not self.high_water.newest)
        )
        self.lost = self.high_water.lose(self.newest)
        self.newest = self.high_water.newest

    def _insert(self, event: Event) -> Event:
        self.newest += 1
        row = self.newest, event.kind(), *encode_event(event)
        self.write("INSERT INTO events VALUES (?, ?, ?, ?, ?)", *row)
        event = event.replace(id=self.newest)
        if isinstance(event, HeavyEvent):
            self._latest_models[event.watch] = self.newest
        elif isinstance(event, MemberChanged):
            self._change_member(event)
        elif isinstance(event, Incident):
            self._unwritten_incidents.append(event)
        return event

    def _change_member(self, event: MemberChanged) -> None:
        write, name = self.write, event.node
        write("DELETE FROM members WHERE name = ?", name)
        write("DELETE FROM stopped WHERE name = ?", name)
        if event.change == "left" and not event.service:
            write("INSERT INTO stopped VALUES (?, ?)", name, event.time or timestamp())
            kept = f"SELECT name FROM stopped ORDER BY since DESC LIMIT {_MOST_STOPPED}"
            write(f"DELETE FROM stopped WHERE name NOT IN ({kept})")
        elif event.change not in ("left", "removed"):
            missing = event.change == "missing"
            write("INSERT INTO members VALUES (?, ?, ?)", name, missing, event.service)

    def _replace_answer(self, watch: Watch, answer: Answer) -> None:
        announced, number = answer.announcement, self._latest_models.get(watch.name)
        if isinstance(announced, HeavyEvent) and number:
            model = encode_model(answer.model, announced), answer.weight, "null", number
        else:
            said = json.dumps(announced and to_json(announced))
            model = to_stored(answer.model), answer.weight, said, 0
        row = watch.name, to_stored(watch), *model
        self.write("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)", *row, key=(watch.name, Answer))

    def _trim(self) -> None:
        """In memory, the oldest events make room."""
        run, sizes = self._db.execute, ("page_count", "freelist_count", "page_size")
        run("DELETE FROM events WHERE id <= ?", [self.newest - _EVENTS_IN_MEMORY])
        oldest = "DELETE FROM events WHERE id = (SELECT min(id) FROM events) AND id < ?"
        while True:
            pages, free, size = (run(f"PRAGMA {name}").fetchone()[0] for name in sizes)
            if (pages - free) * size <= _BYTES_IN_MEMORY or not run(oldest, [self.newest]).rowcount:
                return

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            hint = "; is the disk full?" if "disk I/O" in str(error) else ""
            if type(error) is sqlite3.DatabaseError:  # malformed, or no database at all
                hint = "; restore a backup, or move it away to start afresh"
            raise EigenwatchError(f"cannot {verb} {self._path}: {error}{hint}") from error


def _size(values: Sequence[Any]) -> int:
    return sum(len(value) for value in values if isinstance(value, str | bytes))


@contextlib.contextmanager
def open_store(folder: Path | None) -> Iterator[Store]:
    with contextlib.ExitStack() as stack:
        if folder:
            stack.enter_context(hold_folder(folder, "coordinator"))
        store = Store(folder / "coordinator.sqlite" if folder else None)
        yield stack.enter_context(contextlib.closing(store))
