"""What passes between the stores of a pair.

The active one's is copied row for row to the standby's. One that stands down hands over what it
alone knows: incidents, members and commands.
"""

import contextlib

import msgspec

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.incidents.merging import merge
from eigenwatch.coordinator.incidents.rows import Entry, Records, Row
from eigenwatch.coordinator.machine import PROFILE, CoordinatorMachine
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.high_water import DELIVERED
from eigenwatch.protocol.events import Event, MemberChanged, Notice, Warned
from eigenwatch.protocol.incidents import Evidence, Incident, Mute
from eigenwatch.protocol.tree import Profile
from eigenwatch.system.errors import InputError

_TABLES = "members", "stopped", "notes", "records", "answers"
"""Each has a `name` for its key."""
_PARCEL_BYTES = 4 << 20

_Cell = int | float | str | bytes | None

_Told = Incident | Evidence | Mute | MemberChanged | Notice | Warned
"""Its models and verdicts were of only some nodes, and the other coordinator's stand."""


class _Changes(msgspec.Struct):
    after: int
    """The standby's events beyond this id are not the active one's."""
    events: list[list[object]]
    rows: list[tuple[str, str, list[object] | None]] | None
    """Sent only with the last of the events, so that the two agree."""
    whole: bool


class Exporter:
    """One for each time that a standby begins to follow."""

    def __init__(self, store: Store, after: int) -> None:
        self.after, self.caught_up = after, False
        self._store, self._whole = store, True
        self._revision = -1
        store.execute("CREATE TEMP TABLE IF NOT EXISTS changed (of, name, PRIMARY KEY (of, name))")
        for table in _TABLES:
            for deed, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")):
                store.execute(f"""
                    CREATE TEMP TRIGGER IF NOT EXISTS {table}_{deed} AFTER {deed} ON {table}
                    BEGIN INSERT OR IGNORE INTO changed VALUES ('{table}', {row}.name); END
                """)

    def parcel(self) -> bytes | None:
        """What the standby lacks, if anything."""
        if self.caught_up and self._revision == self._store.revision:
            return None
        run, after, events, size = self._store.execute, self.after, list[list[object]](), 0
        query = """
            SELECT id, kind, CAST(body AS BLOB), checksum, matrix FROM events
            WHERE id > ? ORDER BY id LIMIT 8
        """
        while size < _PARCEL_BYTES and (page := run(query, self.after)):
            events += map(list, page)
            self.after = page[-1][0]
            size += sum(len(body) + len(matrix or b"") for _, _, body, _, matrix in page)
        self.caught_up, rows, whole = size < _PARCEL_BYTES, None, self._whole
        if self.caught_up:
            self._whole, rows = False, self._rows(whole)
        self._revision, changes = self._store.revision, _Changes(after, events, rows, whole)
        return msgspec.msgpack.encode(changes) if whole or events or rows else None

    def _rows(self, whole: bool) -> list[tuple[str, str, list[object] | None]]:
        run = self._store.execute
        if names := run("SELECT of, name FROM changed"):
            run("DELETE FROM changed")
        if whole:
            return [(t, row[0], list(row)) for t in _TABLES for row in run(f"SELECT * FROM {t}")]
        found = ((t, name, run(f"SELECT * FROM {t} WHERE name = ?", name)) for t, name in names)
        return [(table, name, list(rows[0]) if rows else None) for table, name, rows in found]


def take_changes(store: Store, parcel: bytes, notes: dict[str, object]) -> None:
    """All of them or none. Raises ValueError, with nothing done, if they make no sense."""
    changes = msgspec.msgpack.decode(parcel, type=_Changes)
    events, rows = changes.events, changes.rows or []
    widths = {t: len(store.execute(f"PRAGMA table_info({t})")) for t in ("events", *_TABLES)}
    every = [*(("events", event) for event in events), *((t, row) for t, _, row in rows)]
    for table, row in every:
        cells = [isinstance(cell, _Cell) for cell in row or ()]
        if table not in widths or (row is not None and cells != [True] * widths[table]):
            raise ValueError("rows that fit no table")
    if changes.after < store.newest:
        store.write("DELETE FROM events WHERE id > ?", changes.after)
        store.write("UPDATE sqlite_sequence SET seq = ?", changes.after)
    for event in events:
        store.write("INSERT INTO events VALUES (?, ?, CAST(? AS TEXT), ?, ?)", *event)
    for table in _TABLES if changes.whole and changes.rows is not None else ():
        store.write(f"DELETE FROM {table}")
    for table, name, row in rows:
        store.write(f"DELETE FROM {table} WHERE name = ?", name)
        if row:
            store.write(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
    store.commit(notes=notes)
    store.newest, store.lost = int(str(events[-1][0])) if events else changes.after, None
    told = store.select("kind = 'incident' AND id > ? ORDER BY id", [changes.after])
    store.high_water.follow(store.typed(Incident, told), store.newest)


class _Handover(msgspec.Struct):
    events: list[_Told]
    records: dict[str, bytes]
    delivered: int | None
    """The id up to which every receiver has had its events, if it has receivers."""


def hand_over(store: Store, after: int) -> bytes:
    kinds = tuple(kind.kind() for kind in _Told.__args__)
    since = store.typed(Event, store.select(f"id > ? AND kind IN {kinds} ORDER BY id", [after]))
    events = [event for event in since if isinstance(event, _Told)]
    named = " OR ".join(f"name LIKE '{name}%'" for name in ("incident ", "condition ", PROFILE))
    records = dict(store.execute(f"SELECT name, body FROM records WHERE {named}")) if events else {}
    return msgspec.msgpack.encode(_Handover(events, records, store.note(DELIVERED)))


def take_over(machine: CoordinatorMachine, store: Store, after: int, parcel: bytes) -> None:
    """The two stores agree up to the id `after`."""
    handover = msgspec.msgpack.decode(parcel, type=_Handover)
    membership, told = machine.membership, list[Incident]()
    records = Records(handover.records, machine.emit)
    changes = {e.node: e for e in handover.events if isinstance(e, MemberChanged)}
    for name, last in changes.items():
        member, change = membership.members.get(name), last.change
        if member is None and change not in ("left", "removed"):
            profile = records.get(PROFILE + name, Profile, Profile())
            membership.members[name] = Member(Presence.EXPECTED, profile, last.service)
            membership.keep_profile(name, profile)
            machine.emit(last.replace(change="joined"))
        elif member and member.presence is not Presence.PRESENT and change in ("left", "removed"):
            membership.forget(name, change)
    muted_at = {(m.node, m.column): m.time or "" for m in store.events(Mute, after, latest=True)}
    for event in handover.events:
        if isinstance(event, Mute):
            with contextlib.suppress(InputError):  # there are too many
                if (event.time or "") > muted_at.get((event.node, event.column), ""):
                    machine.triage.incidents.mutes.add(event.replace(id=None))
        elif isinstance(event, Incident):
            told.append(event)
            sent = handover.delivered is None or (event.id or 0) <= handover.delivered
            machine.emit(event.replace(quiet=event.quiet or sent))
        elif not isinstance(event, MemberChanged):
            machine.emit(event)
    merge(machine.triage, told, records.all("incident ", Row), records.all("condition ", Entry))
