"""Delivers what the incident table has to tell to one receiver: in order, and at least once."""

import asyncio
import random
import secrets
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import aiohttp
import msgspec

from eigenwatch.coordinator.incidents.paging import alerts_of_closed
from eigenwatch.coordinator.notify import formats
from eigenwatch.coordinator.notify.webhooks import Receiver, open_client, post
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.protocol.events import Json, to_json
from eigenwatch.protocol.events.incidents import Incident
from eigenwatch.protocol.events.processes import Notice, Warned

_BAD_BODY_ATTEMPTS = 5
_SAVE_EVERY = 20
"""Messages of a backlog between saves, and so the most that a crash repeats."""


@dataclass(frozen=True, slots=True)
class Timing:
    timeout_s: float = 10.0
    first_retry_s: float = 1.0
    longest_retry_s: float = 60.0
    repeat_s: float = 30.0
    """Alertmanager resolves an alert that is not repeated, and forgets all when it restarts."""


class _Progress(msgspec.Struct):
    """How far one receiver has got."""

    after: int
    """The id of the last event that it need not be sent."""
    series: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    owed: list[Incident] = []
    """For a new webhook: what was firing when it was added."""
    firing: list[tuple[int, Json]] = []
    """For Alertmanager: the alerts that it was last sent, each with its incident's number."""


class Notifier:
    def __init__(
        self,
        receiver: Receiver,
        sender: formats.Sender,
        journal: Journal,
        wake: Callable[[], None],
        timing: Timing,
    ) -> None:
        self.receiver, self.sender = receiver, sender
        self.outcomes: Counter[str] = Counter()
        self.failing = False
        self._journal, self._wake, self._timing = journal, wake, timing
        self._table = journal.machine.triage.incidents
        self._note = f"webhook {receiver.fingerprint}"
        self._saved = journal.store.note(self._note)
        if self._saved:
            self._progress = msgspec.convert(self._saved, _Progress)
        else:  # it hears what is firing now, and not what ended before its time
            firing = [s.replace(time=s.since) for s in self._table.states() if s.since]
            owed = [state for state in firing if not (state.muted or receiver.alertmanager)]
            self._progress = _Progress(journal.store.newest, owed=owed)
        self._save()

    async def run(self) -> None:
        tell = self._tell_alertmanager if self.receiver.alertmanager else self._tell_plainly
        async with open_client(self.receiver, self._timing.timeout_s) as client:
            try:
                while True:
                    await tell(client)
                    await self._journal.wait_for_incidents(
                        self._progress.after, self._timing.repeat_s
                    )
            finally:
                self._save()

    async def _tell_plainly(self, client: aiohttp.ClientSession) -> None:
        progress, before = self._progress, self._progress.after
        for count, event in enumerate([*progress.owed, *self._journal.store.incidents(before)], 1):
            if event.is_news:
                # Ids alone could come twice, if the same backup were restored twice.
                stamp = zlib.crc32(f"{event.time}".encode())
                key = f"{progress.series}-{event.incident}-{event.id or 0}-{stamp:08x}"
                body = partial(formats.plain_body, event, self.sender)
                await self._deliver(client, body, {"Idempotency-Key": key})
            progress.after, progress.owed = event.id or progress.after, progress.owed[1:]
            if count % _SAVE_EVERY == 0:
                self._save()
        self._save()

    async def _tell_alertmanager(self, client: aiohttp.ClientSession) -> None:
        progress, closed = self._progress, dict[int, Incident]()
        after, firing = progress.after, progress.firing
        routing = self._journal.machine.triage.attendance.labels

        def body() -> list[Json]:
            """Every attempt carries the present state, however long the outage has lasted."""
            nonlocal after, firing
            while page := self._journal.store.incidents(after):
                closed.update({e.incident: e for e in page if e.change == "closed" and e.is_news})
                after = page[-1].id or after
            firing = [
                (a.state.incident, formats.alert(a, self.sender)) for a in self._table.alerts()
            ]
            now, told = datetime.now(UTC), {number for number, _ in progress.firing}
            passed = (
                a
                for n, last in closed.items()
                if n not in told
                for a in alerts_of_closed(last, routing)
            )
            alerts = (
                *(formats.ended(one, closed.get(number), now) for number, one in progress.firing),
                *formats.unseen((formats.alert(one, self.sender) for one in passed), now),
                *(one for _, one in firing),
            )
            return list({frozenset(one["labels"].items()): one for one in alerts}.values())

        # With nothing firing, the empty list still shows that Alertmanager can be reached.
        await self._deliver(client, body, {})
        progress.after, progress.firing = after, firing
        self._save()

    async def _deliver(
        self, client: aiohttp.ClientSession, body: Callable[[], Any], headers: dict[str, str]
    ) -> None:
        """Return once it has arrived, or the receiver has kept objecting to this very message."""
        pause_s, objections = self._timing.first_retry_s, 0
        while True:
            await self._journal.confirmed()
            failure = await post(client, self.receiver, body(), headers)
            if failure is None:
                self.outcomes["delivered"] += 1
                self._report(failing=False, text="is reachable again")
                return
            self.outcomes["failed"] += 1
            self._report(failing=True, text=f"failed ({failure.cause}); it will be retried")
            objections += failure.bad_body and not self.receiver.alertmanager
            if objections == _BAD_BODY_ATTEMPTS:
                self.outcomes["dropped"] += 1
                self._say(Warned, f"keeps refusing one message ({failure.cause}); skipped it")
                return
            await asyncio.sleep(max(pause_s * random.uniform(0.5, 1), failure.retry_after_s))
            pause_s = min(2 * pause_s, self._timing.longest_retry_s)

    def _report(self, failing: bool, text: str) -> None:
        if failing != self.failing:
            self.failing = failing
            self._say(Warned if failing else Notice, text)

    def _say(self, kind: type[Warned | Notice], text: str) -> None:
        name = self.receiver.name
        self._journal.machine.emit(kind(f"{name} {text}", receiver=name))
        self._wake()

    def _save(self) -> None:
        store, note = self._journal.store, to_json(self._progress)
        store.high_water.delivered[self._note] = self._progress.after
        if note != self._saved:
            self._saved = note
            store.commit(notes={self._note: note})
