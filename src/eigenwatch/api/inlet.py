"""The door between a program's threads, which push rows, and the thread that runs its node."""

import math
import struct
import threading
import time
from collections.abc import Callable
from typing import Any

from eigenwatch.api.row_buffer import RowBuffer
from eigenwatch.api.rows import Habits, Wanted, as_table
from eigenwatch.node.intake.feed import blocks_of, request_of
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.tables.source import count_rows

_PORTION_VALUES = 1 << 21
"""A large batch lets the node's thread answer its parent between portions."""
_REST_S = 0.01, 0.25
_REST_PER_WORK = 20


class _FairLock:
    """Whoever waits holds the turnstile, so that a busy pusher cannot barge."""

    def __init__(self) -> None:
        self._lock, self._turnstile = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._turnstile:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Inlet:
    """To the driver, this is the machine. The lock is never held across I/O.

    The first rows after a turn are checked at once. While more keep coming, the node's thread
    rests between checks, so that it takes a small and steady share of the program's time.
    """

    def __init__(
        self,
        machine: NodeMachine,
        habits: Habits,
        wake: Callable[[], None],
        drop: Callable[[Exception], None],
    ) -> None:
        """From any thread, `wake` asks for a turn of the machine, and `drop` tells of lost rows."""
        self._machine, self._wake, self._drop = machine, wake, drop
        self._watches: tuple[Watch, ...] = ()
        self.buffer = self._last_buffer = RowBuffer(Wanted((), habits=habits))
        self._follow_watches()
        self._attend_at = 1
        self._unchecked = False
        self._next_check_s = math.inf
        self.held = _FairLock()

    def push_row(self, row: Any) -> bool:
        """Take one plain row without the lock, or say that it is something else."""
        buffer = self.buffer
        try:
            buffer.rows.append(buffer.packers[type(row)](row))
        except (KeyError, TypeError, struct.error):
            return False
        if len(buffer.rows) >= self._attend_at:
            self._attend()
        return True

    def push(self, rows: Any) -> None:
        """Raises only for rows that it cannot read."""
        if self.push_row(rows) or not self._watches:
            return
        table = as_table(rows, self.buffer.wanted)
        blocks = blocks_of(table, watches := self._watches)
        portion = _PORTION_VALUES // max(sum(block.shape[1] for block in blocks.values()), 1)
        for start in range(0, count_rows(table), portion):
            with self.held:
                self._unpack()
                if watches is not self._watches:
                    watches, blocks = self._watches, blocks_of(table, self._watches)
                self._take(self._machine.push, {n: b[start:][:portion] for n, b in blocks.items()})
            self._attend()

    @property
    def deadline_s(self) -> float:
        with self.held:
            return min(self._machine.deadline_s, self._next_check_s)

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        with self.held:
            self._machine.receive(route, data, now_s)
            self._follow_watches()

    def advance(self, now_s: float) -> Effects:
        with self.held:
            started_s = time.thread_time()
            # Set before unpacking: a row that misses this turn then asks for the next.
            self._attend_at, self._next_check_s = 1, math.inf
            self._unpack()
            effects = self._machine.advance(now_s)
            if self._unchecked:
                rest_s = _REST_PER_WORK * (time.thread_time() - started_s)
                self._next_check_s = now_s + min(max(rest_s, _REST_S[0]), _REST_S[1])
                self._attend_at, self._unchecked = self.buffer.capacity, False
            return effects

    def _attend(self) -> None:
        if self._attend_at == 1:
            self._attend_at, habits = self.buffer.capacity, self.buffer.wanted.habits
            habits.lacking = habits.lacking or frozenset()
            self._wake()
        elif len(self.buffer.rows) >= self.buffer.capacity:
            with self.held:
                self._unpack()

    def _unpack(self) -> None:
        # A thread that was packing a row as the watches changed leaves it in the last buffer.
        for buffer in (self._last_buffer, self.buffer):
            if buffer.rows:
                self._take(lambda t: self._machine.push(blocks_of(t, self._watches)), buffer.take())

    def _take(self, push: Callable[[Any], None], rows: object) -> None:
        """What fails here is no fault of the caller, whose rows these may not even be."""
        self._unchecked = True
        try:
            push(rows)
        except Exception as error:
            self._drop(error)

    def _follow_watches(self) -> None:
        if (watches := self._machine.watches) is not self._watches:
            asked, habits = request_of(watches), self.buffer.wanted.habits
            wanted = Wanted((*asked.fields,), (*asked.text_fields,), (*asked.raw_fields,), habits)
            habits.columns, self._watches = wanted.columns, watches
            self._last_buffer, self.buffer = self.buffer, RowBuffer(wanted)
