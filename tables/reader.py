"""The batches of any format, as tables of the fields that a node's watches ask for."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from numpy.typing import NDArray

from eigenwatch.models.table import Table
from eigenwatch.tables.cells.arrays import strings
from eigenwatch.tables.cells.numbers import Numbers
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.format import TIME, TableFormat
from eigenwatch.tables.formats.parser import Batches, Parser, calling
from eigenwatch.tables.formats.selection import Selection
from eigenwatch.tables.ordering import in_time_order
from eigenwatch.tables.source import Request

if TYPE_CHECKING:
    from eigenwatch.tables.cells.raw import RawValues
    from eigenwatch.tables.cells.times import Times
    from eigenwatch.tables.pivot import LongRows


class TableReader:
    """Reads the files or streams of one source.

    If `latest` gives another request, that holds from the next table on. Fields that it adds come
    as missing values where the source lacks them.
    """

    def __init__(
        self,
        request: Request,
        table_format: TableFormat,
        latest: Callable[[], Request | None] = lambda: None,
    ) -> None:
        self.faults = Faults(request.on_bad_line)
        self._format = table_format
        self._latest = latest
        self._numbers = Numbers(table_format)
        self._selection = Selection(())
        self._select(request)
        self._first_fields = self._selection.fields
        self._parser = Parser(self._selection, table_format, self.faults)

    def file(self, path: str) -> Iterator[Table]:
        """A file, a folder, or standard input for `-`."""
        tables = self._converted(self._parser.file(path, self._follow))
        is_folder = os.path.isdir(path)
        if self._format.pivot:
            ends = is_folder or os.path.isfile(path) or not self.faults.live
            return self._long.all_at_once(tables) if ends else self._long.as_they_come(tables)
        return in_time_order(tables) if is_folder and self._format.time else tables

    def stream(
        self, read: Callable[[int], bytes], name: str = "", same_layout: bool = True
    ) -> Iterator[Table]:
        """With `same_layout`, text without a header goes on under that of the last stream."""
        tables = self._converted(self._parser.text(calling(read, self._follow), name, same_layout))
        yield from self._long.as_they_come(tables) if self._format.pivot else tables

    def _follow(self) -> None:
        if (request := self._latest()) and request is not self._request:
            self._select(request)
            fields = self._selection.fields
            self._selection.optional = [f for f in fields if f not in self._first_fields]

    def _select(self, request: Request) -> None:
        self._request, selection, pivot = request, self._selection, self._format.pivot
        texts = [*request.text_fields, *((pivot.name, *pivot.keys) if pivot else ())]
        selection.numeric = [pivot.value] if pivot else request.fields
        selection.raw = () if pivot else [f for f in request.raw_fields if f not in texts]
        wanted = (*selection.numeric, *selection.raw, *texts, *self._format.time)
        selection.fields = list(dict.fromkeys(wanted))
        selection.verbatim = bool(texts)
        self._allow_floats()

    def _allow_floats(self) -> None:
        # Once the decimal mark is a comma, 1.234 is a thousand and more.
        also_time = any(field in self._format.time for field in self._selection.numeric)
        self._selection.as_floats = self._numbers.decimal != "," and not also_time

    def _converted(self, batches: Batches) -> Iterator[Table]:
        self.faults.rows_before = 0
        for batch in batches:
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for field in self._selection.optional:
                columns.setdefault(field, pa.nulls(len(batch), pa.string()))
            table = (
                self._long.table(columns, self._request)
                if self._format.pivot
                else self._table(columns)
            )
            if self._format.time:
                parts = [columns[part] for part in self._format.time]
                table[TIME] = self._times.convert(parts)
            self.faults.end_batch(len(batch))
            self._allow_floats()
            if len(batch):
                yield table
            self._follow()

    def _table(self, columns: dict[str, pa.Array]) -> dict[str, NDArray[Any]]:
        request = self._request
        table = {field: strings(columns[field]) for field in request.text_fields}
        with_units = (field for field in request.raw_fields if field in self._format.units)
        numeric = {field: columns[field] for field in (*request.fields, *with_units)}
        table |= self._numbers.convert(numeric, self.faults.bad_cell)
        if raw := {field: columns[field] for field in request.raw_fields if field not in table}:
            table |= self._raw.convert(raw, self._numbers.decimal)
        return table

    @cached_property
    def _raw(self) -> "RawValues":
        from eigenwatch.tables.cells.raw import RawValues

        return RawValues()

    @cached_property
    def _times(self) -> "Times":
        from eigenwatch.tables.cells.times import Times

        return Times(self._format, self.faults)

    @cached_property
    def _long(self) -> "LongRows":
        from eigenwatch.tables.pivot import LongRows

        return LongRows(self._format, self._numbers, self.faults)
