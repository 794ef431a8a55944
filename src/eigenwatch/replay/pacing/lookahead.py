"""A replay knows its rows in advance, which makes it faster in two ways and changes nothing.

Detectors judge a table far faster than single rows, and a simulated node need not be woken for
rows about which it is sure to say nothing.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector
from eigenwatch.models.table import Table
from eigenwatch.models.transforms.columns import Transformer
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.machine import Route
from eigenwatch.protocol.monitor.host_check import Host
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.replay.pacing.messages import Pace
from eigenwatch.replay.pacing.node import PacedNode
from eigenwatch.watches.host.detector import News
from eigenwatch.watches.host.self_check import SelfCheck

_LOOK_AHEAD_ROWS = 512
_LONGEST_STEP = 16
"""Longer steps are seldom silent for sure, so looking ahead would be wasted."""


class EarlyCheck(SelfCheck):
    """It is shown rows before the node reads them, and tells each finding when its row is read."""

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
        rows = self._transformer.apply(rows, times_s)[0]
        present = np.abs(rows) <= LARGEST_VALUE
        rows[~present] = np.nan
        super().see(rows, times_s, bool(present.all()))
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


class LookaheadNode(PacedNode):
    def __init__(self, machine: NodeMachine, tables: Iterator[Table]) -> None:
        super().__init__(machine, tables)
        self._put_off: Pace | None = None
        self._silent_until: int | None = None
        """A number of rows read. None after anything that may have changed it."""

    def step(self, pace: Pace) -> bool:
        """The simulator's way to set the pace. Returns whether the node needs a turn."""
        if self._silent_until is None:
            is_short = pace.until_s is None and pace.rows - self.pace.rows <= _LONGEST_STEP
            self._silent_until = self.rows + self.silent_rows() if is_short else -1
        self._put_off = pace
        if pace.rows > self._silent_until:
            self._catch_up()
        elif self._times_s is not None:
            self.last_row_s = float(self._times_s[self._taken + pace.rows - self.rows - 1])
        return self._put_off is None

    def silent_rows(self) -> int:
        """How many more rows the node could read, and surely say nothing."""
        if self._shown.keys() != self.machine.intakes.keys() or self.machine.supply.fault:
            return 0
        left = self._held - self._taken
        silent = min(left - 1, _LOOK_AHEAD_ROWS)  # the input may end with this table
        silent = min(silent, self._holes[0].row - self._taken) if self._holes else silent
        for name, (check, rows) in self._shown.items():
            coming = rows[len(rows) - left :][: int(min(silent, check.silent_rows))]
            silent = self.machine.silent_for(name, coming)
        return silent

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self._catch_up()
        super().receive(route, data, now_s)

    def _catch_up(self) -> None:
        pace, self._put_off, self._silent_until = self._put_off, None, None
        if pace is not None:
            self.pace = pace
            self._read()

    def _next_table(self) -> None:
        super()._next_table()
        self._shown: dict[str, tuple[EarlyCheck, Matrix]] = {}
        """By watch: its check, and the rows that end the table, as it was shown them."""

    def _prepare(self) -> None:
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
