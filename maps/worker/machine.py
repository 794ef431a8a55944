"""A worker as a pure state machine: pull a lease, stay in touch, return it with the next pull."""

from collections.abc import Sequence

from eigenwatch.maps.events import WorkerReady
from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.line import QueueLine
from eigenwatch.maps.queue.messages import Busy, Idle, Lease, Pull, Quit, Result, Return
from eigenwatch.protocol.events.processes import Log
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.transport.switchboard import Switchboard


class WorkerMachine:
    def __init__(self, name: int, coordinators: Sequence[str]) -> None:
        self.lease: Lease | None = None
        """For the shell to work on, and then to `finish`. It always has its recipe."""
        self.deadline_s = 0.0
        self._name = name
        self._board = Switchboard()
        self._line = QueueLine(coordinators, self._board)
        self._pull = Pull(name, 0, None)
        self._previous: Lease | None = None
        self._overdue_s = 0.0
        self._connected = False

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        for message in self._line.receive(route, data):
            if not isinstance(message, Lease | Idle):
                continue
            self._note_answer()
            if self.lease or message.serial != self._pull.serial:
                continue
            self._pull = self._pull.replace(last=None)
            if isinstance(message, Lease):
                self._begin(message, now_s)

    def finish(self, lease: Lease, outcome: Return) -> None:
        if lease is self.lease:
            self._pull_next(outcome)

    def advance(self, now_s: float) -> Effects:
        if self.lease and self.lease.recipe and now_s >= self._overdue_s:
            cause = f"it took more than {self.lease.recipe.timeout_s:g} s"
            results = tuple(Result(tile, 0, b"", cause) for tile in self.lease.tiles)
            self._pull_next(Return(self.lease.job, self.lease.edition, results))
        if now_s >= self.deadline_s:
            self.deadline_s = now_s + tiles.TICK_S
            self._tick()
        return self._board.flush()

    def quit(self) -> Effects:
        self._line.post(Quit(self._name))
        return self._board.flush()

    def _begin(self, lease: Lease, now_s: float) -> None:
        recipe, previous = lease.recipe, self._previous
        if previous and (previous.job, previous.edition) == (lease.job, lease.edition):
            recipe = recipe or previous.recipe
        if recipe is None:
            self._pull_next(None)  # which hands the tiles back, and asks for the recipe
            return
        self.lease = self._previous = lease.replace(recipe=recipe)
        self._overdue_s = now_s + recipe.timeout_s

    def _pull_next(self, last: Return | None) -> None:
        self.lease = None
        self._pull = Pull(self._name, self._pull.serial + 1, last)
        self._line.post(self._pull)

    def _tick(self) -> None:
        if self.lease is None and self._line.miss_answer():
            if self._line.silent_ticks == tiles.WORKER_TIMEOUT_TICKS:
                self._connected = False
                self._board.emit(Log(f"No answer from {self._line.address}"))
        else:
            self._line.post(Busy(self._name) if self.lease else self._pull)

    def _note_answer(self) -> None:
        self._line.silent_ticks = 0
        if not self._connected:
            self._connected = True
            self._board.emit(WorkerReady(f"Pulling tiles from {self._line.address}"))
