"""Versions 1 and 2 kept incidents, mutes and pins only as events. This makes records of them."""

import json
import sqlite3
import time
from collections.abc import Iterator

import msgspec

from eigenwatch.coordinator.incidents.paging import give_alerts
from eigenwatch.coordinator.incidents.rows import Entry, Row, encode
from eigenwatch.coordinator.incidents.table import DISMISSALS_KEPT
from eigenwatch.coordinator.incidents.triage import FLEET
from eigenwatch.protocol.conditions import MOVES, ROWS, Condition, foremost
from eigenwatch.protocol.events import Json, NodeShare
from eigenwatch.protocol.incidents import Episode, Incident

_SPAN_S = 300.0
_WORDS = {
    "moved": "moved from its own history",
    "gaps": "has gaps",
    "frozen": "repeats one row",
    "silent": "has stopped receiving rows",
}


def make_records(db: sqlite3.Connection) -> None:
    members = {name for (name,) in db.execute("SELECT name FROM members")}
    first, last, since = dict[int, Incident](), dict[int, Incident](), dict[int, str | None]()
    for fields in _events(db, "incident"):
        event = msgspec.convert(fields, Incident)
        first.setdefault(event.incident, event)
        last[event.incident] = event.replace(id=None, time=None, note=None, quiet=False)
        if not event.muted:
            since.setdefault(event.incident, event.time)
    mutes = {(mute["node"], mute["column"]): mute for mute in _events(db, "mute")}
    records: Json = {f"baseline of {pin['watch']}": pin for pin in _events(db, "baseline")}
    records["mutes"] = [mute | {"id": None, "time": None} for mute in mutes.values()]
    records["dismissed"] = [state for state in last.values() if state.dismissed][-DISMISSALS_KEPT:]
    lasting = [state for state in last.values() if state.change != "closed" or state.ongoing]
    number, delivered = max(last, default=0), _rewind_receivers(db)
    for warning in _stalls(db, members):
        number += 1
        lasting.append(first.setdefault(number, _of_stall(number, warning)))
        if warning["id"] <= delivered:
            since[number] = warning.pop("time")
    for state in lasting:
        row = _row(state.replace(since=since.get(state.incident)), first[state.incident], members)
        records |= {row.name: row} | {entry.name: entry for entry in row.entries.values()}
    records["number"] = number
    db.executemany(
        "INSERT INTO records VALUES (?, ?)", ((n, encode(r)) for n, r in records.items())
    )


def _events(db: sqlite3.Connection, *kinds: str) -> Iterator[Json]:
    marks = ", ".join("?" * len(kinds))
    query = f"SELECT id, body FROM events WHERE kind IN ({marks}) AND json_valid(body) ORDER BY id"
    return (json.loads(body) | {"id": number} for number, body in db.execute(query, kinds))


def _rewind_receivers(db: sqlite3.Connection) -> float:
    """Each had a list of unsent news, and now only a cursor. Returns the earliest of those."""
    query = "SELECT name, body FROM notes WHERE name LIKE 'webhook %' AND json_valid(body)"
    earliest = float("inf")
    for name, body in db.execute(query).fetchall():
        old = json.loads(body)
        unsent = (news["event"]["id"] - 1 for news in old["news"] if news["event"].get("id"))
        after = min([old["after"], *unsent])
        db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps({"after": after})))
        if instance := old.get("instance"):
            db.execute(
                "INSERT OR IGNORE INTO notes VALUES ('instance', ?)", (json.dumps(instance),)
            )
        earliest = min(earliest, after)
    return earliest


def _stalls(db: sqlite3.Connection, members: set[str]) -> list[Json]:
    """They fired without being incidents."""
    told = (
        event for event in _events(db, "warning", "notice") if event.keys() & {"begins", "ends"}
    )
    latest = {(event["node"], event["watch"]): event for event in told}
    return [event for event in latest.values() if "begins" in event and event["node"] in members]


def _of_stall(number: int, warning: Json) -> Incident:
    about, nodes = (warning["watch"], "stalled"), [NodeShare(warning["node"], 1.0)]
    return Incident(number, "opened", *about, 0.0, warning["text"], 0, [], [], nodes)


def _row(state: Incident, first: Incident, members: set[str]) -> Row:
    """With the labels that it has fired under, so that it neither fires again nor lapses."""
    sources = list(_conditions(state))
    topic, told = sources[0][1].topic or sources[0][1].kind, bool(state.since or state.dismissed)
    row = Row(state, topic, 0.0, 0.0, int(bool(state.since)), 0.0, None, set(members))
    for source, condition in sources:
        entry = row.entries[condition.key] = Entry(state.incident, source, condition)
        entry.told, entry.muted = state.severity if told else None, not state.since
    for priority in (first.priority, state.priority):
        row.state = state.replace(priority=priority, closes_in=None, calm=False)
        give_alerts(row, lambda node, watch: {})
    for entry in row.entries.values():
        entry.acknowledged, entry.muted = state.acknowledged, state.muted
    row.recorded = len(row.entries), state.severity
    return row


def _conditions(state: Incident) -> Iterator[tuple[tuple[str, str], Condition]]:
    """Each with its source, which will say it again more exactly if it still holds."""
    cause, watch, kind = state.cause, state.watch, state.condition or "moved"
    whole = Condition(cause, state.text, watch, severity=state.severity, event=state.verdict)
    whole = whole.replace(columns=state.columns, correlations=state.correlations, nodes=state.nodes)
    columns = [c.name for c in state.columns] if cause == "drift" else foremost(state.columns)
    if cause in ("missing", "stalled") or kind == "silent":
        for name in [e.node for e in state.episodes] or [state.nodes[0].name]:
            own = whole.replace(node=name, nodes=[], text=_WORDS["silent"])
            if cause == "missing":
                shown = {"event": "member", "node": name, "change": "missing"}
                own = own.replace(text=state.text.removeprefix(f"{name} "), event=shown)
            yield FLEET, own if cause == "missing" else own.replace(kind="stalled", topic=ROWS)
        return
    if cause == "node" or state.episodes:
        kind = kind if kind in _WORDS else "moved"
        topic = {"moved": MOVES, "gaps": ROWS}.get(kind, kind)
        whole = Condition(kind, _WORDS[kind], watch, severity=state.severity, cause="node")
        whole = whole.replace(topic=topic, span=_SPAN_S, columns=state.columns)
        episodes = state.episodes or [Episode(state.nodes[0].name, 0)]
        wholes = [whole.replace(node=e.node, episode=max(e.number, 0)) for e in episodes]
        source = "hosts"
    elif cause == "fleet":
        until = time.time() + 3 * _SPAN_S
        wholes, source = [whole.replace(topic=MOVES, span=_SPAN_S, until=until)], "moves"
    else:
        wholes, source = [whole], cause
    for whole in wholes:
        for column in columns or [""]:
            shares = [c for c in state.columns if c.name == column or cause != "drift"]
            yield (watch, source), whole.replace(column=column, columns=shares)
