"""Moves a feed's rows into a node, with the waiting for them done on a thread."""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol


class Feed(Protocol):
    ended: bool

    @property
    def dry(self) -> bool: ...

    def wanted(self) -> bool:
        """Whether the node can take rows. It is asked after each turn of the machine."""

    def refill(self) -> None:
        """Wait for the source's next table. This is the only call that does I/O."""

    def pour(self) -> None:
        """Give the node rows that are in hand, or the end of its input."""


class Pump:
    """Reads one table ahead at most, so a fast source waits in its own pipe."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._wanted = asyncio.Event()
        self._refills: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()

    def note_demand(self) -> None:
        """Call after each turn of the machine."""
        if self._feed.wanted():
            self._wanted.set()

    async def run(self, on_poured: Callable[[], None]) -> None:
        # Not an executor: a thread that waits on standard input must not hold up the exit.
        threading.Thread(target=self._read, name="source", daemon=True).start()
        while not self._feed.ended:
            while not self._feed.wanted():
                self._wanted.clear()
                await self._wanted.wait()
            if self._feed.dry:
                self._refills.put(refilled := Future[None]())
                await asyncio.wrap_future(refilled)
            self._feed.pour()
            on_poured()
        await asyncio.Event().wait()  # the window stays in the fleet

    def _read(self) -> None:
        while not self._feed.ended and (done := self._refills.get()).set_running_or_notify_cancel():
            try:
                self._feed.refill()
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)
