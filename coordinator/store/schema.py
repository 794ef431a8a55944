"""The store's tables, as the steps that lead from each version to the next."""

import sqlite3
from datetime import UTC, datetime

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
)
SCHEMA_VERSION = len(_STEPS)


def migrate(db: sqlite3.Connection, version: int) -> None:
    """All the steps or none."""
    if version < SCHEMA_VERSION:
        steps = "".join(_STEPS[version:])
        db.executescript(f"BEGIN; {steps} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;")


def field(name: str) -> str:
    """SQL for a field of an event. It is NULL if the event is damaged."""
    return f"CASE WHEN json_valid(body) THEN json_extract(body, '$.{name}') END"


def timestamp(moment: datetime | None = None) -> str:
    """The time of an event. These sort as text."""
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds")
