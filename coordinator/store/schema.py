"""The store's tables, as the steps that lead from each version to the next."""

import hashlib
import sqlite3
import zlib
from datetime import UTC, datetime

import msgspec

from eigenwatch.coordinator.store.version2 import make_records
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.forms import pack, to_stored
from eigenwatch.protocol.wire.positional import by_name

_STEPS = (
    """
    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX events_by_kind ON events (kind, id);
    CREATE TABLE members (name TEXT PRIMARY KEY, missing INTEGER NOT NULL);
    CREATE TABLE standings (
        name TEXT PRIMARY KEY,
        watch BLOB NOT NULL, basis BLOB NOT NULL, weight REAL NOT NULL, shown TEXT NOT NULL
    );
    CREATE TABLE notes (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    """,
    # No model is rewritten, so a large store opens at once.
    """
    ALTER TABLE events ADD checksum INTEGER;
    ALTER TABLE events ADD matrix BLOB;
    ALTER TABLE standings RENAME TO answers;
    ALTER TABLE answers RENAME basis TO model;
    ALTER TABLE answers RENAME shown TO announcement;
    ALTER TABLE answers ADD event INTEGER;

    CREATE TABLE stopped (name TEXT PRIMARY KEY, since TEXT NOT NULL);

    UPDATE events SET body = json_set(body, '$.begins', 'stalled')
    WHERE kind = 'warning' AND CASE WHEN json_valid(body) THEN
        json_type(body, '$.node') || json_type(body, '$.watch') || json_type(body, '$.columns')
    END IS NOT NULL;
    UPDATE events SET body = json_set(body, '$.ends', 'stalled')
    WHERE kind = 'notice' AND CASE WHEN json_valid(body) THEN
        json_type(body, '$.node') || json_type(body, '$.watch')
    END IS NOT NULL;
    """,
    # Watches were stored as the wire had them, and the incident table not at all.
    """
    CREATE TABLE records (name TEXT PRIMARY KEY, body BLOB NOT NULL);
    ALTER TABLE members ADD service TEXT;
    UPDATE answers SET watch = by_name(watch), model = model_by_name(model, event);
    UPDATE notes SET body = (SELECT json_group_object(key, hex_by_name(value)) FROM json_each(body))
    WHERE name = 'successors' AND json_valid(body);
    """,
)
SCHEMA_VERSION = len(_STEPS)
OF_INCIDENTS = "kind IN ('incident', 'evidence')"
"""A query that says this can find an incident's events by its number, however long the history."""


def migrate(db: sqlite3.Connection, version: int) -> None:
    """All the steps or none."""
    if version < SCHEMA_VERSION:
        db.create_function("by_name", 1, by_name)
        db.create_function("model_by_name", 2, _model_by_name)
        db.create_function("hex_by_name", 1, lambda text: by_name(bytes.fromhex(text)).hex())
        steps = "".join(_STEPS[version:])
        with db:
            db.executescript(f"BEGIN; {steps} PRAGMA user_version = {SCHEMA_VERSION};")
            if version in (1, 2):
                make_records(db)
    keys = f"(kind, {field('incident')}) WHERE {OF_INCIDENTS}"
    db.execute(f"CREATE INDEX IF NOT EXISTS events_by_incident ON events {keys}")


def _model_by_name(model: bytes, event: int | None) -> bytes:
    """One that rests on an event is compressed, and its record is the head. See `encode_model`."""
    if not event:
        return by_name(model)
    try:
        data = zlib.decompress(model)
    except zlib.error:
        return model  # its reader says that it is damaged
    head = by_name(data[1 : 1 + data[0]])
    return zlib.compress(bytes([len(head)]) + head + data[1 + data[0] :], 1)


def version_2_digest(watch: Watch) -> bytes:
    """Version 2 kept a survey's successor under this digest alone, which no step can undo."""
    now = msgspec.msgpack.decode(to_stored(watch))
    given = [now.get(name) for name in ("tag", "names", "types", "window", "least")]
    given += [["drift escrow"], watch.name, watch.span_s]
    for default in (None, "drift", ["drift escrow"], 0.005):
        if given[-1] != default:
            break
        given.pop()
    return hashlib.sha256(pack(given)).digest()


def field(name: str) -> str:
    """SQL for a field of an event. It is NULL if the event is damaged."""
    return f"CASE WHEN json_valid(body) THEN json_extract(body, '$.{name}') END"


def timestamp(moment: datetime | None = None) -> str:
    """The time of an event. These sort as text."""
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds")
