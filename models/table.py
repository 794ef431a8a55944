"""Rows by field name, as sources give them and watches take them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector

Table = Mapping[str, NDArray[Any]]
"""Some rows of a source, by field name."""

GAP_SPELLINGS = (
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN",
    "N/A", "NA", "NULL", "NaN", "n/a", "nan", "null", "None", "<NA>", "NaT", "nil", "missing",
    "-", "--", "–", "—", "?", ".", "\\N", "n.a.", "#DIV/0!", "#NUM!", "#VALUE!",
    "[N/A]", "[Not Supported]",
)  # fmt: skip
"""How programs write a missing value. They mean that in a file and in a pushed row alike."""


class Block(Table):
    """A table whose fields already stand side by side."""

    def __init__(self, fields: tuple[str, ...], rows: Matrix) -> None:
        self.fields, self.rows = fields, rows
        self._positions = _positions_of(fields)

    def __getitem__(self, field: str) -> Vector:
        return self.rows[:, self._positions[field]]

    def __contains__(self, field: object) -> bool:
        return field in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)


@lru_cache(maxsize=16)
def _positions_of(fields: tuple[str, ...]) -> Mapping[str, int]:
    return {name: at for at, name in enumerate(fields)}


def has_fields(table: Table, fields: Sequence[str]) -> bool:
    return (isinstance(table, Block) and table.fields == fields) or all(f in table for f in fields)


def stack_fields(table: Table, fields: Sequence[str]) -> Matrix:
    """It may share the table's memory."""
    if isinstance(table, Block) and table.fields == fields:
        return table.rows
    # Each column is copied in one piece, which is several times faster than row by row.
    return np.array([table[field] for field in fields]).T
