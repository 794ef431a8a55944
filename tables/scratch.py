"""Tables that have been read once, kept on disk for a replay's nodes to read again."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eigenwatch.models.table import Table
from eigenwatch.tables.cells.arrays import floats

SUFFIX = ".eigenwatch-rows"
_RAW = {float: pa.float64(), str: pa.string(), np.ndarray: pa.list_(pa.float64())}
"""A raw field is kept as a struct, with a member for each kind of value."""


def append_table(path: Path, table: Table, raw_fields: Sequence[str] = ()) -> None:
    """As an Arrow stream, with no file held open."""
    columns = [
        _raw_column(values) if field in raw_fields else _column(values)
        for field, values in table.items()
    ]
    batch = pa.RecordBatch.from_arrays(columns, list(table))
    with path.open("ab") as file:
        if not file.tell():
            file.write(batch.schema.serialize())
        file.write(batch.serialize())


def stored_tables(path: str) -> Iterator[Table]:
    with pa.OSFile(path) as file, pa.ipc.open_stream(file) as batches:
        for batch in batches:
            yield dict(zip(batch.schema.names, map(_values, batch.columns), strict=True))


def _column(values: NDArray[Any]) -> pa.Array:
    return pa.array(values, pa.string() if values.dtype == object else pa.float64())


def _raw_column(values: NDArray[Any]) -> pa.Array:
    cells = values.tolist()
    if any(isinstance(cell, np.ndarray) for cell in cells):
        cells = [cell.astype(float) if isinstance(cell, np.ndarray) else cell for cell in cells]
    members = [
        pa.array([cell if isinstance(cell, kind) else None for cell in cells], arrow_type)
        for kind, arrow_type in _RAW.items()
    ]
    return pa.StructArray.from_arrays(members, [kind.__name__ for kind in _RAW])


def _values(column: pa.Array) -> NDArray[Any]:
    if pa.types.is_string(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    if not pa.types.is_struct(column.type):
        return floats(column)
    numbers, *others = column.flatten()
    if all(member.null_count == len(member) for member in others):
        return floats(numbers)
    values = floats(numbers).astype(object)
    values[np.isnan(floats(numbers))] = None
    for member in others:
        valid = member.is_valid().to_numpy(zero_copy_only=False)
        values[valid] = member.drop_null().to_numpy(zero_copy_only=False)
    return values
