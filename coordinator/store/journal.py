"""A live coordinator with its store: nothing is announced or sent before it is stored."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.coordinator.store.database import PAGE_EVENTS, Store
from eigenwatch.coordinator.store.encoding import StoredEvent
from eigenwatch.coordinator.store.resumption import SUCCESSORS
from eigenwatch.coordinator.store.schema import timestamp
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.events.processes import Log
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.forms import to_stored


class Journal:
    """To the driver, this is the machine."""

    def __init__(
        self, machine: CoordinatorMachine, store: Store, clock: Callable[[], str] = timestamp
    ) -> None:
        self._clock = clock
        self.machine = machine
        self.store = store
        self.counts: Counter[tuple[str, str | None, str | None]] = Counter()
        """The events stored since this process started, by their kind, watch and change."""
        self._stored = {name: monitor.answer for name, monitor in machine.monitors.items()}
        self._successors: Mapping[bytes, Watch] = {}
        """As last stored. Resumed ones are stored again, under their watches' present forms."""
        self._grown = asyncio.Event()

    @property
    def deadline_s(self) -> float:
        return self.machine.deadline_s

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self.machine.receive(route, data, now_s)

    def advance(self, now_s: float) -> Effects:
        effects = self.machine.advance(now_s)
        effects.events[:0], self.store.warnings = self.store.warnings, []
        replaced = [
            (monitor.watch, monitor.answer)
            for name, monitor in self.machine.monitors.items()
            if monitor.answer and monitor.answer is not self._stored.get(name)
        ]
        notes = {}
        if self.machine.successors is not self._successors:
            self._successors = self.machine.successors
            notes[SUCCESSORS] = {k.hex(): to_stored(w).hex() for k, w in self._successors.items()}
        if effects.events or replaced or notes:
            time = self._clock()
            passing = [event for event in effects.events if isinstance(event, Log)]
            kept = [e.replace(time=time) for e in effects.events if not isinstance(e, Log)]
            effects.events = [*self.store.commit(kept, replaced, notes), *passing]
            self.counts.update(
                (e.kind(), getattr(e, "watch", None), getattr(e, "change", None)) for e in kept
            )
            self._stored = {name: m.answer for name, m in self.machine.monitors.items()}
            self._grown.set()
            self._grown = asyncio.Event()
        return effects

    async def next_events(
        self, after: int, kinds: Sequence[str], wait_s: float, limit: int = PAGE_EVENTS
    ) -> list[Event]:
        return self.store.typed(await self.next_stored(after, kinds, wait_s, limit))

    async def next_stored(
        self, after: int, kinds: Sequence[str], wait_s: float, limit: int, light: bool = False
    ) -> list[StoredEvent]:
        """A page of events after an id. If there are none yet, wait this long for one."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while not (page := self.store.stored(after, kinds, limit, light=light)):
                    await self._grown.wait()
                return page
        return []
