"""A production node in a replay: it reads as far as it is told, and lives by the data's clock."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Matrix, Table, Vector
from eigenwatch.models.transforms import Transformer
from eigenwatch.node.intake.flow import USUAL, Pauses, no_rows_for
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol import limits
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.monitor.watch import Host, Watch
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.replay.pacing.messages import BEFORE_ALL_S, NodeClock, Pace, Paced, earliest
from eigenwatch.tables.format import TIME
from eigenwatch.watches.host.detector import News
from eigenwatch.watches.host.self_check import SelfCheck

_UNUSUAL = 1.5
"""Times the median pause. The shorter ones are too many to look at, and the median stands in."""

_LOOK_AHEAD_ROWS = 512
_LONGEST_STEP = 16
"""Longer steps are seldom silent for sure, so looking ahead would be wasted."""


class Hole(NamedTuple):
    row: int
    """The first after it, in its table."""
    noticed_s: float
    waited_s: float


class Holes:
    """The stretches of a replayed file in which a live node would have said that it had no rows."""

    def __init__(self) -> None:
        self._pauses, self._last_s, self._median_s = Pauses(), math.nan, math.inf

    def find(self, times_s: Vector) -> Iterator[Hole]:
        """In the next table of the file."""
        # A row with a wrong date makes no hole, since the rows around it fill that.
        before_s = np.fmax.accumulate(np.append(self._last_s, times_s[:-1]))
        pauses_s = np.fmin.accumulate(times_s[::-1])[::-1] - before_s
        self._last_s = float(times_s[-1])
        if len(forward_s := pauses_s[pauses_s > 0]) > 2 * USUAL:
            self._median_s = float(np.median(forward_s))
        for row in np.flatnonzero(pauses_s > _UNUSUAL * self._median_s).tolist():
            pauses, began_s = self._pauses, before_s.item(row)
            pauses.total_s = began_s
            pauses.add(self._median_s, 1)
            while len(pauses.longest) < USUAL:
                pauses.add(self._median_s, 1)
            if pauses_s[row] > (patience_s := pauses.patience_s(limits.NODE_TIMEOUT_S, 0)):
                yield Hole(row, began_s + patience_s, patience_s)
            pauses.add(pauses_s.item(row), 1)


class EarlyCheck(SelfCheck):
    """A replay knows its rows in advance, and detectors judge a table far faster than single rows.

    It is shown rows before the node reads them, and tells each finding when its row is read.
    """

    def __init__(self, watch: Watch, host: Host) -> None:
        super().__init__(watch, host)
        self._transformer = Transformer(watch.transforms, watch.labels)
        self._read = 0
        self._found: list[tuple[str, News]] = []
        self._untold: deque[tuple[str, News]] = deque()

    @property
    def silent_rows(self) -> float:
        """How many more of the rows shown may be read before it has something to tell."""
        rows = [self._untold[0][1].row] if self._untold else []
        rows += [row for row, _ in islice(self._moves.expected, 1)]
        turns = (row for first, last in self._moves.unscored for row in (first.row - 1, last.row))
        rows += [row for row in turns if row > self._read]  # where scoring starts or stops
        return min(rows, default=math.inf) - self._read - 1

    @property
    def rows_read(self) -> int:
        return self._read

    def show(self, rows: Matrix, times_s: Vector | None) -> Matrix:
        """Returns the rows as the intake will have them: transformed, with NaN for each gap."""
        rows = self._transformer.cleaned(rows, times_s)
        super().see(rows, times_s, not np.isnan(rows).any())
        self._untold += sorted(self._found, key=lambda found: found[1].row)
        self._found = []
        return rows

    def see(self, rows: Matrix, times_s: Vector | None, complete: bool) -> None:
        self._read += len(rows)
        while self._untold and self._untold[0][1].row <= self._read:
            kind, news = self._untold.popleft()
            super()._tell(kind, [news])

    def _tell(self, kind: str, news: Iterable[News]) -> None:
        self._found += [(kind, one) for one in news]


class PacedNode:
    """Its pace comes in waves down the tree, or in the simulator, is set directly.

    It need not be woken for rows about which it is sure to say nothing.
    """

    def __init__(self, machine: NodeMachine, tables: Iterator[Table]) -> None:
        self.machine = machine
        machine.host = Host(machine.attachment.name, replayed=True)
        machine.handlers |= {Pace: self._take_pace, Paced: self._take_answer}
        self.pace = Pace()
        self.rows = self._heard = 0
        self._last_row_s: float | None = None
        self._steady_until = self._silent_until = -math.inf
        self._answers: dict[str, Paced] | None = None
        self._tables, self._finder = tables, Holes()
        self._stalled_at: Pace | None = None
        self._next_table()

    @property
    def last_row_s(self) -> float | None:
        if self._times_s is None or self.pace.rows <= self.rows or self.machine.supply.fault:
            return self._last_row_s
        return float(self._times_s[self._taken + self.pace.rows - self.rows - 1])  # it is asleep

    @property
    def next_change_s(self) -> float | None:
        """When a row next enters or leaves a window by time."""
        self._read()
        next_row_s = None if self._times_s is None else float(self._times_s[self._taken])
        if self._holes and self._holes[0].row == self._taken:
            next_row_s = self._holes[0].noticed_s
        return earliest([next_row_s, *(i.next_change_s for i in self.machine.intakes.values())])

    @property
    def deadline_s(self) -> float:
        timers_s = self.machine.timers_s if self.pace.clock_s is None else math.inf
        return min(self.machine.upkeep_s, timers_s)

    def step(self, pace: Pace, place: float) -> bool:
        """The simulator's way to set the pace. Returns whether the node needs a turn."""
        if pace.deferred:
            wakes_at = self.wakes_at()
        elif self.pace.deferred or not 0 < pace.rows - self.pace.rows <= _LONGEST_STEP:
            wakes_at = -math.inf
        elif (wakes_at := self._silent_until) <= self.rows:
            wakes_at = self._silent_until = self.rows + 1 + self._silent_rows(in_talk=True)
        self.pace = pace
        if place >= wakes_at:
            self._read()
        return place >= wakes_at

    def wakes_at(self) -> float:
        """The first place at which the host may have news of its own."""
        if self._steady_until > self.pace.place:
            return self._steady_until
        silent, intakes = self._silent_rows(in_talk=False), self.machine.intakes.values()
        if self.pace.until_s is None:
            self._steady_until = self.rows + 1 + silent if self._held else math.inf
        elif silent and self._times_s is not None and all(len(i.memory.window) for i in intakes):
            ends_s = [hole.noticed_s for hole in self._holes or ()]
            ends_s += [i.timed.times_s(0)[-1] + i.timed.span_s for i in intakes if i.timed]
            self._steady_until = float(min([self._times_s[self._taken + silent], *ends_s]))
        else:
            self._steady_until = math.inf if (next_s := self.next_change_s) is None else next_s
        return self._steady_until

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self._silent_until = -math.inf
        self.machine.receive(route, data, now_s)

    def advance(self, now_s: float) -> Effects:
        machine, pace = self.machine, self.pace
        machine.keep_place(now_s)
        if machine.attachment.place is None:
            machine.board.told = machine.board.heard = 0
            self._steady_until = -math.inf
            return machine.board.flush()
        self._read()
        if not pace.read_only:
            machine.report(None)
            if not pace.deferred or self._heard != machine.board.heard:  # a collection cannot wait
                self._heard = machine.board.heard
                machine.monitor(now_s if pace.clock_s is None else pace.clock_s)
        if self._answers is not None and len(self._answers) == len(machine.attachment.children()):
            machine.board.tell(PARENT, Paced.of(self._own_answer(), *self._answers.values()))
            self._answers = None
        return machine.board.flush()

    def _silent_rows(self, in_talk: bool) -> int:
        """How many more rows the node could read, and surely say nothing."""
        if self._shown.keys() != self.machine.intakes.keys() or self.machine.supply.fault:
            return 0
        left = self._held - self._taken
        silent = min(left - 1, _LOOK_AHEAD_ROWS)  # the input may end with this table
        silent = min(silent, self._holes[0].row - self._taken) if self._holes else silent
        for name, (check, rows) in self._shown.items():
            coming = rows[len(rows) - left :][: int(min(silent, check.silent_rows))]
            if in_talk:
                silent = self.machine.silent_for(name, coming)
            else:
                silent = self.machine.intakes[name].steady_for(coming)
        return silent

    def _next_table(self) -> None:
        self._table = next(self._tables, {})
        self._times_s = self._table.get(TIME)
        self._taken, self._held = 0, len(next(iter(self._table.values()), ()))
        self._blocks: dict[str, Matrix] = {}
        self._shown: dict[str, tuple[EarlyCheck, Matrix]] = {}
        """By watch: its check, and the rows that end the table, as it was shown them."""
        self._blocks_for: object = None
        self._holes: deque[Hole] | None = None
        if not self._held:
            self.machine.end_input()

    def _read(self) -> None:
        while self._held and (end := self._end()) > self._taken:
            self.machine.supply.fault = ""
            if self._blocks_for is not (watches := self.machine.watches):
                self._blocks = {watch.name: watch.rows(self._table) for watch in watches}
                self._blocks_for = watches
                self._show()
            part = slice(self._taken, end)
            times_s = None if self._times_s is None else self._times_s[part]
            self.machine.push({name: b[part] for name, b in self._blocks.items()}, times_s, times_s)
            self._silent_until = -math.inf
            self._last_row_s = None if times_s is None else float(times_s[-1])
            self._taken, self.rows = end, self.rows + end - self._taken
            if end == self._held:
                self._next_table()
        if self.pace.until_s not in (None, BEFORE_ALL_S):
            self.machine.age(self.pace.place)

    def _end(self) -> int:
        """How much of the table in hand to read. A hole in its times takes a step of its own."""
        pace, times_s = self.pace, self._times_s
        end = min(self._held, self._taken + pace.rows - self.rows)
        if times_s is None:
            return end
        if self._holes is None:
            self._holes = deque(self._finder.find(times_s))
        if pace.until_s is not None:
            end = int(times_s.searchsorted(pace.until_s, "right"))
        hole = self._holes[0] if self._holes and self._holes[0].row == self._taken else None
        if hole and (end > hole.row if pace.until_s is None else pace.until_s >= hole.noticed_s):
            self._holes.popleft()
            if self._has_begun:
                self.machine.supply.fault = no_rows_for(hole.waited_s)
                self._last_row_s, self._stalled_at = hole.noticed_s, pace
        stalled = self._stalled_at
        if stalled and (stalled.rows, stalled.until_s) == (pace.rows, pace.until_s):
            return self._taken
        return min(end, self._holes[0].row) if self._holes else end

    @property
    def _has_begun(self) -> bool:
        """The first window of rows is read at once."""
        first = min(watch.window for watch in self.machine.watches)
        return self.pace.until_s is not None or self.rows >= first

    def _show(self) -> None:
        times_s = None if self._times_s is None else self._times_s[self._taken :]
        for name, block in self._blocks.items():
            intake = self.machine.intakes[name]
            if type(intake.self_check) is SelfCheck:
                outbox = intake.self_check.outbox
                intake.self_check = EarlyCheck(intake.watch, self.machine.host)
                intake.self_check.outbox = outbox
            check, shown = intake.self_check, self._shown.get(name)
            if isinstance(check, EarlyCheck) and not (shown and shown[0] is check):
                self._shown[name] = check, check.show(block[self._taken :], times_s)

    def _take_pace(self, sender: str, pace: Pace) -> None:
        if sender != PARENT:
            raise ProtocolError("a pace from below")
        self.pace, self._answers = pace, {}
        self.machine.pass_down(pace)

    def _take_answer(self, sender: str, answer: Paced) -> None:
        if sender == PARENT or self._answers is None:
            raise ProtocolError("an answer to no pace")
        self._answers[sender] = answer

    def _own_answer(self) -> Paced:
        machine, last_s = self.machine, self.last_row_s
        undated = last_s is None or self.pace.until_s is not None
        clocks = () if undated else (NodeClock(machine.attachment.name, last_s or 0.0),)
        board, timers_s = machine.board, earliest([machine.timers_s])
        progress = self.rows, self.next_change_s, clocks, earliest([self.wakes_at()])
        return Paced(board.told, board.heard, timers_s, *progress)
