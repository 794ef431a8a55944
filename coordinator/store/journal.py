"""A live coordinator with its store, which it resumes from and writes to before it acts.

All is stored before it is announced or sent. The exception is a lock that another program holds,
which must not keep anybody from being told.
"""

import asyncio
import contextlib
import json
import math
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.incidents.rows import Records
from eigenwatch.coordinator.machine import PROFILE, CoordinatorMachine, Fleet, Resumption, groups_of
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.encoding import decode_model
from eigenwatch.coordinator.store.schema import timestamp, version_2_digest
from eigenwatch.protocol.events import HeavyEvent, Log, MemberChanged, from_json
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.monitor.convergecast import EpochModel
from eigenwatch.protocol.monitor.root_monitor import Answer
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import Profile
from eigenwatch.protocol.wire.forms import from_stored, pack, to_stored
from eigenwatch.protocol.wire.records import ProtocolError

T = TypeVar("T")
_RETRY_S = 0.5
_LOCKED = "another program has locked the store; events are kept in memory until it lets go"

SUCCESSORS, COLUMNS = "successors", "columns"


class Journal:
    """To the driver, this is the machine."""

    def __init__(
        self, machine: CoordinatorMachine, store: Store, clock: Callable[[], str] = timestamp
    ) -> None:
        self.machine, self.store, self._clock = machine, store, clock
        self.wake: Callable[[], None] = lambda: None
        """Asks for a turn, after another task has changed the machine."""
        self.counts: Counter[tuple[str, str | None, str | None]] = Counter()
        """The events stored since this process started, by their kind, watch and change."""
        self._stored = {name: monitor.answer for name, monitor in machine.monitors.items()}
        self._fleet: Fleet | None = None
        """As last stored."""
        self._locked_at_s = self._retry_s = math.inf
        self._grown = asyncio.Event()
        self.confirmed: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
        """Returns once all that is stored may be told. A pair waits for its standby."""

    @property
    def deadline_s(self) -> float:
        return min(self.machine.deadline_s, self._retry_s)

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self.machine.receive(route, data, now_s)

    def advance(self, now_s: float) -> Effects:
        machine, was_locked = self.machine, self.store.locked
        self._locked_at_s = min(self._locked_at_s, now_s) if was_locked else math.inf
        lasts = now_s - self._locked_at_s > machine.fleet.settings.timeout_s
        machine.triage.fleet.say("store", _LOCKED if lasts else None)
        effects = machine.advance(now_s)
        effects.events[:0], self.store.warnings = self.store.warnings, []
        answers = {name: monitor.answer for name, monitor in machine.monitors.items()}
        replaced = [
            (machine.monitors[name].watch, answer)
            for name, answer in answers.items()
            if answer and answer is not self._stored.get(name)
        ]
        notes: dict[str, object] = {}
        if machine.fleet is not self._fleet:
            self._fleet = machine.fleet
            notes[SUCCESSORS] = {k.hex(): to_stored(w).hex() for k, w in machine.successors.items()}
            notes[COLUMNS] = machine.fleet.columns
        records, self._stored = machine.triage.records.take_changes(), answers
        if effects.events or replaced or notes or records or was_locked:
            time, passing = self._clock(), [e for e in effects.events if isinstance(e, Log)]
            kept = [
                e.replace(time=e.time or time) for e in effects.events if not isinstance(e, Log)
            ]
            effects.events = [*self.store.commit(kept, replaced, notes, records), *passing]
            for e in kept:
                self.counts[e.kind(), getattr(e, "watch", None), getattr(e, "change", None)] += 1
        self._retry_s = now_s + _RETRY_S if self.store.locked or was_locked else math.inf
        if effects.events or was_locked:
            self._grown.set()
            self._grown = asyncio.Event()
        return effects

    def stop(self) -> Effects:
        return self.machine.stop()

    async def next_of(self, read: Callable[[], list[T]], wait_s: float) -> list[T]:
        """Events from the store. If there are none yet, wait this long for one."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while not (page := read()):
                    await self._grown.wait()
                return page
        return []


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
