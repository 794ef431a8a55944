"""What a restarted coordinator takes from its store."""

import json
import zlib
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

import msgspec

from eigenwatch.coordinator.incidents.lifecycle import DISMISSALS_KEPT
from eigenwatch.coordinator.machine import Resumption
from eigenwatch.coordinator.store.encoding import decode_model
from eigenwatch.coordinator.store.schema import field, version_2_digest
from eigenwatch.protocol.events import Event, from_json
from eigenwatch.protocol.events.answers import HeavyEvent
from eigenwatch.protocol.events.incidents import Incident
from eigenwatch.protocol.monitor.convergecast import EpochModel
from eigenwatch.protocol.monitor.root_monitor import Answer
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.forms import from_stored, to_stored
from eigenwatch.protocol.wire.records import ProtocolError

if TYPE_CHECKING:
    from eigenwatch.coordinator.store.database import Store

SUCCESSORS = "successors"


def read_resumption(store: "Store", watches: Sequence[Watch]) -> Resumption:
    """A watch whose settings have changed starts afresh."""
    successors = {to_stored(w): found for w in watches if (found := _successor(store, w))}
    running = [successors.get(to_stored(watch), watch) for watch in watches]
    answers = {watch.name: answer for watch in running if (answer := _answer(store, watch))}
    members = dict(store.execute("SELECT name, missing FROM members"))
    missing = tuple(name for name, is_missing in members.items() if is_missing)
    history = (
        *_models(store, answers),
        *(answer.announcement for answer in answers.values() if answer.announcement),
        *_latest_of_each(store, "baseline", "watch"),
        *_drifts(store),
        *_latest_of_each(store, "mute", "node", "column"),
        *_incidents(store),
    )
    return Resumption(tuple(members), missing, answers, history, successors)


def _models(store: "Store", watches: Container[str]) -> list[HeavyEvent]:
    """The latest page of them, which a quiet watch's present model may be older than."""
    latest = store.events(kinds=["model"], latest=True)
    return [model for model in latest if isinstance(model, HeavyEvent) and model.watch in watches]


def _drifts(store: "Store") -> list[Event]:
    kinds = "drifted", "worsened"
    latest = (e for kind in kinds for e in _latest_of_each(store, kind, "watch", "feature"))
    return sorted(latest, key=lambda event: event.id or 0)


def _incidents(store: "Store") -> list[Incident]:
    """Those whose cause may last, the latest dismissals, and the one with the highest number."""
    known = [e for e in _latest_of_each(store, "incident", "incident") if isinstance(e, Incident)]
    dismissed = [event.incident for event in known if event.dismissed][-DISMISSALS_KEPT:]
    wanted = {*dismissed, *(event.incident for event in known[-1:])}
    return [e for e in known if e.change != "closed" or e.ongoing or e.incident in wanted]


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


def _latest_of_each(store: "Store", kind: str, *names: str) -> list[Event]:
    """The last event of a kind for each value of some of its fields, in their order."""
    fields = ", ".join(map(field, names))
    last = f"SELECT max(id) FROM events WHERE kind = ? GROUP BY {fields}"
    return store.typed(list(store.select(f"id IN ({last}) ORDER BY {fields}", [kind])))


def _successor(store: "Store", watch: Watch) -> Watch | None:
    for configured, successor in (store.note(SUCCESSORS) or {}).items():
        stored = bytes.fromhex(configured)
        if _asks_the_same(stored, watch) or stored == version_2_digest(watch):
            try:
                return from_stored(Watch, bytes.fromhex(successor))  # type: ignore[type-abstract]
            except ProtocolError:
                store.warn(f"the reference of {watch.name} is damaged, so a new one will be taken")
    return None


def _asks_the_same(stored: bytes, watch: Watch) -> bool:
    """Its strategy may differ, since that decides only who speaks, and not what a model means."""
    try:
        forms = to_stored(from_stored(type(watch), stored)), to_stored(watch)
    except ProtocolError:
        return False  # it is of another kind, or names something that is no longer configured
    before, now = (msgspec.msgpack.decode(form) | {"strategy": None} for form in forms)
    return bool(before == now)
