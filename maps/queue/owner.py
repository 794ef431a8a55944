"""The owner of a job, as a pure state machine: submit it, move the view, take deliveries."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.line import QueueLine
from eigenwatch.maps.queue.messages import (
    Delivery,
    Follow,
    JobStatus,
    Result,
    Submit,
    TileRecipe,
    Unknown,
    View,
    Withdraw,
)
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.scene.pyramid import Bytes
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.transport.switchboard import Switchboard

_RECEIPT_EVERY = 8


class TilesDelivered(Event, tag="results", frozen=True):
    results: list[Result]


@dataclass(slots=True)
class _Edition:
    submit: Submit
    admitted: bool = False
    received: int = 0
    acknowledged: int = 0


class OwnerMachine:
    """Emits `TilesDelivered`: each tile once, from the latest recipe, in order of completion."""

    def __init__(self, job: int, coordinators: Sequence[str], order: Order) -> None:
        self.deadline_s = 0.0
        self.job_status: JobStatus | None = None
        self.answered = self.queue_is_full = False
        self.waiting = 0
        self._job = job
        self._order = order
        self._board = Switchboard()
        self._line = QueueLine(coordinators, self._board)
        self._view: View | None = None
        self._weights: Bytes = np.empty(0, np.uint8)
        self._edition: _Edition | None = None
        self._editions = 0

    @property
    def silent_s(self) -> float:
        return self._line.silent_ticks * tiles.TICK_S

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
        self._weights, self.waiting = weights.copy(), int(np.count_nonzero(weights))
        self._editions += 1
        packed = zlib.compress(weights.tobytes(), 1)
        self._edition = _Edition(
            Submit(self._job, self._editions, recipe, self._order.value, packed, self._view)
        )
        self.job_status = None
        self._line.post(self._edition.submit)

    def waits_for_any(self, below: int) -> bool:
        return self.waiting > 0 and bool(self._weights[:below].any())

    def look_at(self, view: View | None) -> None:
        self._view = view
        if self._edition and self._edition.admitted:
            self._follow(self._edition)

    def withdraw(self) -> None:
        self._edition, self.job_status, self.waiting, self._line.silent_ticks = None, None, 0, 0
        self._line.post(Withdraw(self._job))

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        for message in self._line.receive(route, data):
            edition = self._edition
            if not (edition and isinstance(message, Delivery | JobStatus | Unknown)):
                continue
            if (message.job, message.edition) != (self._job, edition.submit.edition):
                continue
            self._line.silent_ticks, self.answered = 0, True
            self.queue_is_full = isinstance(message, Unknown) and message.full
            if not isinstance(message, Unknown):
                self._take(edition, message)
            elif edition.admitted:  # the coordinator has restarted, or its standby has taken over
                self.submit(edition.submit.recipe, self._weights)

    def advance(self, now_s: float) -> Effects:
        edition = self._edition
        if edition and edition.received - edition.acknowledged >= _RECEIPT_EVERY:
            self._follow(edition)
        if now_s >= self.deadline_s:
            self.deadline_s = now_s + tiles.TICK_S
            if edition:
                self._tick(edition)
        return self._board.flush()

    def _take(self, edition: _Edition, message: Delivery | JobStatus) -> None:
        if not edition.admitted:
            edition.admitted = True
            self._follow(edition)  # the view may have moved meanwhile
        if isinstance(message, JobStatus):
            self.job_status = message
        elif message.sequence == edition.received:
            edition.received += 1
            weights, fresh = self._weights, []
            for result in message.results:
                if result.tile < len(weights) and weights[result.tile]:
                    weights[result.tile] = 0
                    fresh.append(result)
            self.waiting -= len(fresh)
            self._board.emit(TilesDelivered(fresh))
            # Large deliveries fill the queue's allowance sooner than their number says.
            if sum(len(result.layers) for result in fresh) > tiles.LEASE_BYTES // 4:
                self._follow(edition)

    def _tick(self, edition: _Edition) -> None:
        if self._line.miss_answer():
            # No two queues may hold one edition, or receipts for one would count at the other.
            if not edition.admitted:
                self._editions += 1
                edition.submit = edition.submit.replace(edition=self._editions)
        elif edition.admitted:
            self._follow(edition)
        else:
            self._line.post(edition.submit)

    def _follow(self, edition: _Edition) -> None:
        edition.acknowledged = edition.received
        self._line.post(Follow(self._job, edition.submit.edition, edition.received, self._view))
