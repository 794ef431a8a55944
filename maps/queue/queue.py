"""The tile queue, a pure state machine: owners submit jobs, and workers pull leases.

No tile is assigned before a worker asks for it, so a pan re-orders all that has not started.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.job import Job
from eigenwatch.maps.queue.messages import (
    Busy,
    Follow,
    Idle,
    JobStatus,
    Lease,
    Pull,
    Quit,
    Return,
    Submit,
    Unknown,
    Withdraw,
)
from eigenwatch.protocol.machine import Effects, Route, key_of
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import ProtocolError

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
    silent_ticks: int = 0


class TileQueue:
    accepts = (Submit, Follow, Withdraw, Pull, Busy, Quit)

    def __init__(self, post: Callable[[Route, Message], None]) -> None:
        self._post = post
        self._jobs: dict[int, Job] = {}
        self._workers: dict[int, _Worker] = {}
        self._idle: dict[int, _Worker] = {}
        self._unanswered: set[int] = set()
        self._turn = 0
        self._next_tick_s = self._next_status_s = 0.0

    @property
    def deadline_s(self) -> float:
        return self._next_tick_s if self._jobs or self._workers else math.inf

    def receive(self, sender: str | None, route: Route, message: Message, now_s: float) -> None:
        if (holder := self._named_in(message)) and key_of(holder.route) != key_of(route):
            raise ProtocolError("a worker's or a job's number in the wrong hands")
        match message:
            case Pull():
                self._pull(route, message)
            case Follow():
                self._follow(route, message)
            case Submit():
                self._submit(route, message)
            case Withdraw():
                self._jobs.pop(message.job, None)
            case Busy() if message.worker in self._workers:
                self._workers[message.worker].silent_ticks = 0
            case Quit() if message.worker in self._workers:
                self._settle(message.worker, None)
                self.lose(message.worker)

    def advance(self, now_s: float) -> None:
        ticked = now_s >= self._next_tick_s
        if ticked:
            self._next_tick_s = now_s + tiles.TICK_S
            self._tick()
        self._lease_to_idle()
        for job in self._jobs.values():
            for delivery in job.due():
                self._post(job.route, delivery)
        if ticked or now_s >= self._next_status_s:
            self._next_status_s = now_s + _STATUS_INTERVAL_S
            for job in self._jobs.values():
                self._post(job.route, self._job_status(job))

    def lose(self, name: int) -> None:
        """Give a dead worker's tiles to others. Whoever sees it die can spare us the timeout."""
        worker = self._workers.pop(name, None)
        self._idle.pop(name, None)
        for each in self._jobs.values():
            each.unfit.pop(name, None)
        if worker and worker.lease and (job := self._job_of(worker.lease)):
            job.lose(worker.lease.tiles)

    def _named_in(self, message: Message) -> _Worker | Job | None:
        if isinstance(message, Pull | Busy | Quit):
            return self._workers.get(message.worker)
        assert isinstance(message, Submit | Follow | Withdraw)
        return self._jobs.get(message.job)

    def _job_of(self, message: Lease | Follow) -> Job | None:
        job = self._jobs.get(message.job)
        return job if job and job.edition == message.edition else None

    def _submit(self, route: Route, submit: Submit) -> None:
        held = self._jobs.get(submit.job)
        if held is None and len(self._jobs) >= tiles.MAX_JOBS:
            self._post(route, Unknown(submit.job, submit.edition, full=True))
            return
        if held is None or held.edition < submit.edition:
            held = self._jobs[submit.job] = Job(route, submit)
        held.route, held.silent_ticks = route, 0
        self._post(route, self._job_status(held))

    def _follow(self, route: Route, follow: Follow) -> None:
        if job := self._job_of(follow):
            job.route, job.silent_ticks = route, 0
            job.acknowledge(follow.received)
            job.look_at(follow.view)
        else:
            self._post(route, Unknown(follow.job, follow.edition, full=False))

    def _pull(self, route: Route, pull: Pull) -> None:
        if pull.worker not in self._workers and len(self._workers) >= tiles.MAX_WORKERS:
            return
        worker = self._workers.setdefault(pull.worker, _Worker(route))
        if pull.serial < worker.serial:
            return
        worker.route, worker.silent_ticks = route, 0
        if pull.serial > worker.serial:
            self._settle(pull.worker, pull.last)
            last = pull.last
            worker.serial = pull.serial
            worker.knows = (last.job, last.edition) if last and not last.unfit else None
        if worker.lease is None:
            self._idle[pull.worker] = worker
            self._unanswered.add(pull.worker)
        else:
            self._post(route, worker.lease)

    def _settle(self, name: int, last: Return | None) -> None:
        worker = self._workers[name]
        lease, worker.lease = worker.lease, None
        if lease is None or (job := self._job_of(lease)) is None:
            return
        if last is None or (last.job, last.edition) != (job.id, job.edition):
            last = Return(job.id, job.edition, ())
        if last.unfit:
            job.unfit[name] = last.unfit
        job.settle(name, lease.tiles, last.results)

    def _lease_to_idle(self) -> None:
        for name in list(self._idle):
            ready = [job for job in self._jobs.values() if job.ready]
            if not ready:
                break
            # What someone is looking at goes first; otherwise the jobs take turns.
            for job in sorted(ready, key=lambda job: (not job.urgent, job.last_turn)):
                if name not in job.unfit and (taken := job.take(name, len(self._workers))):
                    self._lease(self._idle.pop(name), job, taken)
                    break
        for name in self._unanswered & self._idle.keys():
            worker = self._idle[name]
            self._post(worker.route, Idle(worker.serial))
        self._unanswered.clear()

    def _lease(self, worker: _Worker, job: Job, taken: list[int]) -> None:
        job.last_turn = self._turn = self._turn + 1
        lease = Lease(worker.serial, job.id, job.edition, tuple(taken), job.recipe)
        known = worker.knows == (job.id, job.edition)
        worker.lease = lease.replace(recipe=None) if known else lease
        self._post(worker.route, worker.lease)

    def _tick(self) -> None:
        for name, worker in list(self._workers.items()):
            worker.silent_ticks += 1
            if worker.silent_ticks > tiles.WORKER_TIMEOUT_TICKS:
                self.lose(name)
        for job in list(self._jobs.values()):
            job.tick()
            if job.silent_ticks > tiles.JOB_TIMEOUT_TICKS:
                del self._jobs[job.id]

    def _job_status(self, job: Job) -> JobStatus:
        leases = (worker.lease for worker in self._workers.values())
        leased = [lease.tiles[0] for lease in leases if lease and self._job_of(lease) is job]
        cause = next(iter(job.unfit.values()), None)
        listed = tuple(leased[:_MAX_LISTED_LEASES])
        return JobStatus(job.id, job.edition, len(self._workers), listed, len(job.unfit), cause)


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
