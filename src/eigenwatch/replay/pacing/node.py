"""A production node in a replay: it reads as far as it is told, and lives by the data's clock."""

import math

from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.monitor.host_check import Host
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.replay.pacing.clocks import BEFORE_ALL_S, finite_or_none
from eigenwatch.replay.pacing.messages import NodeClock, Pace, Paced


class PacedNode:
    """Its pace comes in waves down the tree, or in the simulator, is set directly."""

    def __init__(self, machine: NodeMachine) -> None:
        self.machine = machine
        machine.host = Host(machine.attachment.name, replayed=True)
        self.pace = Pace(0, 0.0)
        self.rows = 0
        self.last_row_s: float | None = None
        self.next_row_s = -math.inf
        """With a time column: the times of the last row read, and of the next."""
        self._in_waves = False
        self._answers: dict[str, Paced] | None = None
        machine.handlers |= {Pace: self._take_pace, Paced: self._take_answer}

    @property
    def hungry(self) -> bool:
        """Whether this step needs more rows. The node says nothing till then."""
        if self.pace.until_s is not None:
            return self.next_row_s <= self.pace.until_s
        return not self.machine.ended and self.rows < self.pace.rows

    @property
    def next_change_s(self) -> float | None:
        """When a row next enters or leaves a window by time."""
        intakes = self.machine.intakes.values()
        return finite_or_none(min(self.next_row_s, *(i.next_change_s for i in intakes)))

    @property
    def deadline_s(self) -> float:
        """Waves bring the time for protocol timers."""
        return min(self.machine.upkeep_s, math.inf if self._in_waves else self.machine.timers_s)

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self.machine.receive(route, data, now_s)

    def advance(self, now_s: float) -> Effects:
        self.machine.keep_place(now_s)
        if self.machine.attachment.place is None:
            self.machine.board.told = self.machine.board.heard = 0
        elif not self.hungry:
            if self.pace.until_s is not None and self.pace.until_s != BEFORE_ALL_S:
                self.machine.age(self.pace.until_s)
            if not self.pace.read_only:
                self.machine.report(None)
                self.machine.monitor(self.pace.clock_s if self._in_waves else now_s)
            self._answer()
        return self.machine.board.flush()

    def _take_pace(self, sender: str, pace: Pace) -> None:
        if sender != PARENT:
            raise ProtocolError("a pace from below")
        self.pace, self._answers, self._in_waves = pace, {}, True
        self.machine.pass_down(pace)

    def _take_answer(self, sender: str, answer: Paced) -> None:
        if sender == PARENT or self._answers is None:
            raise ProtocolError("an answer to no pace")
        self._answers[sender] = answer

    def _answer(self) -> None:
        machine, board = self.machine, self.machine.board
        if self._answers is not None and len(self._answers) == len(machine.attachment.children()):
            dated = self.last_row_s is not None and self.pace.until_s is None
            own = Paced(
                board.told,
                board.heard,
                self.rows,
                self.rows,
                machine.ended,
                finite_or_none(machine.timers_s),
                self.last_row_s,
                self.next_change_s,
                (NodeClock(machine.attachment.name, self.last_row_s or 0.0),) * dated,
            )
            board.tell(PARENT, Paced.of([own, *self._answers.values()]))
            self._answers = None
