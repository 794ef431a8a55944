"""Small conversions of Arrow columns."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eigenwatch.models.arrays import Mask, Vector

LARGEST_EXACT = 2**53
"""A float keeps every digit of the integers up to it."""
_TRIED_FIRST = 64
_TEXTS = pa.large_string(), pa.string_view()
_BYTES = pa.binary(), pa.large_binary(), pa.binary_view()


def single(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def unencoded(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """In one piece. However it was stored, text comes out as `pa.string()`."""
    if pa.types.is_dictionary((column := single(column)).type):
        return unencoded(column.dictionary).take(column.indices)
    if column.type in _BYTES:
        texts = [cell and cell.decode(errors="replace") for cell in column.to_pylist()]
        return pa.array(texts, pa.string())
    return column.cast(pa.string()) if column.type in _TEXTS else column


def floats(column: pa.Array) -> Vector:
    """NaN for null. Unlike `to_numpy`, it does not import pandas."""
    if pa.types.is_string(column.type):
        # Arrow words an error for every cell that is no number, so let a column of them fail early.
        column[:_TRIED_FIRST].cast(pa.float64())
    if not pa.types.is_float64(column.type):
        column = column.cast(pa.float64(), safe=False)
    validity, data = column.buffers()
    values = np.frombuffer(data or b"", np.float64, len(column), 8 * column.offset)
    if not column.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(valid[column.offset : column.offset + len(column)], values, np.nan)


def flags(column: pa.Array) -> Mask:
    """False for null."""
    return np.asarray(column.fill_null(False).to_numpy(zero_copy_only=False))


def as_text(column: pa.Array) -> pa.Array:
    """Trimmed, and with a list or an object as JSON."""
    import pyarrow.compute as pc

    if pa.types.is_nested(column.type):
        cells = column.to_pylist()
        column = pa.array([None if v is None else json.dumps(v, default=str) for v in cells])
    return pc.utf8_trim_whitespace(column.cast(pa.string()))


def distinct(column: pa.Array) -> tuple[pa.Array, NDArray[Any]]:
    """Its different cells, as text, and which of them each row has."""
    encoded = as_text(column).dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()
