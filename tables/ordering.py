"""Rows that must all be read before the first can be given."""

from collections.abc import Iterable, Iterator

import numpy as np

from eigenwatch.models.table import Table
from eigenwatch.tables.format import TIME
from eigenwatch.tables.formats.selection import check_size
from eigenwatch.tables.source import count_rows, select_rows

_TABLE_ROWS = 16_384


def in_time_order(tables: Iterable[Table]) -> Iterator[Table]:
    """The files of a folder may each hold rows of any time."""
    if whole := gathered(tables):
        yield from in_pieces(select_rows(whole, np.argsort(whole[TIME], kind="stable")))


def gathered(tables: Iterable[Table]) -> Table:
    kept, size = [], 0
    for table in tables:
        check_size(size := size + sum(values.nbytes for values in table.values()))
        kept.append(table)
    fields = [field for field in kept[-1] if all(field in t for t in kept)] if kept else []
    return {field: np.concatenate([table[field] for table in kept]) for field in fields}


def in_pieces(table: Table) -> Iterator[Table]:
    for start in range(0, count_rows(table), _TABLE_ROWS):
        yield select_rows(table, slice(start, start + _TABLE_ROWS))
