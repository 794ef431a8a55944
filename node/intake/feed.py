"""A source's tables, as the rows that a node's watches take."""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace

from eigenwatch.models.arrays import Matrix, Table, has_fields
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.tables import TIME, OnBadLine
from eigenwatch.tables.source import Request, Source

_UNWATCHED_POLL_S = 0.1
_Read = tuple[Table, tuple[Watch, ...], dict[str, Matrix]]
"""A table, the watches when it came, and its rows for each of those."""


def request_of(watches: Sequence[Watch], on_bad_line: OnBadLine | None = None) -> Request:
    """A field that watches read in several ways reaches them all as numbers, or else as text."""
    numbers = dict.fromkeys(field for watch in watches for field in watch.fields)
    texts = dict.fromkeys(f for watch in watches for f in watch.text_fields if f not in numbers)
    typed = numbers | texts
    raw = dict.fromkeys(f for watch in watches for f in watch.raw_fields if f not in typed)
    timed = any(watch.span_s for watch in watches)
    return Request((*numbers,), (*texts,), on_bad_line, timed, (*raw,))


def blocks_of(table: Table, watches: Sequence[Watch]) -> dict[str, Matrix]:
    """A table that was read before a watch was added may have nothing for it."""
    served = (w for w in watches if has_fields(table, w.labels))
    return {watch.name: watch.rows(table) for watch in served}


class Feed:
    """Rows enter as they arrive, and the source is asked for what the present watches need.

    It reads one table ahead at most, so a fast source waits in its own pipe. At a first start, a
    column that the source lacks is an error. Later it is a gap.
    """

    def __init__(self, source: Source, machine: NodeMachine, log: Callable[[str], None]) -> None:
        """`log` is called from the source's thread."""
        self._source, self._machine, self._log = source, machine, log
        self._watches = machine.watches
        self._request = self._wanted()
        self._tables: Iterator[Table] | None = None
        machine.supply.interval_s = source.interval_s

    async def run(self, on_poured: Callable[[], None]) -> None:
        asked: queue.SimpleQueue[Future[_Read | None]] = queue.SimpleQueue()

        def serve() -> None:
            while (answer := asked.get()).set_running_or_notify_cancel():
                try:
                    answer.set_result(self.read())
                except Exception as error:
                    answer.set_exception(error)

        # Not an executor: a thread that waits on standard input must not hold up the exit.
        threading.Thread(target=serve, name="source", daemon=True).start()
        while not self._machine.ended:
            while not self._machine.watches:
                await asyncio.sleep(_UNWATCHED_POLL_S)
            self.follow_watches()
            asked.put(answer := Future[_Read | None]())
            self.pour(await asyncio.wrap_future(answer))
            on_poured()
        await asyncio.Event().wait()  # the window stays in the fleet

    def follow_watches(self) -> None:
        """Call after each turn of the machine."""
        watches, request = self._machine.watches, self._request
        if watches and watches is not self._watches:
            self._watches, self._request = watches, self._wanted()
        if self._request != request or (not self._source.wanted and self._machine.has_columns):
            self._source.want(self._request)

    def read(self) -> _Read | None:
        """Wait for the source's next table, or its end. This is the only call that does I/O."""
        self._tables = self._tables or self._source.tables(self._request)
        table, watches = next(self._tables, None), self._watches
        return None if table is None else (table, watches, blocks_of(table, watches))

    def pour(self, read: _Read | None) -> None:
        source, machine = self._source, self._machine
        machine.troubles["source"] = source.trouble
        machine.supply.fault = source.fault if read else source.fault_at_end
        if read is None:
            machine.end_input()
            return
        table, watches, blocks = read
        blocks = blocks if watches is machine.watches else blocks_of(table, machine.watches)
        machine.push(blocks, table.get(TIME), repeated=source.repeated)

    def _wanted(self) -> Request:
        request = request_of(self._machine.watches, self._bad_line)
        settings = self._machine.settings
        return replace(request, metrics=settings.metrics if settings else ())

    def _bad_line(self, complaint: str) -> None:
        """Runs in the source's thread. Logs the 1st, 2nd, 4th, 8th... to keep a flood short."""
        count = self._machine.bad_lines = self._machine.bad_lines + 1
        if count.bit_count() == 1:
            self._log(f"skipped {complaint} (bad lines so far: {count})")
