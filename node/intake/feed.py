"""A source's tables, as the rows that a node's watches take."""

from collections.abc import Callable, Sequence
from typing import Protocol

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.table import Table, has_fields
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.tables import TIME, OnBadLine
from eigenwatch.tables.source import Request, Source


def fields_of(watches: Sequence[Watch]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(field for watch in watches for field in watch.fields))


def text_fields_of(watches: Sequence[Watch]) -> tuple[str, ...]:
    """Less those that another watch reads as numbers, which is how they then reach both."""
    wanted, numeric = (f for watch in watches for f in watch.text_fields), fields_of(watches)
    return tuple(field for field in dict.fromkeys(wanted) if field not in numeric)


def raw_fields_of(watches: Sequence[Watch]) -> tuple[str, ...]:
    """Less those that another watch reads as numbers or as text."""
    wanted = dict.fromkeys(field for watch in watches for field in watch.raw_fields)
    typed = {*fields_of(watches), *text_fields_of(watches)}
    return tuple(field for field in wanted if field not in typed)


def request_of(watches: Sequence[Watch], on_bad_line: OnBadLine | None = None) -> Request:
    timed = any(watch.span_s for watch in watches)
    typed = fields_of(watches), text_fields_of(watches)
    return Request(*typed, on_bad_line, timed, raw_fields_of(watches))


def blocks_of(table: Table, watches: Sequence[Watch]) -> dict[str, Matrix]:
    """A table that was read before a watch was added may have nothing for it."""
    served = (w for w in watches if has_fields(table, w.labels))
    return {watch.name: watch.rows(table) for watch in served}


class Feed(Protocol):
    ended: bool

    @property
    def dry(self) -> bool: ...

    def wanted(self) -> bool:
        """Whether the node can take rows. It is asked after each turn of the machine."""

    def refill(self) -> None:
        """Wait for the source's next table. This is the only call that does I/O."""

    def pour(self) -> None:
        """Give the node rows that are in hand, or the end of its input."""


class LiveFeed:
    """Rows enter as they arrive, and the source is asked for what the present watches need."""

    def __init__(
        self, source: Source, machine: NodeMachine, log: Callable[[str], None], lost: str = ""
    ) -> None:
        """`log` is called from the source's thread. `lost` is the fault if the source ends."""
        self._lost = lost
        self.ended = False
        self._source = source
        self._machine = machine
        self._log = log
        self._watches = self._blocks_for = machine.watches
        self._tables = (
            source.tables(request_of(self._watches, self._bad_line)) if self._watches else None
        )
        self._table: Table | None = None
        self._blocks: dict[str, Matrix] = {}

    @property
    def dry(self) -> bool:
        return self._table is None

    def wanted(self) -> bool:
        if (watches := self._machine.watches) and watches is not self._watches:
            self._watches, request = watches, request_of(watches, self._bad_line)
            if self._tables is None:
                self._tables = self._source.tables(request)
            else:
                self._source.want(request)
        return bool(watches)

    def refill(self) -> None:
        assert self._tables is not None
        self._table = next(self._tables, None)
        self.ended = self._table is None
        if self._table is not None:
            self._blocks_for = self._watches
            self._blocks = blocks_of(self._table, self._blocks_for)

    def pour(self) -> None:
        table, self._table = self._table, None
        self._machine.troubles["source"] = self._source.trouble
        if table is None:
            self._machine.supply.fault = self._lost
            self._machine.end_input()
            return
        if self._blocks_for is not self._machine.watches:
            self._blocks = blocks_of(table, self._machine.watches)
        self._machine.push(self._blocks, table.get(TIME), repeated=self._source.repeated)
        self._blocks = {}

    def _bad_line(self, complaint: str) -> None:
        """Runs in the source's thread. Logs the 1st, 2nd, 4th, 8th... to keep a flood short."""
        count = self._machine.bad_lines = self._machine.bad_lines + 1
        if count.bit_count() == 1:
            self._log(f"skipped {complaint} (bad lines so far: {count})")
