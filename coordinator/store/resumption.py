"""What a restarted coordinator takes from its store."""

import json
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from eigenwatch.coordinator.incidents.records import Records
from eigenwatch.coordinator.machine import PROFILE, Resumption
from eigenwatch.coordinator.store.encoding import decode_model
from eigenwatch.coordinator.store.schema import timestamp, version_2_digest
from eigenwatch.protocol.events import from_json
from eigenwatch.protocol.events.answers import HeavyEvent
from eigenwatch.protocol.events.processes import MemberChanged
from eigenwatch.protocol.monitor.convergecast import EpochModel
from eigenwatch.protocol.monitor.root_monitor import Answer
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.profile import Profile
from eigenwatch.protocol.wire.forms import from_stored, pack, to_stored
from eigenwatch.protocol.wire.records import ProtocolError

if TYPE_CHECKING:
    from eigenwatch.coordinator.store.database import Store

SUCCESSORS, COLUMNS = "successors", "columns"


def read_resumption(store: "Store", watches: Sequence[Watch]) -> Resumption:
    """A watch whose settings have changed starts afresh."""
    successors = {to_stored(w): found for w in watches if (found := _successor(store, w))}
    running = [successors.get(to_stored(watch), watch) for watch in watches]
    answers = {watch.name: answer for watch in running if (answer := _answer(store, watch))}
    columns, before = {label for watch in watches for label in watch.labels}, store.note(COLUMNS)
    members = dict(store.execute("SELECT name, service FROM members"))
    if before and columns and columns.isdisjoint(before):  # they were another fleet's
        store.commit([MemberChanged(name, "removed", time=timestamp()) for name in members])
        members = {}
    missing = tuple(name for (name,) in store.execute("SELECT name FROM members WHERE missing"))
    records = dict(store.execute("SELECT name, CAST(body AS BLOB) FROM records"))
    (lost, store.lost), number = (store.lost, None), store.high_water.last_number
    return Resumption(
        members, missing, answers, successors, records, number, lost, stored_groups(store)
    )


def stored_groups(store: "Store") -> set[str]:
    query = "SELECT r.name, CAST(body AS BLOB) FROM members m, records r WHERE r.name=?||m.name"
    records = Records(dict(store.execute(query, PROFILE)), lambda event: None)
    return {profile.group for profile in records.all(PROFILE, Profile)}


def _answer(store: "Store", watch: Watch) -> Answer | None:
    query = """
        SELECT watch, model, weight, CAST(announcement AS BLOB), event FROM answers WHERE name = ?
    """
    for stored, model, weight, said, number in store.execute(query, watch.name):
        if not _asks_the_same(stored, watch):
            break
        try:
            if not number:
                announced = json.loads(said)
                announced = from_json(announced) if announced else None
                return Answer(from_stored(EpochModel, model), weight, announced)
            (announced,) = store.typed(list(store.select("id = ?", [number])))
            assert isinstance(announced, HeavyEvent)
            return Answer(
                decode_model(model, announced), weight, announced.replace(id=None, time=None)
            )
        except (ValueError, ProtocolError, zlib.error):
            store.warn(f"the model of {watch.name} is damaged, so a new one will be seeded")
    return None


def _successor(store: "Store", watch: Watch) -> Watch | None:
    for configured, successor in (store.note(SUCCESSORS) or {}).items():
        stored = bytes.fromhex(configured)
        same = _asks_the_same(stored, watch) or stored == version_2_digest(watch)
        try:
            found = from_stored(Watch, bytes.fromhex(successor))  # type: ignore[type-abstract]
        except ProtocolError:
            if same:
                store.warn(f"the reference of {watch.name} is damaged, so a new one will be taken")
            continue
        if same:
            return found
        if found.name == watch.name and (heir := watch.inherit(found)):
            return heir
    return None


def _asks_the_same(stored: bytes, watch: Watch) -> bool:
    """Its strategy may differ, since that decides only who speaks, and not what a model means."""
    now = msgspec.msgpack.decode(to_stored(watch))
    try:
        fields = msgspec.msgpack.decode(stored, type=dict) | {"strategy": now.get("strategy")}
        # Through the class, so that a field which has since been added takes its default.
        before = msgspec.msgpack.decode(to_stored(from_stored(type(watch), pack(fields))))
    except (ProtocolError, ValueError):
        return False  # it is of another kind, or names something that is no longer configured
    return bool(before == now)
