"""Every reader of rows: for nodes, replays, baselines and catalogues.

Readers are imported when used: pyarrow adds 22 MB, which a node that parses nothing should not pay.
"""

import logging
from collections.abc import Callable, Iterator, Sequence

from eigenwatch.models.arrays import Table
from eigenwatch.tables.format import TIME, OnBadLine, TableFormat
from eigenwatch.tables.source import Request

__all__ = ["TIME", "OnBadLine", "TableFormat", "column_names", "read_tables"]


def read_tables(
    source: str,
    fields: Sequence[str],
    table_format: TableFormat,
    on_bad_line: OnBadLine | None = None,
    text_fields: Sequence[str] = (),
    raw_fields: Sequence[str] = (),
    on_warning: Callable[[str], None] = logging.getLogger("eigenwatch").warning,
) -> Iterator[Table]:
    """Read a path, or standard input for `-`. Numbers are float64, with NaN for missing ones.

    A bad line raises InputError; given `on_bad_line`, it becomes an incomplete row instead.
    `text_fields` come as arrays of `str | None`, with a list as JSON. An empty CSV cell is "".
    `on_warning` hears at the end of lines that were skipped because they are not rows.
    """
    from eigenwatch.tables.reader import FileSource

    file = FileSource(source, table_format)
    yield from file.tables(Request(fields, text_fields, on_bad_line, raw_fields=raw_fields))
    for warning in file.warnings:
        on_warning(warning)


def column_names(path: str, table_format: TableFormat) -> list[str]:
    """Those that a file's first rows have, with nested ones as `outer.inner`."""
    from eigenwatch.tables.reader import first_rows

    return list(first_rows(path, table_format).schema.names)
