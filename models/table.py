"""Rows by field name, as sources give them and watches take them."""

import re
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
    "-", "--", "–", "—", "?", ".", "\\N", "n.a.", "[N/A]", "[Not Supported]",
)  # fmt: skip
"""How programs write a missing value where a number should be, or in a file that has no nulls."""
SHEET_ERROR = r"#(?:¡?[A-ZÀ-ÞĀ-ŽЁ-Я][A-ZÀ-ÞĀ-ŽЁ-Я/0_. ]*!|¿?[A-ZÀ-ÞĀ-ŽЁ-Я]+\?|N/?[ABDV]|I/T|Н/Д|"
SHEET_ERROR += r"SAKNAS|PUUTTUU|HIÁNYZIK|YOK|NEDOSTUPNÝ|####+)|Err:5\d\d"
"""A spreadsheet's error values, in its many languages. They are gaps too."""
DOUBTFUL = "\0"
"""Stands before a raw cell of a text file that may be a gap or a word, such as NA."""


def is_gap(cell: str) -> bool:
    """
    >>> [is_gap(cell) for cell in ("na", "#¡VALOR!", "#Н/Д", "#1", "#FF0000")]
    [True, True, True, False, False]
    """
    return cell.lower() in map(str.lower, GAP_SPELLINGS) or bool(re.fullmatch(SHEET_ERROR, cell))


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
