"""The worker process: a machine, a link, and a thread that makes tiles."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable

from eigenwatch.maps.queue.clients import WorkerMachine
from eigenwatch.maps.queue.messages import Lease, Return
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.transport.address import coordinators_in
from eigenwatch.protocol.transport.driver import Driver
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.system.errors import EigenwatchError

Work = Callable[[Lease], Return]
_Inbox = queue.SimpleQueue[Lease | None]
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
    loop, threads = asyncio.get_running_loop(), list[threading.Thread]()
    inbox: _Inbox | None = None
    in_hand: Lease | None = None

    def work_on(leases: _Inbox) -> None:
        work = new_work()
        while lease := leases.get():
            outcome = work(lease)
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(finish, lease, outcome)

    def finish(lease: Lease, outcome: Return) -> None:
        nonlocal in_hand
        if lease is machine.lease:
            in_hand = None
            machine.finish(outcome)
            driver.wake()

    def hand_over() -> None:
        """A thread works on the machine's lease, so that a long tile misses no heartbeat."""
        nonlocal inbox, in_hand
        if inbox and in_hand and in_hand is not machine.lease:
            inbox.put(None)  # the machine gave up on it, and a thread can only be left behind
            inbox = in_hand = None
        if inbox is None:
            threads[:] = filter(threading.Thread.is_alive, threads)
            if len(threads) >= _MAX_STUCK_THREADS:
                raise EigenwatchError(f"{len(threads)} tiles are stuck; restart this worker")
            inbox = queue.SimpleQueue()
            threads.append(threading.Thread(target=work_on, args=(inbox,), daemon=True))
            threads[-1].start()
        if machine.lease is not in_hand:
            inbox.put(in_hand := machine.lease)

    with Driver(on_event, security) as driver:
        try:
            await driver.run(machine, done=hand_over)
        finally:
            driver.carry_out(machine.quit())
