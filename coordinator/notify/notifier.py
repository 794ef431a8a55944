"""Delivers what the incident table has to tell to each receiver: in order, and at least once."""

import asyncio
import random
import secrets
import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import aiohttp
import msgspec

from eigenwatch.coordinator.incidents.paging import alerts_of_closed
from eigenwatch.coordinator.notify import formats
from eigenwatch.coordinator.notify.webhooks import Receiver, open_client, post
from eigenwatch.coordinator.store.high_water import DELIVERED
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.protocol.conditions import Condition
from eigenwatch.protocol.events import Json, Notice, Warned, to_json
from eigenwatch.protocol.incidents import Incident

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
    patience_s: float = 60.0
    """When one has failed for so long, the others are told."""


class _Progress(msgspec.Struct):
    """How far one receiver has got."""

    after: int
    """The id of the last event that it need not be sent."""
    series: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    owed: list[Incident] = []
    """For a new webhook: what was firing when it was added."""
    firing: list[tuple[int, Json]] = []
    """For Alertmanager: the alerts that it was last sent, each with its incident's number."""
    down: bool = False


class Dispatcher:
    """Runs a notifier for each receiver, as the list of receivers changes."""

    def __init__(self, journal: Journal, timing: Timing = Timing()) -> None:
        self.journal, self.timing, self.sender = journal, timing, formats.Sender("", None)
        self.notifiers: list[Notifier] = []
        """Changed in place."""
        self._changed, self._saved = asyncio.Event(), dict[str, object]()

    def configure(self, receivers: Sequence[Receiver], sender: formats.Sender) -> None:
        """A receiver that stays is not disturbed, even in the middle of a delivery."""
        store, known = self.journal.store, {n.receiver.fingerprint: n for n in self.notifiers}
        # Alerts bear it as a label, so it lasts although a container's host name keeps changing.
        if receivers and not store.note("instance"):
            store.commit(notes={"instance": sender.instance})
        self.sender = replace(sender, instance=store.note("instance") or sender.instance)
        self.notifiers[:] = [known.get(r.fingerprint) or Notifier(r, self) for r in receivers]
        for notifier, receiver in zip(self.notifiers, receivers, strict=True):
            notifier.receiver = receiver  # its name is its place
        self.save(*self.notifiers)
        self._changed.set()

    def save(self, *changed: "Notifier") -> None:
        """Store their progress. Those who listen to one that is down must not trust its silence."""
        store, cursors = self.journal.store, [n.progress.after for n in self.notifiers]
        store.high_water.delivered = delivered = min(cursors, default=None)
        notes = {DELIVERED: delivered} | {n.note: to_json(n.progress) for n in changed}
        if notes := {
            name: note for name, note in notes.items() if note != self._saved.get(name, ())
        }:
            self._saved |= notes
            store.commit(notes=notes)
        down = [n.receiver for n in self.notifiers if n.progress.down and self.notifiers[1:]]
        self.journal.machine.triage.fleet.own["receiver"] = [
            Condition("receiver", f"{r.name} keeps failing", episode=int(r.fingerprint[:7], 16))
            for r in down
        ]

    async def run(self) -> None:
        running: dict[Notifier, asyncio.Task[None]] = {}
        try:
            async with asyncio.TaskGroup() as tasks:
                while await self._changed.wait():
                    self._changed.clear()
                    for notifier in running.keys() - self.notifiers:
                        running.pop(notifier).cancel()
                    for notifier in set(self.notifiers) - running.keys():
                        running[notifier] = tasks.create_task(notifier.run())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None


