"""What a restarted coordinator takes from its store."""

import json
import zlib

import msgspec

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.incidents.records import Records
from eigenwatch.coordinator.machine import PROFILE, Fleet, Resumption, groups_of
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.encoding import decode_model
from eigenwatch.coordinator.store.schema import timestamp, version_2_digest
from eigenwatch.protocol.events import HeavyEvent, MemberChanged, from_json
from eigenwatch.protocol.monitor.convergecast import EpochModel
from eigenwatch.protocol.monitor.root_monitor import Answer
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import Profile
from eigenwatch.protocol.wire.forms import from_stored, pack, to_stored
from eigenwatch.protocol.wire.records import ProtocolError

SUCCESSORS, COLUMNS = "successors", "columns"


def resumption_of(store: Store, fleet: Fleet) -> Resumption:
    """A watch whose settings have changed starts afresh."""
    records = dict(store.execute("SELECT name, CAST(body AS BLOB) FROM records"))
    profiles, members = Records(records, store.warnings.append), {}
    for name, missing, service in store.execute("SELECT name, missing, service FROM members"):
        presence = Presence.MISSING if missing else Presence.EXPECTED
        members[name] = Member(presence, profiles.get(PROFILE + name, Profile, Profile()), service)
    columns, before = fleet.columns, store.note(COLUMNS)
    if before and columns and set(columns).isdisjoint(before):  # they were another fleet's
        store.commit([MemberChanged(name, "removed", time=timestamp()) for name in members])
        members = {}
    watches = fleet.for_groups(groups_of(members)).settings.watches
    successors = {to_stored(w): found for w in watches if (found := _successor(store, w))}
    running = [successors.get(to_stored(watch), watch) for watch in watches]
    answers = {watch.name: answer for watch in running if (answer := _answer(store, watch))}
    lost, store.lost = store.lost, None
    return Resumption(members, answers, successors, records, store.high_water.last_number, lost)


def _answer(store: Store, watch: Watch) -> Answer | None:
    query = (
        "SELECT watch, model, weight, CAST(announcement AS BLOB), event FROM answers WHERE name=?"
    )
    for stored, model, weight, said, number in store.execute(query, watch.name):
        if not _asks_the_same(stored, watch):
            break
        try:
            if not number:
                announced = (fields := json.loads(said)) and from_json(fields)
                return Answer(from_stored(EpochModel, model), weight, announced)
            (heavy,) = store.typed(HeavyEvent, store.select("id = ?", [number]))
            return Answer(decode_model(model, heavy), weight, heavy.replace(id=None, time=None))
        except (ValueError, ProtocolError, zlib.error):
            store.warn(f"the model of {watch.name} is damaged, so a new one will be seeded")
    return None


def _successor(store: Store, watch: Watch) -> Watch | None:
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
