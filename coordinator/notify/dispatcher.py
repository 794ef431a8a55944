"""Runs a notifier for each receiver, as the list of receivers changes."""

import asyncio
from collections.abc import Callable, Sequence

from eigenwatch.coordinator.notify.formats import Sender
from eigenwatch.coordinator.notify.notifier import Notifier, Timing
from eigenwatch.coordinator.notify.webhooks import Receiver
from eigenwatch.coordinator.store.journal import Journal


class Dispatcher:
    def __init__(
        self, journal: Journal, wake: Callable[[], None], timing: Timing = Timing()
    ) -> None:
        self.notifiers: list[Notifier] = []
        """Changed in place."""
        self._journal, self._wake, self._timing = journal, wake, timing
        self._changed = asyncio.Event()

    def configure(self, receivers: Sequence[Receiver], sender: Sender) -> None:
        """A receiver that stays is not disturbed, even in the middle of a delivery."""
        store, known = self._journal.store, {n.receiver.fingerprint: n for n in self.notifiers}
        # Alerts bear it as a label, so it lasts although a container's host name keeps changing.
        if receivers and not store.note("instance"):
            store.commit(notes={"instance": sender.instance})
        sender = Sender(store.note("instance") or sender.instance, sender.dashboard)
        self.notifiers.clear()
        store.high_water.delivered.clear()  # a receiver that is gone is waited for no longer
        for receiver in receivers:
            notifier = known.get(receiver.fingerprint)
            notifier = notifier or Notifier(
                receiver, sender, self._journal, self._wake, self._timing
            )
            notifier.receiver, notifier.sender = (
                receiver,
                sender,
            )  # its name is its place
            self.notifiers.append(notifier)
        self._changed.set()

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
