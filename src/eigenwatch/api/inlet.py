"""The door between a program's threads, which push rows, and the thread that runs its node."""

import math
import operator
import struct
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from eigenwatch.api.rows import PLAIN, Habits, Wanted, as_table, objects, raw_cell
from eigenwatch.models.arrays import Block, Table
from eigenwatch.node.intake.feed import blocks_of, request_of
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.tables.source import count_rows

_WAITING_VALUES, _FEWEST_WAITING = 1 << 16, 2_048
_WAITING_WITH_VECTORS = 256

Packer = Callable[[Any], Any]

_PORTION_VALUES = 1 << 21
"""A large batch lets the node's thread answer its parent between portions."""
_REST_S = 0.01, 0.25
_REST_PER_WORK = 20


class RowBuffer:
    """Single rows, which enter the windows together. Any thread may append one without a lock.

    Packing checks a row and copies it. It raises KeyError, TypeError or struct.error for a row
    that must take the general way.
    """

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.rows: list[Any] = []
        self.capacity = max(_WAITING_VALUES // max(len(wanted.names), 1), _FEWEST_WAITING)
        self.packers: dict[type, Packer] = {}
        if wanted.raw and not wanted.texts:
            self.packers, self.capacity = {dict: _feature_packer(wanted)}, _WAITING_WITH_VECTORS
        elif wanted.numbers and not wanted.texts:
            self.packers = _number_packers(wanted.numbers)
            if wanted.columns != wanted.numbers:
                self.packers = {dict: self.packers[dict]}

    def take(self) -> Table:
        """Call it only if there are rows."""
        count = len(self.rows)
        rows, numbers = self.rows[:count], self.wanted.numbers
        del self.rows[:count]
        if not self.wanted.raw:
            return Block(numbers, np.frombuffer(b"".join(rows)).reshape(count, -1))
        *cells, packed = zip(*rows, strict=True)
        block = Block(numbers, np.frombuffer(b"".join(packed)).reshape(count, len(numbers)))
        return {**block, **dict(zip(self.wanted.raw, map(objects, cells), strict=True))}


def _number_packers(fields: tuple[str, ...]) -> dict[type, Packer]:
    pack, pick = struct.Struct(f"{len(fields)}d").pack, operator.itemgetter(*fields)
    shape, float64 = (len(fields),), np.dtype(np.float64)

    def pack_array(row: Any) -> bytes:
        if row.shape != shape or row.dtype.kind not in "fiub":
            raise TypeError
        packed: bytes = (row if row.dtype is float64 else row.astype(float64)).tobytes()
        return packed

    return {
        list: lambda row: pack(*row),
        tuple: lambda row: pack(*row),
        dict: (lambda row: pack(*pick(row))) if len(fields) > 1 else (lambda row: pack(pick(row))),
        np.ndarray: pack_array,
    }


def _feature_packer(wanted: Wanted) -> Packer:
    """A row becomes its features' cells, and then any other watch's numbers as bytes."""
    pack_numbers = _number_packers(wanted.numbers)[dict] if wanted.numbers else lambda row: b""

    @lru_cache(maxsize=64)
    def keys_among(keys: tuple[Any, ...]) -> list[Any]:
        found = wanted.positions(keys, records=True)
        return [keys[found[field]] if field in found else field for field in wanted.raw]

    def pack(row: dict[Any, Any]) -> list[Any]:
        cells = map(row.get, keys_among(tuple(row)))
        return [*[c if type(c) in PLAIN else raw_cell(c) for c in cells], pack_numbers(row)]

    return pack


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
