"""A source's tables, as the rows that a node's watches take."""

from collections.abc import Callable, Iterator, Sequence

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.table import Table, has_fields
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.tables import TIME, OnBadLine
from eigenwatch.tables.source import Request, Source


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


class LiveFeed:
    """Rows enter as they arrive, and the source is asked for what the present watches need.

    At a first start, a column that the source lacks is an error. Later it is a gap.
    """

    def __init__(
        self, source: Source, machine: NodeMachine, log: Callable[[str], None], lost: str
    ) -> None:
        """`log` is called from the source's thread. `lost` is the fault if the source ends."""
        self.ended = False
        self._source, self._machine, self._log, self._lost = source, machine, log, lost
        self._watches = self._blocks_for = machine.watches
        self._request = request_of(self._watches, self._bad_line)
        self._tables: Iterator[Table] | None = None
        self._table: Table | None = None
        self._blocks: dict[str, Matrix] = {}
        machine.supply.interval_s = source.interval_s

    @property
    def dry(self) -> bool:
        return self._table is None

    def wanted(self) -> bool:
        watches, request = self._machine.watches, self._request
        if watches and watches is not self._watches:
            self._watches, self._request = watches, request_of(watches, self._bad_line)
        if self._request != request or (not self._source.wanted and self._machine.has_columns):
            self._source.want(self._request)
        return bool(watches)

    def refill(self) -> None:
        self._tables = self._tables or self._source.tables(self._request)
        self._table = next(self._tables, None)
        self.ended = self._table is None
        if self._table is not None:
            self._blocks_for = self._watches
            self._blocks = blocks_of(self._table, self._blocks_for)

    def pour(self) -> None:
        table, self._table, source, machine = self._table, None, self._source, self._machine
        machine.troubles["source"] = source.trouble
        machine.supply.fault = self._lost if table is None else source.fault
        if table is None:
            machine.end_input()
            return
        if self._blocks_for is not machine.watches:
            self._blocks = blocks_of(table, machine.watches)
        machine.push(self._blocks, table.get(TIME), repeated=source.repeated)
        self._blocks = {}

    def _bad_line(self, complaint: str) -> None:
        """Runs in the source's thread. Logs the 1st, 2nd, 4th, 8th... to keep a flood short."""
        count = self._machine.bad_lines = self._machine.bad_lines + 1
        if count.bit_count() == 1:
            self._log(f"skipped {complaint} (bad lines so far: {count})")
