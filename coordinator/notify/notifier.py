"""Delivers concerns from the event store to one receiver: in order, and at least once."""

import asyncio
import dataclasses
import random
import secrets
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import aiohttp

from eigenwatch.coordinator.notify.concerns import (
    KINDS,
    MISSING,
    STALLED,
    THRESHOLD,
    Concern,
    Concerns,
)
from eigenwatch.coordinator.notify.formats import Sender, alertmanager_body, plain_body
from eigenwatch.coordinator.notify.webhooks import Receiver, open_client, post
from eigenwatch.coordinator.store.high_water import UNRESOLVED
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.store.schema import timestamp
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.events.incidents import Incident
from eigenwatch.protocol.events.processes import Notice, Warned

_BAD_BODY_ATTEMPTS = 5
_REVIEW_S = 1.0
_IS_MISSING = "SELECT 1 FROM members WHERE name = ? AND missing"
_SAVE_EVERY = 20
"""Messages of a backlog between saves, and so the most that a crash repeats."""


@dataclass(frozen=True, slots=True)
class Timing:
    timeout_s: float = 10.0
    first_retry_s: float = 1.0
    longest_retry_s: float = 60.0
    repeat_s: float = 30.0
    """Alertmanager resolves an alert that is not repeated, and forgets all when it restarts."""


class Notifier:
    """Its cursor, the open concerns and the unsent news are saved together, as one note."""

    def __init__(
        self,
        receiver: Receiver,
        journal: Journal,
        wake: Callable[[], None],
        timing: Timing = Timing(),
    ) -> None:
        self.receiver = receiver
        self.outcomes: Counter[str] = Counter()
        self.failing = False
        self._journal = journal
        self._wake = wake
        self._timing = timing
        self._note = f"webhook {receiver.fingerprint}"
        saved = journal.store.note(self._note) or {}
        self._is_new = not saved
        self.sender = Sender("", None)
        self._series: str = saved.get("series", secrets.token_hex(8))
        self._after: int = saved.get("after", 0)
        # The first release's notes lack this, and the events that are stored by now are its own.
        newest = [event["id"] for event in journal.store.page(0, KINDS, 1, latest=True) if saved]
        old_until = saved.get("first release until", max(newest, default=0))
        self._concerns = Concerns(list(map(Concern.from_note, saved.get("open", []))), old_until)
        self._news = list(map(Concern.from_note, saved.get("news", [])))

    async def run(self, sender: Sender) -> None:
        self.sender = Sender(_first_instance(self._journal) or sender.instance, sender.dashboard)
        if self._is_new:
            self._skip_history()
        self._end_unresolved()
        async with open_client(self.receiver, self._timing.timeout_s) as client:
            try:
                while True:
                    if self.receiver.alertmanager:
                        await self._tell_alertmanager(client)
                    else:
                        await self._tell_plainly(client)
                    await self._gather()
            finally:
                self._save()

    def _skip_history(self) -> None:
        """A new receiver hears what is open now, and not what ended before its time."""
        self._catch_up()
        self._end_outlived()
        self._news = list(self._concerns.open.values())
        self._save()

    def _end_unresolved(self) -> None:
        """End what the receiver was told in a stretch of history that the store has lost."""
        store, name = self._journal.store, f"{UNRESOLVED} {self._note}"
        if told := store.note(name):
            self._catch_up()
            known = {(c.key, c.since) for c in (*self._concerns.open.values(), *self._news)}
            for concern in map(Concern.from_note, told):
                if (concern.key, concern.since) not in known:
                    text = "the coordinator's store has lost this; if it holds, it will come again"
                    ending = concern.event.replace(time=timestamp())
                    if isinstance(ending, Incident):
                        ending = ending.replace(change="closed")
                    lost = dataclasses.replace(concern, event=ending, text=text, firing=False)
                    self._news.insert(0, lost)
            self._save()
            store.commit(notes={name: None})

    def _catch_up(self) -> None:
        while page := self._journal.store.events(self._after, KINDS):
            self._take(page)

    def _key_of(self, concern: Concern) -> str:
        """Ids alone could come twice, if the same backup were restored twice."""
        times = concern.since + (concern.event.time or "") * concern.firing
        return f"{self._series}-{concern.serial}-{zlib.crc32(times.encode()):08x}"

    async def _gather(self) -> None:
        """Wait for news, or until it is time to repeat."""
        clock_s = asyncio.get_running_loop().time
        until_s = clock_s() + self._timing.repeat_s
        while not self._news and (left_s := until_s - clock_s()) > 0:
            self._take(await self._journal.next_events(self._after, KINDS, min(left_s, _REVIEW_S)))
            if not self._journal.store.page(self._after, KINDS, limit=1):
                self._end_outlived()

    def _take(self, page: list[Event]) -> None:
        for event in page:
            self._news += self._concerns.take(event)
            self._after = event.id or self._after

    def _end_outlived(self) -> None:
        for key, concern in list(self._concerns.open.items()):
            if text := _outlived(concern, self._journal):
                self._news += self._concerns.end(key, Notice(text, time=timestamp()), text)

    async def _tell_plainly(self, client: aiohttp.ClientSession) -> None:
        sent = 0
        while self._news:
            headers = {"Idempotency-Key": self._key_of(self._news[0])}
            await self._deliver(client, lambda: plain_body(self._news[0], self.sender), headers)
            del self._news[0]
            sent += 1
            if sent % _SAVE_EVERY == 0 or not self._news:
                self._save()

    async def _tell_alertmanager(self, client: aiohttp.ClientSession) -> None:
        def body() -> list[dict[str, Any]]:
            # Every attempt carries the present state, however long the outage has lasted.
            self._catch_up()
            still_open = self._concerns.open.values()
            return alertmanager_body(self._news, still_open, self.sender, datetime.now(UTC))

        # With nothing firing, the empty list still shows that Alertmanager can be reached.
        await self._deliver(client, body, {})
        if self._news:
            self._news.clear()
            self._save()

    async def _deliver(
        self, client: aiohttp.ClientSession, body: Callable[[], Any], headers: dict[str, str]
    ) -> None:
        """Return once it has arrived, or the receiver has kept objecting to this very message."""
        pause_s, objections = self._timing.first_retry_s, 0
        while True:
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
            jittered_s = pause_s * random.uniform(0.5, 1)
            longest_s = self._timing.longest_retry_s
            await asyncio.sleep(min(max(jittered_s, failure.retry_after_s), longest_s))
            pause_s = min(2 * pause_s, longest_s)

    def _report(self, failing: bool, text: str) -> None:
        if failing != self.failing:
            self.failing = failing
            self._say(Warned if failing else Notice, text)

    def _say(self, kind: type[Warned | Notice], text: str) -> None:
        name = self.receiver.name
        self._journal.machine.emit(kind(f"{name} {text}", receiver=name))
        self._wake()

    def _save(self) -> None:
        note = {
            "instance": self.sender.instance,
            "series": self._series,
            "after": self._after,
            "first release until": self._concerns.first_release_until,
            "open": [concern.to_note() for concern in self._concerns.open.values()],
            "news": [concern.to_note() for concern in self._news],
        }
        self._journal.store.commit(notes={self._note: note})
        unsent_ends = [concern for concern in self._news if not concern.firing]
        firing = map(Concern.to_note, (*self._concerns.open.values(), *unsent_ends))
        self._journal.store.high_water.note_told(self._note, list(firing))


