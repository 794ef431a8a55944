"""One edition of one job: its waiting tiles, their setbacks, and results on their way home."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.messages import Delivery, Result, Submit, View
from eigenwatch.maps.queue.order import Order, TileOrder
from eigenwatch.protocol.machine import Route

MAX_FAILURES = 3
MAX_LOSSES = 8
"""A worker's death is seldom its tile's fault, so it takes more of them to give up."""
_MAX_UNRECEIVED = 64
_MAX_UNRECEIVED_BYTES = 16 << 20


@dataclass(slots=True)
class _Setbacks:
    failed_on: list[int] = field(default_factory=list)
    losses: int = 0


class Job:
    def __init__(self, route: Route, submit: Submit) -> None:
        self.route = route
        self.id, self.edition, self.recipe = submit.job, submit.edition, submit.recipe
        self.order = TileOrder(
            self.recipe.pyramid(), submit.unpacked_weights(), Order(submit.order)
        )
        self.unfit: dict[int, str] = {}
        """The workers that cannot do this job, and why."""
        self.silent_ticks = 0
        self.last_turn = 0
        self._view: View | None = None
        self._setbacks: dict[int, _Setbacks] = {}
        self._lease_tiles = 1
        self._unreceived: deque[tuple[Delivery, int]] = deque()
        self._unreceived_bytes = 0
        self._made = self._sent = self._made_by_last_tick = 0
        self.look_at(submit.view)

    def look_at(self, view: View | None) -> None:
        if view is not None and view != self._view:
            self.order.look_at(view.level, view.box)
        self._view = view

    @property
    def ready(self) -> bool:
        """An owner that falls behind holds its own job back, and fills nobody's memory."""
        keeps_up = len(self._unreceived) < _MAX_UNRECEIVED
        return (
            keeps_up and self._unreceived_bytes < _MAX_UNRECEIVED_BYTES and self.order.waiting > 0
        )

    @property
    def urgent(self) -> bool:
        return self._view is not None and self.order.next_is_in_view()

    def take(self, worker: int, workers: int) -> list[int]:
        """The tiles of one lease. A tile in view, or with a setback, travels alone."""
        taken: list[int] = []
        passed_over: list[int] = []
        size = 1 if self.urgent else self._lease_tiles
        while len(taken) < size and (tile := self.order.take()) is not None:
            setbacks = self._setbacks.get(tile)
            if setbacks is None:
                taken.append(tile)
                continue
            # The fault may be the worker's, so another one tries if there is one.
            others = workers - len(self.unfit) > len(set(setbacks.failed_on))
            if taken or (others and worker in setbacks.failed_on):
                passed_over.append(tile)
            else:
                taken.append(tile)
            if taken:
                break
        for tile in passed_over:
            self.order.put_back(tile)
        return taken

    def settle(self, worker: int, leased: tuple[int, ...], results: tuple[Result, ...]) -> None:
        by_tile = {result.tile: result for result in results}
        final = []
        for tile in leased:
            result = by_tile.get(tile)
            if result is not None and (
                result.failure is None or self._fails_for_good(tile, worker)
            ):
                self._setbacks.pop(tile, None)
                final.append(result)
            else:
                self.order.put_back(tile)
        if final:
            self._deliver(final)
            each_s = max(sum(result.seconds for result in final) / len(final), 1e-9)
            fitting = int(tiles.LEASE_S / each_s)
            self._lease_tiles = max(min(fitting, 2 * self._lease_tiles, tiles.MAX_LEASE_TILES), 1)

    def lose(self, leased: tuple[int, ...]) -> None:
        """The worker that held these tiles has died."""
        for tile in leased:
            setbacks = self._setbacks.setdefault(tile, _Setbacks())
            setbacks.losses += 1
            if setbacks.losses < MAX_LOSSES:
                self.order.put_back(tile)
            else:
                del self._setbacks[tile]
                self._deliver([Result(tile, 0, b"", f"{MAX_LOSSES} workers died on it")])

    def acknowledge(self, received: int) -> None:
        while self._unreceived and self._unreceived[0][0].sequence < received:
            self._unreceived_bytes -= self._unreceived.popleft()[1]

    def tick(self) -> None:
        self.silent_ticks += 1
        overdue = self._unreceived and self._unreceived[0][0].sequence < self._made_by_last_tick
        # An owner that is merely busy says nothing, and would only be buried in copies.
        if overdue and self.silent_ticks == 1:
            self._sent = 0
        self._made_by_last_tick = self._made

    def due(self) -> Iterator[Delivery]:
        if self._sent < self._made:
            yield from (each for each, _ in self._unreceived if each.sequence >= self._sent)
            self._sent = self._made

    def _fails_for_good(self, tile: int, worker: int) -> bool:
        failed_on = self._setbacks.setdefault(tile, _Setbacks()).failed_on
        failed_on.append(worker)
        return len(failed_on) >= MAX_FAILURES

    def _deliver(self, results: list[Result]) -> None:
        size = sum(len(result.layers) for result in results)
        self._unreceived.append((Delivery(self.id, self.edition, self._made, tuple(results)), size))
        self._unreceived_bytes += size
        self._made += 1
