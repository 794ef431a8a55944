"""The product's tile queue and worker processes, with tiles that only take time.

Run by itself, this file is one such worker: `maps_queue.py ADDRESS SECONDS`.
"""

import asyncio
import contextlib
import os
import sys
import time

import numpy as np

from eigenwatch.maps.queue.clients import OwnerMachine
from eigenwatch.maps.queue.messages import Result, Return, Scene, TileRecipe
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.queue.queue import QueueHost
from eigenwatch.maps.worker.daemon import run_worker
from eigenwatch.protocol.transport.driver import Driver, first_to_finish, run_until_signal
from eigenwatch.system.processes import tether

TILE = 256


@contextlib.asynccontextmanager
async def queue_with_workers(count, tile_s):
    """Gives the queue's address, once every worker is pulling."""
    with Driver(lambda event: None) as driver:
        address = driver.link.listen("tcp://127.0.0.1:0")
        serving = asyncio.create_task(driver.run(QueueHost()))
        command = sys.executable, __file__, address, str(tile_s)
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        workers = [await asyncio.create_subprocess_exec(*command, **pipes) for _ in range(count)]
        try:
            for worker in workers:
                await worker.stdout.readline()
            yield address
        finally:
            for worker in workers:
                worker.stdin.close()
            await asyncio.gather(*(worker.wait() for worker in workers))
            serving.cancel()


class Job:
    """A scene of `side` by `side` tiles."""

    def __init__(self, address, side, order=Order.VIEW):
        self.done = set()
        self._side = side
        self._owner = OwnerMachine(time.monotonic_ns(), [address], order)
        self._driver = Driver(lambda event: self.done.update(r.tile for r in event.results))

    def look_at(self, view):
        self._owner.look_at(view)

    def submit(self):
        scene = Scene("", self._side * TILE, self._side * TILE, (), "")
        self._owner.submit(TileRecipe(scene, TILE, 1, None), np.ones(self._side**2, np.uint8))

    async def until(self, condition):
        await self._driver.run(self._owner, condition)

    def close(self):
        self._owner.withdraw()
        self._driver.carry_out(self._owner.advance(0))
        self._driver.link.close()


def _work(lease):
    results = []
    for tile in lease.tiles:
        start_s = time.perf_counter()
        if _TILE_S:
            time.sleep(_TILE_S)
        results.append(Result(tile, time.perf_counter() - start_s, b""))
    return Return(lease.job, lease.edition, tuple(results))


if __name__ == "__main__":
    _TILE_S = float(sys.argv[2])
    pulling = run_worker(os.getpid(), sys.argv[1], lambda: _work, lambda e: print(e, flush=True))
    run_until_signal(first_to_finish(pulling, tether()))