def _first_instance(journal: Journal) -> str | None:
    """One for all receivers, and for ever, although a container's host name keeps changing."""
    names = journal.store.execute("SELECT name FROM notes WHERE name LIKE 'webhook %' ORDER BY 1")
    notes = (journal.store.note(name) or {} for (name,) in names)
    return next(filter(None, (note.get("instance") for note in notes)), None)


def _outlived(concern: Concern, journal: Journal) -> str | None:
    """Why a concern is over although no event said so, as happens across a restart."""
    watch, node, machine = (
        concern.labels.get("watch"),
        concern.labels.get("node", ""),
        journal.machine,
    )
    if concern.labels["alertname"] == MISSING and not journal.store.execute(_IS_MISSING, node):
        return f"{node} is no longer missing"
    watches = [watch.name for watch in machine.fleet.settings.watches]
    if watch is None:
        return None
    if watch not in watches:
        return f"{watch} is no longer watched"
    if concern.labels["alertname"] == THRESHOLD and concern.incident is None:
        # The first release told of it, and the verdict has not become an incident.
        crossed = (s.watch for s in machine.triage.incidents.states() if s.cause == "threshold")
        if machine.monitors[watch].answer and watch not in crossed:
            return f"{watch} is no longer past its threshold"
    if concern.labels["alertname"] == STALLED:
        member = machine.membership.members.get(node)
        if member and watch in member.intakes and not member.intakes[watch].stalled:
            return f"{node}: complete rows again"
    return None
