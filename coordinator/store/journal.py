"""A live coordinator with its store: all is stored before it is announced or sent.

The exception is a lock that another program holds, which must not keep anybody from being told.
"""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.resumption import COLUMNS, SUCCESSORS
from eigenwatch.coordinator.store.schema import timestamp
from eigenwatch.protocol.events import Log
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.wire.forms import to_stored

T = TypeVar("T")
_RETRY_S = 0.5
_LOCKED = "another program has locked the store; events are kept in memory until it lets go"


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
