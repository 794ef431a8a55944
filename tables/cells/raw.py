"""A column as its source has it, for a watch that takes numbers, categories and vectors alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eigenwatch.models.table import Table
from eigenwatch.tables.cells import spelling
from eigenwatch.tables.cells.arrays import flags, floats, single, strings, unencoded

_LONG_INTEGER = r"^[+-]?\d{16,}$"


class RawValues:
    """Floats, if every cell is a number or missing. Else each is None, a float, text or a vector.

    >>> RawValues().convert({"a": pa.array(["1,5", "NA", "spam"])}, None)
    {'a': array([1.5, None, 'spam'], dtype=object)}
    """

    def __init__(self) -> None:
        self._shown: str | None = None
        """The source's decimal mark, for a column whose own cells leave it open."""

    def convert(self, columns: Mapping[str, pa.Array], decimal: str | None) -> Table:
        table, texts = {}, {}
        for field, column in columns.items():
            if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
                table[field] = floats(column)
            elif _is_numeric(getattr(column.type, "value_type", pa.string())):
                table[field] = _vectors(column)
            else:
                texts[field] = spelling.tidy(column)
        self._shown = decimal or self._shown or spelling.decimal_mark(texts.values())
        for field, cells in texts.items():
            mark = decimal or spelling.decimal_mark([cells]) or self._shown
            table[field] = _mixed(columns[field], cells, spelling.plainly(cells, mark))
        return table


def raw_values(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """For a column that stands alone."""
    return RawValues().convert({"": unencoded(single(column))}, None)[""]


def _mixed(column: pa.Array, cells: pa.Array, plain: pa.Array) -> NDArray[Any]:
    # An identifier has more digits than a float keeps.
    plain = pc.if_else(spelling.matches(plain, _LONG_INTEGER), None, plain)
    if plain.null_count == cells.null_count:
        return floats(plain)
    values = np.where(flags(plain.is_valid()), floats(plain).astype(object), strings(column))
    values[flags(cells.is_null())] = None
    return values


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _vectors(column: pa.Array) -> NDArray[Any]:
    numbers = pc.list_flatten(column).to_numpy(zero_copy_only=False)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    vectors = np.fromiter(np.split(numbers, lengths.cumsum())[:-1], object, len(column))
    vectors[flags(column.is_null())] = None
    return vectors
