"""Reading a source: as tables of the fields that watches ask for, or whole."""

import contextlib
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eigenwatch.models.arrays import Table
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import as_text
from eigenwatch.tables.cells.numbers import Numbers
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.format import TIME, TableFormat
from eigenwatch.tables.formats.parser import Parser
from eigenwatch.tables.formats.selection import Selection, held
from eigenwatch.tables.pivot import LongRows, gathered, in_pieces
from eigenwatch.tables.source import Progress, Request, Source, count_rows, select_rows

_INDEX = re.compile(r"\s*|__index_level_\d+__")
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, pa.ArrowException)


class TableReader:
    """Reads the files or streams of one source.

    If `latest` gives another request, that holds from the next table on. Its fields come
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
        self._long = table_format.pivot and LongRows(table_format, self._numbers, self.faults)
        self._selection = Selection((), faults=self.faults, refresh=self._refresh)
        self._select(request)
        self._refresh()
        self._parser = Parser(self._selection, table_format)
        if table_format.time:
            from eigenwatch.tables.cells.times import Times

            self._times = Times(table_format, self.faults)

    def file(self, path: str) -> Iterator[Table]:
        """A file, a folder, or standard input for `-`."""
        tables, is_folder = self._converted(self._parser.file(path)), os.path.isdir(path)
        if self._long:
            ends = is_folder or os.path.isfile(path) or not self.faults.live
            tables = self._long.all_at_once(tables) if ends else self._long.as_they_come(tables)
        elif is_folder and self._format.time and (whole := gathered(tables)):
            # The files of a folder may each hold rows of any time.
            tables = in_pieces(select_rows(whole, np.argsort(whole[TIME], kind="stable")))
        yield from tables

    def stream(
        self, read: Callable[[int], bytes], name: str = "", same_layout: bool = True
    ) -> Iterator[Table]:
        """With `same_layout`, text without a header goes on under that of the last stream."""
        tables = self._converted(self._parser.text(read, name, same_layout))
        return self._long.as_they_come(tables) if self._long else tables

    def _refresh(self) -> None:
        selection = self._selection
        request = self._latest()
        if request and (request is not self._request or not selection.optional):
            self._select(request)
            selection.optional = [*request.fields, *request.text_fields, *request.raw_fields]
        # Once the decimal mark is a comma, 1.234 is a thousand and more.
        also_time = any(field in self._format.time for field in selection.numeric)
        selection.as_floats = self._numbers.decimal != "," and not also_time

    def _select(self, request: Request) -> None:
        self._request, selection, pivot = request, self._selection, self._format.pivot
        texts = [*request.text_fields, *((pivot.name, *pivot.keys) if pivot else ())]
        selection.numeric = [pivot.value] if pivot else request.fields
        selection.raw = () if pivot else [f for f in request.raw_fields if f not in texts]
        wanted = (*selection.numeric, *selection.raw, *texts, *self._format.time)
        selection.fields = list(dict.fromkeys(wanted))
        selection.verbatim = bool(texts or selection.raw)

    def _converted(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Table]:
        self.faults.rows_before = 0
        for batch in batches:
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for field in self._selection.optional:
                columns.setdefault(field, pa.nulls(len(batch), pa.string()))
            parts = [columns[part] for part in self._format.time]
            times = {TIME: self._times.convert(parts)} if parts else {}
            if self._long:
                table = self._long.table(columns, times, self._request)
            else:
                table = self._table(columns) | times
            self.faults.end_batch(len(batch))
            if len(batch):
                yield table
            self._refresh()

    def _table(self, columns: dict[str, pa.Array]) -> dict[str, NDArray[Any]]:
        request = self._request
        table = {field: as_text(columns[field]).to_numpy(False) for field in request.text_fields}
        with_units = (field for field in request.raw_fields if field in self._format.units)
        numeric = {field: columns[field] for field in (*request.fields, *with_units)}
        table |= self._numbers.convert(numeric, self.faults.bad_cell)
        if raw := {field: columns[field] for field in request.raw_fields if field not in table}:
            table |= self._numbers.raw(raw, self._parser.typed)
        return table


class FileSource(Source):
    """A file, a folder or standard input, read once to its end."""

    def __init__(self, path: str, table_format: TableFormat) -> None:
        self._path, self._format = path, table_format
        self.warnings: list[str] = []
        """About lines that are not rows, once it has been read."""

    def tables(self, request: Request) -> Iterator[Table]:
        name = "standard input" if self._path == "-" else self._path
        reader = TableReader(request, self._format, lambda: self.wanted)
        with explained(name):
            progress, rows = self._progress(), 0
            for table in reader.file(self._path):
                rows += count_rows(table)
                if progress:
                    self.repeated, self.position = progress.count(count_rows(table))
                yield table
            if not rows and request.on_bad_line is None:
                raise InputError("it has no rows")
        self.warnings = [f"{name}: {text}" for text in reader.faults.warnings()]

    def _progress(self) -> Progress | None:
        if self.position is None or self._path == "-" or not os.path.isfile(self._path):
            self.position = None
            return None
        with open(self._path, "rb") as file:
            progress = Progress(file.fileno(), self.position)
            progress.cover(os.fstat(file.fileno()).st_size)
        return progress


def read_whole(
    path: str,
    wanted: Sequence[str],
    table_format: TableFormat,
    choice: str | None = None,
    flag: str | None = None,
) -> tuple[pa.Table, list[str]]:
    """Every column, with any `unit` in its metadata, and the warnings. Cells of text stay text.

    `wanted` identifies the header, and the table too unless `choice`, given by `flag`, does.
    """
    selection = Selection(wanted, wanted, every_column=True, table=choice, table_flag=flag)
    faults = selection.faults

    def checked(batch: pa.RecordBatch) -> pa.Table:
        faults.end_batch(len(batch))
        return pa.Table.from_batches([batch])

    with explained(path):
        batches = Parser(selection, table_format).file(path)
        tables = held(map(checked, batches), lambda table: table.nbytes)
        if not faults.rows_before:
            raise InputError("it has no rows")
        alike = all(each.schema == tables[0].schema for each in tables)
        table = pa.concat_tables(tables, promote_options="none" if alike else "permissive")
    return table, [f"{path}: {text}" for text in faults.warnings()]


def first_rows(path: str, table_format: TableFormat, known: Sequence[str] = ()) -> pa.RecordBatch:
    """With every column but the index of a saved frame. `known` ones help to find the header."""
    with explained(path):
        for batch in Parser(Selection(known, every_column=True), table_format).file(path):
            if len(batch):
                names = enumerate(batch.schema.names)
                return batch.select([at for at, name in names if not _INDEX.fullmatch(name)])
        raise InputError("it has no rows")


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except _UNREADABLE as error:
        cause = os.strerror(code) if (code := getattr(error, "errno", None)) else str(error)
        raise InputError(f"cannot read {name}: {' '.join(cause.split())[:200]}") from error
