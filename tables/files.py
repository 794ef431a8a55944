"""A file, a folder or standard input, read once to its end: in tables, or whole."""

import contextlib
import lzma
import os
import re
import zlib
from collections.abc import Iterator, Sequence

import pyarrow as pa

from eigenwatch.models.table import Table
from eigenwatch.system.errors import InputError
from eigenwatch.tables.format import TableFormat
from eigenwatch.tables.formats.parser import Parser
from eigenwatch.tables.formats.selection import Selection, held
from eigenwatch.tables.reader import TableReader
from eigenwatch.tables.source import Progress, Request, Source, count_rows

_INDEX = re.compile(r"\s*|__index_level_\d+__")
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, pa.ArrowException)


class FileSource(Source):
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