class Notifier:
    def __init__(self, receiver: Receiver, dispatcher: Dispatcher) -> None:
        self.receiver, self._dispatcher, journal = receiver, dispatcher, dispatcher.journal
        self.outcomes: Counter[str] = Counter()
        self.failing, self._failed_at_s = False, 0.0
        self._journal, self._timing = journal, dispatcher.timing
        self._table = journal.machine.triage.incidents
        self.note = f"webhook {receiver.fingerprint}"
        if saved := journal.store.note(self.note):
            self.progress = msgspec.convert(saved, _Progress)
        else:  # it hears what is firing now, and not what ended before its time
            firing = [s.replace(time=s.since) for s in self._table.states() if s.since]
            owed = [state for state in firing if not (state.muted or receiver.alertmanager)]
            self.progress = _Progress(journal.store.newest, owed=owed)

    async def run(self) -> None:
        tell = self._tell_alertmanager if self.receiver.alertmanager else self._tell_plainly
        async with open_client(self.receiver, self._timing.timeout_s) as client:
            try:
                while True:
                    await tell(client)
                    news = partial(self._journal.store.incidents, self.progress.after)
                    await self._journal.next_of(news, self._timing.repeat_s)
            finally:
                self._dispatcher.save(self)

    async def _tell_plainly(self, client: aiohttp.ClientSession) -> None:
        progress, before = self.progress, self.progress.after
        for count, event in enumerate([*progress.owed, *self._journal.store.incidents(before)], 1):
            if event.is_news:
                # Ids alone could come twice, if the same backup were restored twice.
                stamp = zlib.crc32(f"{event.time}".encode())
                key = f"{progress.series}-{event.incident}-{event.id or 0}-{stamp:08x}"
                body = partial(formats.plain_body, event, self._dispatcher.sender)
                await self._deliver(client, body, {"Idempotency-Key": key})
            progress.after, progress.owed = event.id or progress.after, progress.owed[1:]
            if count % _SAVE_EVERY == 0:
                self._dispatcher.save(self)
        self._dispatcher.save(self)

    async def _tell_alertmanager(self, client: aiohttp.ClientSession) -> None:
        progress, closed = self.progress, dict[int, Incident]()
        after, firing = progress.after, progress.firing
        routing = self._journal.machine.triage.attendance.labels

        def body() -> list[Json]:
            """Every attempt carries the present state, however long the outage has lasted."""
            nonlocal after, firing
            while page := self._journal.store.incidents(after):
                closed.update({e.incident: e for e in page if e.change == "closed" and e.is_news})
                after = page[-1].id or after
            sender, told = self._dispatcher.sender, {number for number, _ in progress.firing}
            firing = [(a.state.incident, formats.alert(a, sender)) for a in self._table.alerts()]
            now, missed = datetime.now(UTC), (last for n, last in closed.items() if n not in told)
            passed = (alert for last in missed for alert in alerts_of_closed(last, routing))
            alerts = (
                *(formats.ended(one, closed.get(number), now) for number, one in progress.firing),
                *formats.unseen((formats.alert(one, sender) for one in passed), now),
                *(one for _, one in firing),
            )
            return list({frozenset(one["labels"].items()): one for one in alerts}.values())

        # With nothing firing, the empty list still shows that Alertmanager can be reached.
        await self._deliver(client, body, {})
        progress.after, progress.firing = after, firing
        self._dispatcher.save(self)

    async def _deliver(
        self, client: aiohttp.ClientSession, body: Callable[[], Any], headers: dict[str, str]
    ) -> None:
        """Return once it has arrived, or the receiver has kept objecting to this very message."""
        pause_s, objections = self._timing.first_retry_s, 0
        while True:
            await self._journal.confirmed()
            failure = await post(client, self.receiver, body(), headers)
            self.outcomes["failed" if failure else "delivered"] += 1
            if bool(failure) != self.failing:
                self.failing, self._failed_at_s = bool(failure), time.monotonic()
                text = failure and f"failed ({failure.cause}); it will be retried"
                self._say(Warned if failure else Notice, text or "is reachable again")
            if failure is None:
                return self._mark(down=False)
            objections += failure.bad_body and not self.receiver.alertmanager
            if objections == _BAD_BODY_ATTEMPTS:
                self.outcomes["dropped"] += 1
                self._say(Warned, f"keeps refusing one message ({failure.cause}); skipped it")
                return self._mark(down=True)
            if time.monotonic() - self._failed_at_s >= self._timing.patience_s:
                self._mark(down=True)
            await asyncio.sleep(max(pause_s * random.uniform(0.5, 1), failure.retry_after_s))
            pause_s = min(2 * pause_s, self._timing.longest_retry_s)

    def _mark(self, down: bool) -> None:
        if down != self.progress.down:
            self.progress.down = down
            self._dispatcher.save(self)
            self._journal.wake()

    def _say(self, kind: type[Warned | Notice], text: str) -> None:
        name = self.receiver.name
        self._journal.machine.emit(kind(f"{name} {text}", receiver=name))
        self._journal.wake()
