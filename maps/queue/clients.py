"""The two clients of the tile queue, as pure state machines: a job's owner, and a worker."""

import zlib
from collections import deque
from collections.abc import Sequence

import numpy as np

from eigenwatch.maps.events import WorkerReady
from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.messages import JobStatus, Lease, Pull, Result, Return, TileRecipe, View
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.scene.pyramid import Bytes
from eigenwatch.protocol.events import Event, Log
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.wire.codec import Message


class _Client:
    """It talks to one coordinator of a pair at a time, as both may be active in a split network."""

    def __init__(self, coordinators: Sequence[str]) -> None:
        self.deadline_s = self.silent_s = 0.0
        self._coordinators, self._board = deque(coordinators), Switchboard()

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        if route == self._coordinators[0]:
            for message in self._board.receive(route, data)[1]:
                self._take(message, now_s)

    def advance(self, now_s: float) -> Effects:
        if now_s >= self.deadline_s:
            self.deadline_s = now_s + tiles.TICK_S
            self._tick()
        return self._board.flush()

    def _take(self, message: Message, now_s: float) -> None:
        raise NotImplementedError

    def _tick(self) -> None:
        raise NotImplementedError

    def _post(self, message: Message) -> None:
        self._board.post(self._coordinators[0], message)

    def _ask_again(self, request: Message) -> None:
        self.silent_s += tiles.TICK_S
        if self.silent_s % (tiles.WORKER_TIMEOUT_S / (4 if len(self._coordinators) > 1 else 1)):
            self._post(request)
        else:
            # A fresh connection drops the messages that piled up, and looks the name up again.
            self._board.hang_up(self._coordinators[0])
            self._coordinators.rotate()


class TilesDelivered(Event, tag="results", frozen=True):
    results: list[Result]


class OwnerMachine(_Client):
    """Emits `TilesDelivered`: each tile once, from the latest recipe, in order of completion.

    Whatever was lost, be it a request, a delivery or the queue itself, it submits again the tiles
    that it still lacks. Each edition is submitted only once, so no two queues ever hold it.
    """

    def __init__(self, job: int, coordinators: Sequence[str], order: Order) -> None:
        super().__init__(coordinators)
        self.job_status: JobStatus | None = None
        self.answered = self.queue_is_full = False
        self.waiting = 0
        self.lacks: Bytes = np.empty(0, np.uint8)
        """The weight of each tile that has yet to come, and otherwise 0."""
        self._job, self._order = job, order
        self._recipe: TileRecipe | None = None
        self._view: View | None = None
        self._edition = self._received = self._acknowledged = 0

    @property
    def refusal(self) -> str | None:
        """Why the job cannot go on as things stand."""
        if self.queue_is_full:
            return f"the coordinator already holds its limit of {tiles.MAX_JOBS} maps"
        if (status := self.job_status) and status.unfit and status.unfit >= status.workers:
            return f"no worker can make this map: {status.cause}"
        return None

    def submit(self, recipe: TileRecipe, weights: Bytes) -> None:
        """Replace whatever was asked for before. A tile of weight 0 is not wanted."""
        self.lacks, self.waiting = weights.copy(), int(np.count_nonzero(weights))
        self._recipe, self.job_status, self._received, self._acknowledged = recipe, None, 0, 0
        self._edition += 1
        asked = recipe, self._order.value, zlib.compress(weights.tobytes(), 1), self._view
        self._post(tiles.Submit(self._job, self._edition, *asked))

    def look_at(self, view: View | None) -> None:
        self._view = view
        if self._recipe:
            self._post(self._follow())

    def withdraw(self) -> None:
        self._recipe, self.job_status, self.waiting, self.silent_s = None, None, 0, 0
        self.lacks[:] = 0
        self._post(tiles.Withdraw(self._job))

    def _take(self, message: Message, now_s: float) -> None:
        if not (self._recipe and isinstance(message, tiles.Delivery | JobStatus | tiles.Unknown)):
            return
        if (message.job, message.edition) != (self._job, self._edition):
            return
        self.silent_s, self.answered = 0, True
        self.queue_is_full = isinstance(message, tiles.Unknown) and message.full
        if isinstance(message, JobStatus):
            self.job_status = message
        elif isinstance(message, tiles.Delivery):
            self._accept(message)
        is_lost = isinstance(message, tiles.Unknown) or message.sent > self._received
        if is_lost and not self.queue_is_full:
            self.submit(self._recipe, self.lacks)

    def _accept(self, delivery: tiles.Delivery) -> None:
        fresh = []
        for result in delivery.results:
            if result.tile < len(self.lacks) and self.lacks[result.tile]:
                self.lacks[result.tile] = 0
                fresh.append(result)
        self.waiting -= len(fresh)
        self._board.emit(TilesDelivered(fresh))
        if delivery.sent == self._received:
            self._received += delivery.size
        if self._received - self._acknowledged >= tiles.MAX_UNRECEIVED_BYTES // 8:
            self._post(self._follow())

    def _tick(self) -> None:
        if self._recipe:
            self._ask_again(self._follow())

    def _follow(self) -> tiles.Follow:
        self._acknowledged = self._received
        return tiles.Follow(self._job, self._edition, self._received, self._view)


class WorkerMachine(_Client):
    """Pulls a lease, stays in touch, and returns it with the next pull."""

    def __init__(self, name: int, coordinators: Sequence[str]) -> None:
        super().__init__(coordinators)
        self.lease: Lease | None = None
        """For the shell to work on, and then to `finish`. It always has its recipe."""
        self._pull = Pull(name, 0, None)
        self._previous: Lease | None = None
        self._overdue_s = 0.0
        self._connected = False

    def finish(self, outcome: Return | None) -> None:
        self.lease, self._pull = None, Pull(self._pull.worker, self._pull.serial + 1, outcome)
        self._post(self._pull)

    def advance(self, now_s: float) -> Effects:
        if self.lease and self.lease.recipe and now_s >= self._overdue_s:
            cause = f"it took more than {self.lease.recipe.timeout_s:g} s"
            results = tuple(Result(tile, 0, b"", cause) for tile in self.lease.tiles)
            self.finish(Return(self.lease.job, self.lease.edition, results))
        return super().advance(now_s)

    def quit(self) -> Effects:
        self._post(tiles.Quit(self._pull.worker))
        return self._board.flush()

    def _take(self, message: Message, now_s: float) -> None:
        if not isinstance(message, Lease | tiles.Idle):
            return
        if not self._connected:
            self._board.emit(WorkerReady(f"Pulling tiles from {self._coordinators[0]}"))
        self.silent_s, self._connected = 0, True
        if self.lease or message.serial != self._pull.serial:
            return
        self._pull = self._pull.replace(last=None)
        if isinstance(message, Lease):
            recipe, previous = message.recipe, self._previous
            if previous and (previous.job, previous.edition) == (message.job, message.edition):
                recipe = recipe or previous.recipe
            if recipe is None:
                self.finish(None)  # which hands the tiles back, and asks for the recipe
            else:
                self.lease = self._previous = message.replace(recipe=recipe)
                self._overdue_s = now_s + recipe.timeout_s

    def _tick(self) -> None:
        if self.lease:
            self._post(tiles.Busy(self._pull.worker))
            return
        self._ask_again(self._pull)
        if self.silent_s == tiles.WORKER_TIMEOUT_S:
            self._connected = False
            self._board.emit(Log(f"No answer from {self._coordinators[0]}"))
