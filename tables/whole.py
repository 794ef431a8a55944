"""Every column of a file at once, as a catalogue needs. Cells of text stay text."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells import spelling
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.files import explained
from eigenwatch.tables.format import TableFormat
from eigenwatch.tables.formats.parser import Parser
from eigenwatch.tables.formats.selection import Selection, held

_ROWS_SHOWING_MARK = 200


@dataclass(frozen=True, slots=True)
class WholeTable:
    table: pa.Table
    """A field's metadata has its `unit`, if the file states one."""
    decimal: str | None
    warnings: list[str]


def read_whole(
    path: str,
    wanted: Sequence[str],
    table_format: TableFormat,
    choice: str | None = None,
    flag: str | None = None,
) -> WholeTable:
    """`wanted` identifies the header, and the table too unless `choice`, given by `flag`, does."""
    selection = Selection(wanted, wanted, every_column=True, table=choice, table_flag=flag)
    faults, tables = Faults(), []
    with explained(path):
        for batch in held(Parser(selection, table_format, faults).file(path)):
            faults.end_batch(len(batch))
            tables.append(pa.Table.from_batches([batch]))
        if not faults.rows_before:
            raise InputError("it has no rows")
        alike = all(each.schema == tables[0].schema for each in tables)
        table = pa.concat_tables(tables, promote_options="none" if alike else "permissive")
    remarks = (table.schema.metadata or {}).get(b"warnings", b"").decode().splitlines()
    warnings = [f"{path}: {text}" for text in remarks + faults.warnings()]
    return WholeTable(table, table_format.decimal or _decimal_mark(table), warnings)


def first_names(path: str, table_format: TableFormat) -> list[str]:
    selection = Selection((), every_column=True)
    with explained(path):
        for batch in Parser(selection, table_format, Faults()).file(path):
            return list(batch.schema.names)
        raise InputError("it has no rows")


def _decimal_mark(table: pa.Table) -> str | None:
    """One column may leave 2,164 in doubt, where the others beside it do not."""
    head = table.slice(0, _ROWS_SHOWING_MARK).columns
    texts = (column.combine_chunks() for column in head if pa.types.is_string(column.type))
    return spelling.decimal_mark(map(spelling.tidy, texts))
