"""The asyncio shell that runs any state machine over a link."""

import asyncio
import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Self

import uvloop

from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.machine import Effects, Machine, Route
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.protocol.transport.link import Link

_SHORTEST_PULSE_S, _LONGEST_PULSE_S = 0.2, 2.0
_LONGEST_COVER_S = 60
_LONG_TURN_S, _BREATH_S = 0.2, 0.02
_BUSY_S = 0.002
"""More processor time than an idle process takes in one interval."""


class Driver:
    """The one task that touches a process's sockets, but for `pulsing`."""

    def __init__(
        self, on_event: OnEvent, security: Security = Security(), hub: Link | None = None
    ) -> None:
        self._on_event = on_event
        self._woken = asyncio.Event()
        self.link = Link(self.wake, security, hub)
        self._sockets = threading.Lock()
        self._due_s = math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    def wake(self) -> None:
        """Call after changing the machine from another task."""
        self._woken.set()

    async def run(self, machine: Machine, done: Callable[[], bool | None] = lambda: False) -> None:
        """Turn the machine until `done`, which is asked after every turn."""
        loop = asyncio.get_running_loop()
        while True:
            self._woken.clear()
            now_s = loop.time()
            with self._sockets:
                arrived = self.link.receive()
            self._due_s = time.monotonic()
            for route, data in arrived:
                machine.receive(route, data, now_s)
            self.carry_out(machine.advance(now_s))
            if done():
                return
            if loop.time() - now_s > _LONG_TURN_S:
                # An HTTP request takes many rounds of the loop, and must not wait a turn for each.
                await asyncio.sleep(_BREATH_S)
            deadline_s = machine.deadline_s
            self._due_s = time.monotonic() + max(deadline_s - loop.time(), 0)
            with self._sockets:
                pending = self.link.pending()
            if pending:
                await asyncio.sleep(0)
                continue
            timer = loop.call_at(deadline_s, self.wake)
            try:
                await self._woken.wait()
            finally:
                timer.cancel()

    def carry_out(self, effects: Effects) -> None:
        for event in effects.events:
            self._on_event(event)
        with self._sockets:
            for route, data in effects.sends:
                self.link.send(route, data)
            for address in effects.hang_ups:
                self.link.hang_up(address)

    @contextlib.contextmanager
    def pulsing(self, pulses: Callable[[], list[tuple[Route, bytes]]]) -> Iterator[None]:
        """While heavy algebra holds up the loop, a thread tells the peers that we are alive.

        It covers for a loop that computes, and for a minute at most: one that hangs is missed.
        """
        loop, stopped = asyncio.get_running_loop(), threading.Event()

        def pause_s() -> float:
            """Pulses that come sooner than they need to would add to an overload."""
            return min(max(self.link.patience_s() / 3, _SHORTEST_PULSE_S), _LONGEST_PULSE_S)

        def cover() -> None:
            worked_s = time.process_time()
            while not stopped.wait(pause_s()):
                before_s, worked_s = worked_s, time.process_time()
                late_s = time.monotonic() - self._due_s
                if _SHORTEST_PULSE_S < late_s < _LONGEST_COVER_S and worked_s - before_s > _BUSY_S:
                    with self._sockets:
                        for route, data in pulses():
                            self.link.send(route, data)
                    loop.call_soon_threadsafe(self.wake)  # a send can swallow ZeroMQ's signal

        thread = threading.Thread(target=cover, name="pulses", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()


async def first_to_finish(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run jobs until one returns or raises, then cancel the rest."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in finished:
        task.result()


def run_until_signal(job: Coroutine[Any, Any, None]) -> int | None:
    """Run on uvloop. A signal to stop cancels the job, so that it cleans up; it is returned."""
    caught: asyncio.Queue[int] = asyncio.Queue()

    async def signalled() -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, caught.put_nowait, number)
        caught.put_nowait(await caught.get())

    uvloop.run(first_to_finish(signalled(), job))
    return None if caught.empty() else caught.get_nowait()
