"""The worker process: a machine, a link, and a thread that makes tiles."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable

from eigenwatch.maps.queue.messages import Lease, Return
from eigenwatch.maps.worker.machine import WorkerMachine
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.transport.address import coordinators_in
from eigenwatch.protocol.transport.driver import Driver
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.system.errors import EigenwatchError

Work = Callable[[Lease], Return]
_MAX_STUCK_THREADS = 8


async def run_worker(
    name: int,
    coordinator: str,
    new_work: Callable[[], Work],
    on_event: OnEvent,
    security: Security = Security(),
) -> None:
    """Serve until cancelled. Each thread calls `new_work`, as open rasters cannot be shared."""
    machine = WorkerMachine(name, coordinators_in(coordinator))
    with Driver(on_event, security) as driver:
        leases = _LeaseThread(machine, driver, new_work)
        try:
            await driver.run(machine, done=leases.hand_over)
        finally:
            driver.carry_out(machine.quit())


class _LeaseThread:
    """Keeps a thread at work on the machine's lease, so that a long tile misses no heartbeat."""

    def __init__(
        self, machine: WorkerMachine, driver: Driver, new_work: Callable[[], Work]
    ) -> None:
        self._machine = machine
        self._driver = driver
        self._new_work = new_work
        self._loop = asyncio.get_running_loop()
        self._in_hand: Lease | None = None
        self._threads: list[threading.Thread] = []
        self._inbox = self._start_thread()

    def hand_over(self) -> None:
        lease = self._machine.lease
        if lease is not self._in_hand:
            if self._in_hand is not None:
                # The machine gave up on it. A thread cannot be stopped, only left behind.
                self._inbox.put(None)
                self._inbox = self._start_thread()
            self._in_hand = lease
            if lease is not None:
                self._inbox.put(lease)

    def _start_thread(self) -> queue.SimpleQueue[Lease | None]:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) >= _MAX_STUCK_THREADS:
            raise EigenwatchError(f"{len(self._threads)} tiles are stuck; restart this worker")
        inbox: queue.SimpleQueue[Lease | None] = queue.SimpleQueue()
        self._threads.append(threading.Thread(target=self._serve, args=(inbox,), daemon=True))
        self._threads[-1].start()
        return inbox

    def _serve(self, inbox: queue.SimpleQueue[Lease | None]) -> None:
        work = self._new_work()
        while lease := inbox.get():
            outcome = work(lease)
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._finish, lease, outcome)

    def _finish(self, lease: Lease, outcome: Return) -> None:
        if lease is self._machine.lease:
            self._in_hand = None
            self._machine.finish(lease, outcome)
            self._driver.wake()
