"""Runs a notifier for each receiver, as the list of receivers changes."""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence

from eigenwatch.coordinator.notify.formats import Sender
from eigenwatch.coordinator.notify.notifier import Notifier
from eigenwatch.coordinator.notify.webhooks import Receiver
from eigenwatch.coordinator.store.journal import Journal


class Dispatcher:
    def __init__(self, journal: Journal, wake: Callable[[], None]) -> None:
        self.notifiers: list[Notifier] = []
        """Changed in place."""
        self._journal = journal
        self._wake = wake
        self._wanted: asyncio.Queue[tuple[Sequence[Receiver], Sender] | BaseException]
        self._wanted = asyncio.Queue()
        self._running: dict[str, tuple[Notifier, asyncio.Task[None]]] = {}

    def configure(self, receivers: Sequence[Receiver], sender: Sender) -> None:
        """A receiver that stays is not disturbed, even in the middle of a delivery."""
        self._wanted.put_nowait((receivers, sender))

    async def run(self) -> None:
        try:
            while not isinstance(wanted := await self._wanted.get(), BaseException):
                receivers, sender = wanted
                await self._stop(self._running.keys() - {r.fingerprint for r in receivers})
                self.notifiers[:] = [self._start(receiver, sender) for receiver in receivers]
            raise wanted
        finally:
            await self._stop(set(self._running))

    def _start(self, receiver: Receiver, sender: Sender) -> Notifier:
        if receiver.fingerprint not in self._running:
            notifier = Notifier(receiver, self._journal, self._wake)
            task = asyncio.create_task(notifier.run(sender))
            task.add_done_callback(self._pass_on_failure)
            self._running[receiver.fingerprint] = notifier, task
        notifier, _ = self._running[receiver.fingerprint]
        notifier.receiver = receiver  # its name is its place in the list
        notifier.sender = dataclasses.replace(notifier.sender, dashboard=sender.dashboard)
        return notifier

    async def _stop(self, fingerprints: set[str]) -> None:
        tasks = [self._running.pop(fingerprint)[1] for fingerprint in fingerprints]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _pass_on_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._wanted.put_nowait(error)
