"""A job in the tile queue, seen from its owner's side. Headless or not, every map is one."""

import secrets
from collections.abc import Callable

import numpy as np

from eigenwatch.maps.events import TileFailed, TileMade
from eigenwatch.maps.job.pool import WorkerPool
from eigenwatch.maps.job.store import TileStore
from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.events import TilesDelivered
from eigenwatch.maps.queue.messages import JobStatus, Result, TileRecipe, View
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.queue.owner import OwnerMachine
from eigenwatch.maps.queue.pyramid import Bytes, Pyramid
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.transport.driver import Driver


class MapJob:
    def __init__(
        self,
        pool: WorkerPool,
        pyramid: Pyramid,
        order: Order,
        store: TileStore,
        weights: Bytes,
        on_result: Callable[[Result], None],
    ) -> None:
        self.pyramid = pyramid
        self.store = store
        self.weights = weights
        self.fingerprint = 0
        """Of the present recipe, or 0 with none."""
        self.done = np.zeros(len(weights), bool)
        self.failed: dict[int, str] = {}
        self._pool = pool
        self._on_result = on_result
        self._machine = OwnerMachine(secrets.randbits(62), pool.address, order)
        self._wake: Callable[[], None] = lambda: None

    @property
    def waiting(self) -> int:
        return self._machine.waiting

    @property
    def waiting_at_full_resolution(self) -> bool:
        return self._machine.waits_for_any(below=self.pyramid.starts[1])

    @property
    def job_status(self) -> JobStatus | None:
        return self._machine.job_status

    @property
    def silent_s(self) -> float:
        return self._machine.silent_ticks * tiles.TICK_S

    @property
    def refusal(self) -> str | None:
        """Why the job cannot go on as things stand."""
        job_status = self.job_status
        if self._machine.queue_is_full:
            return f"the coordinator already holds its limit of {tiles.MAX_JOBS} maps"
        if job_status and job_status.unfit and job_status.unfit >= job_status.workers:
            return f"no worker can make this map: {job_status.cause}"
        return None

    def start(self, recipe: TileRecipe, fingerprint: int) -> None:
        """Ask for every tile that the store does not hold from this same recipe."""
        self.fingerprint, self.failed = fingerprint, {}
        self.done[:] = False
        self.done[self.store.tiles_of(fingerprint)] = True
        self.done &= self.weights > 0  # an earlier run may have had other relevance
        self._machine.submit(recipe, np.where(self.done, np.uint8(0), self.weights))
        self._wake()

    def stop(self) -> None:
        self.fingerprint, self.failed = 0, {}
        self.done[:] = False
        self._machine.withdraw()
        self._wake()

    def look_at(self, view: View | None) -> None:
        self._machine.look_at(view)
        self._wake()

    def event_of(self, result: Result) -> Event:
        tile = self.pyramid.tile(result.tile)
        if result.failure is None:
            return TileMade(*tile, round(result.seconds, 6))
        return TileFailed(*tile, result.failure)

    async def run(self, done: Callable[[], bool | None] = lambda: False) -> None:
        with Driver(self._on_event, self._pool.security) as driver:
            self._wake = driver.wake
            try:
                await driver.run(self._machine, done)
            finally:
                self._machine.withdraw()
                driver.carry_out(self._machine.advance(0))

    def _on_event(self, event: Event) -> None:
        assert isinstance(event, TilesDelivered)
        results = event.results
        self.store.put(self.fingerprint, [result for result in results if result.failure is None])
        for result in results:
            if result.failure is None:
                self.done[result.tile] = True
            else:
                self.failed[result.tile] = result.failure
            self._on_result(result)
