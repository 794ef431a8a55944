"""The tile queue, a pure state machine: owners submit jobs, and workers pull leases.

No tile is assigned before a worker asks for it, so a pan re-orders all that has not started.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.messages import Follow, Lease, Pull, Result, Return, Submit, View
from eigenwatch.maps.queue.order import Order, TileOrder
from eigenwatch.protocol.machine import Effects, Route, key_of
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import ProtocolError

MAX_FAILURES = 3
MAX_LOSSES = 8
"""A worker's death is seldom its tile's fault, so it takes more of them to give up."""
_STATUS_INTERVAL_S = 0.1
_MAX_LISTED_LEASES = 1_024
_IDLE_S = 60.0


@dataclass(slots=True)
class _Worker:
    route: Route
    serial: int = -1
    lease: Lease | None = None
    knows: tuple[int, int] | None = None
    """The job and edition whose recipe it holds."""
    silent_s: float = 0


class _Job:
    """One edition of one job: its waiting tiles, and their setbacks."""

    def __init__(self, route: Route, submit: Submit) -> None:
        self.route, self.key, self.recipe = route, (submit.job, submit.edition), submit.recipe
        self.order = TileOrder(self.recipe.pyramid(), submit.unpacked(), Order(submit.order))
        self.unfit: dict[int, str] = {}
        """The workers that cannot do this job, and why."""
        self.sent = self.received = self.last_turn = 0
        self.silent_s = 0.0
        self._view: View | None = None
        self._failed_on: dict[int, list[int]] = {}
        self._losses: Counter[int] = Counter()
        self._lease_tiles = 1
        self.look_at(submit.view)

    def look_at(self, view: View | None) -> None:
        if view is not None and view != self._view:
            self.order.look_at(view.level, view.box)
        self._view = view

    @property
    def ready(self) -> bool:
        return self.order.waiting > 0 and self.sent - self.received < tiles.MAX_UNRECEIVED_BYTES

    @property
    def urgent(self) -> bool:
        return self._view is not None and self.order.next_is_in_view()

    def take(self, worker: int, workers: int) -> list[int]:
        """The tiles of one lease. A tile in view, or with a setback, travels alone."""
        taken: list[int] = []
        passed_over: list[int] = []
        size = 1 if self.urgent else self._lease_tiles
        while len(taken) < size and (tile := self.order.take()) is not None:
            failed_on = set(self._failed_on.get(tile, ()))
            # The fault may be the worker's, so another one tries if there is one.
            for_another = worker in failed_on and workers - len(self.unfit) > len(failed_on)
            alone = failed_on or self._losses[tile]
            (passed_over if for_another or (alone and taken) else taken).append(tile)
            if alone and taken:
                break
        for tile in passed_over:
            self.order.put_back(tile)
        return taken

    def settle(self, worker: int, leased: tuple[int, ...], last: Return | None) -> list[Result]:
        """The results that are final. The other tiles wait again."""
        last = last if last and (last.job, last.edition) == self.key else Return(*self.key, ())
        if last.unfit:
            self.unfit[worker] = last.unfit
        by_tile, final = {result.tile: result for result in last.results}, []
        for tile in leased:
            if (result := by_tile.get(tile)) and result.failure is not None:
                self._failed_on.setdefault(tile, []).append(worker)
            if result and (result.failure is None or len(self._failed_on[tile]) >= MAX_FAILURES):
                final.append(result)
            else:
                self.order.put_back(tile)
        if final:
            each_s = max(sum(result.seconds for result in final) / len(final), 1e-9)
            fitting = int(tiles.LEASE_S / each_s)
            self._lease_tiles = max(min(fitting, 2 * self._lease_tiles, tiles.MAX_LEASE_TILES), 1)
        return final

    def lose(self, leased: tuple[int, ...]) -> list[Result]:
        """The worker that held these tiles has died. Returns those that are given up."""
        self._losses.update(leased)
        for tile in leased:
            if self._losses[tile] < MAX_LOSSES:
                self.order.put_back(tile)
        cause = f"{MAX_LOSSES} workers died on it"
        return [Result(tile, 0, b"", cause) for tile in leased if self._losses[tile] >= MAX_LOSSES]


class TileQueue:
    accepts = (Submit, Follow, tiles.Withdraw, Pull, tiles.Busy, tiles.Quit)

    def __init__(self, post: Callable[[Route, Message], None]) -> None:
        self._post = post
        self._jobs: dict[int, _Job] = {}
        self._workers: dict[int, _Worker] = {}
        self._idle: dict[int, _Worker] = {}
        self._turn = 0
        self._next_tick_s = self._next_status_s = 0.0

    @property
    def deadline_s(self) -> float:
        return self._next_tick_s if self._jobs or self._workers else math.inf

    def receive(self, sender: str | None, route: Route, message: Any, now_s: float) -> None:
        of_job = isinstance(message, Submit | Follow | tiles.Withdraw)
        holder = self._jobs.get(message.job) if of_job else self._workers.get(message.worker)
        if holder:
            if key_of(holder.route) != key_of(route):
                raise ProtocolError("a worker's or a job's number in the wrong hands")
            holder.route, holder.silent_s = route, 0
        match message:
            case Pull() if holder or len(self._workers) < tiles.MAX_WORKERS:
                self._pull(self._workers.setdefault(message.worker, _Worker(route)), message)
            case Follow() if job := self._job_of(message):
                job.received = max(job.received, message.received)
                job.look_at(message.view)
            case Submit() | Follow():
                full = not holder and len(self._jobs) >= tiles.MAX_JOBS
                if full or isinstance(message, Follow):
                    self._post(route, tiles.Unknown(message.job, message.edition, full))
                elif not holder or self._jobs[message.job].key[1] < message.edition:
                    self._jobs[message.job], self._next_status_s = _Job(route, message), 0
            case tiles.Withdraw():
                self._jobs.pop(message.job, None)
            case tiles.Quit() if holder:
                self._settle(message.worker, None)
                self.lose(message.worker)

    def advance(self, now_s: float) -> None:
        if now_s >= self._next_tick_s:
            self._next_tick_s, self._next_status_s = now_s + tiles.TICK_S, 0
            self._tick()
        self._lease_to_idle()
        if now_s >= self._next_status_s:
            self._next_status_s = now_s + _STATUS_INTERVAL_S
            for job in self._jobs.values():
                self._post(job.route, self._status_of(job))

    def lose(self, name: int) -> None:
        """Give a dead worker's tiles to others. Whoever sees it die can spare us the timeout."""
        worker = self._workers.pop(name, None)
        self._idle.pop(name, None)
        for each in self._jobs.values():
            each.unfit.pop(name, None)
        if worker and worker.lease and (job := self._job_of(worker.lease)):
            self._deliver(job, job.lose(worker.lease.tiles))

    def _job_of(self, message: Lease | Follow) -> _Job | None:
        job = self._jobs.get(message.job)
        return job if job and job.key[1] == message.edition else None

    def _pull(self, worker: _Worker, pull: Pull) -> None:
        if pull.serial < worker.serial:
            return
        if is_new := pull.serial > worker.serial:
            self._settle(pull.worker, last := pull.last)
            worker.serial = pull.serial
            worker.knows = (last.job, last.edition) if last and not last.unfit else None
        if worker.lease is None:
            self._idle[pull.worker] = worker
        if not (is_new and pull.last):  # a worker in full swing needs only its next lease
            self._post(worker.route, worker.lease or tiles.Idle(worker.serial))

    def _settle(self, name: int, last: Return | None) -> None:
        lease, self._workers[name].lease = self._workers[name].lease, None
        if lease and (job := self._job_of(lease)):
            self._deliver(job, job.settle(name, lease.tiles, last))

    def _deliver(self, job: _Job, results: list[Result]) -> None:
        if results:
            self._post(job.route, delivery := tiles.Delivery(*job.key, job.sent, tuple(results)))
            job.sent += delivery.size

    def _lease_to_idle(self) -> None:
        for name, worker in list(self._idle.items()):
            if not (ready := [job for job in self._jobs.values() if job.ready]):
                break
            # What someone is looking at goes first; otherwise the jobs take turns.
            for job in sorted(ready, key=lambda job: (not job.urgent, job.last_turn)):
                if name not in job.unfit and (taken := job.take(name, len(self._workers))):
                    job.last_turn = self._turn = self._turn + 1
                    recipe = None if worker.knows == job.key else job.recipe
                    worker.lease = Lease(worker.serial, *job.key, tuple(taken), recipe)
                    self._post(self._idle.pop(name).route, worker.lease)
                    break

    def _tick(self) -> None:
        for name, worker in list(self._workers.items()):
            worker.silent_s += tiles.TICK_S
            if worker.silent_s > tiles.WORKER_TIMEOUT_S:
                self.lose(name)
        for number, job in list(self._jobs.items()):
            job.silent_s += tiles.TICK_S
            if job.silent_s > tiles.JOB_TIMEOUT_S:
                del self._jobs[number]

    def _status_of(self, job: _Job) -> tiles.JobStatus:
        leases = (worker.lease for worker in self._workers.values())
        leased = [lease.tiles[0] for lease in leases if lease and self._job_of(lease) is job]
        listed, cause = tuple(leased[:_MAX_LISTED_LEASES]), next(iter(job.unfit.values()), None)
        workers = len(self._workers)
        return tiles.JobStatus(*job.key, job.sent, workers, listed, len(job.unfit), cause)


class QueueHost:
    """A coordinator that has only the tile queue, for a map made without a cluster."""

    def __init__(self) -> None:
        self._board = Switchboard()
        self.queue = TileQueue(self._board.post)
        self.deadline_s = 0.0

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        for message in self._board.receive(route, data)[1]:
            with self._board.dropping():
                self.queue.receive(None, route, message, now_s)

    def advance(self, now_s: float) -> Effects:
        self.queue.advance(now_s)
        self.deadline_s = min(self.queue.deadline_s, now_s + _IDLE_S)
        return self._board.flush()
