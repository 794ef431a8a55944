"""Moves a feed's rows into a node, with the waiting for them done on a thread."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable

from eigenwatch.node.intake.feed import Feed


class Pump:
    """Reads one table ahead at most, so a fast source waits in its own pipe."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._loop = asyncio.get_running_loop()
        self._wanted = asyncio.Event()
        self._refills: queue.SimpleQueue[asyncio.Future[None]] = queue.SimpleQueue()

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
                refilled = self._loop.create_future()
                self._refills.put(refilled)
                await refilled
            self._feed.pour()
            on_poured()
        await asyncio.Event().wait()  # the window stays in the fleet

    def _read(self) -> None:
        while not self._feed.ended:
            refilled, failure = self._refills.get(), None
            try:
                self._feed.refill()
            except Exception as error:
                failure = error
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(_settle, refilled, failure)


def _settle(future: asyncio.Future[None], failure: Exception | None) -> None:
    if future.done():
        return
    if failure:
        future.set_exception(failure)
    else:
        future.set_result(None)
