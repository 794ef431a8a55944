"""Whatever a program calls rows, as a table of the fields that are watched."""

import enum
import json
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Block, Matrix, Table
from eigenwatch.system.errors import InputError
from eigenwatch.tables.names import find_fields, require_fields

_find_fields = lru_cache(maxsize=64)(find_fields)
"""A program pushes the same names again and again, and matching them costs more than a batch."""

PLAIN = frozenset({float, str, int, bool, type(None)})
"""Cells of these types are kept as they are."""


@dataclass(slots=True)
class Habits:
    """What a program pushes. It outlasts a change of watches, for which it was not written."""

    columns: tuple[str, ...] = ()
    """Those of its first watches, in the order of a row without names."""
    lacking: frozenset[str] | None = None
    """Those of them that its first push did not have. None until then."""
    strict: bool = True
    """Whether that first push is refused, since a column's name may be a typo."""


@dataclass(frozen=True, slots=True)
class Wanted:
    """The fields to take from a push, by how the watches read them."""

    numbers: tuple[str, ...]
    texts: tuple[str, ...] = ()
    raw: tuple[str, ...] = ()
    habits: Habits = field(default_factory=Habits)

    @property
    def names(self) -> tuple[str, ...]:
        return *self.numbers, *self.texts, *self.raw

    @property
    def columns(self) -> tuple[str, ...]:
        return self.habits.columns or self.names

    def positions(self, names: Sequence[Any], records: bool = False) -> dict[str, int]:
        """A field that is absent without an error is a gap, as is a record's absent feature."""
        names, habits = tuple(map(str, names)), self.habits
        found = _find_fields(self.names, names)
        absent = {*self.columns} - {*found, *(habits.lacking or ())}
        absent -= {*self.raw} if records and found else set()
        if found and habits.lacking is None:
            habits.lacking = frozenset(absent)
            absent = absent if habits.strict else set()
        if absent:
            require_fields([name for name in self.names if name in absent], names)
        return found


def as_table(rows: Any, wanted: Wanted) -> Table:
    """Named columns are matched by name, and others by position. It may share the rows' memory."""
    if hasattr(rows, "iloc") and rows.ndim == 2:
        return _from_pandas(rows, wanted)
    if hasattr(rows, "schema") and hasattr(rows, "__arrow_c_stream__"):
        return _from_arrow(rows, wanted)
    if isinstance(rows, np.ndarray) and (names := rows.dtype.names):
        cells = {name: rows[names[at]] for name, at in wanted.positions(names).items()}
        return _from_columns(cells, len(rows), wanted)
    if _is_record(rows):
        return _from_records([rows], wanted)
    if isinstance(rows, list | tuple) and all(map(_is_record, rows)):
        return _from_records(rows, wanted)
    if texts := [name for name in wanted.texts if name in wanted.columns]:
        raise InputError(f"text must come by name: push dicts or a frame with {texts[0]!r}")
    return _from_positions(rows, wanted)


def _from_positions(rows: Any, wanted: Wanted) -> Table:
    matrix, fields = _floats(rows, "the rows"), wanted.columns
    if matrix.ndim in (1, 2) and matrix.shape[-1] > 1 and fields == wanted.raw[:1]:
        vectors = np.atleast_2d(matrix)
        return _from_columns({fields[0]: vectors}, len(vectors), wanted)
    if matrix.ndim not in (1, 2) or matrix.shape[-1] != len(fields):
        raise InputError(
            f"expected one row, or a 2-D array of rows, with a value for each of "
            f"{', '.join(fields[:12])}{', ...' * (len(fields) > 12)}; got the shape {matrix.shape}"
        )
    block = Block(fields, matrix.reshape(-1, len(fields)))
    return block if fields == wanted.names else _from_columns(block, len(block.rows), wanted)


def _from_pandas(frame: Any, wanted: Wanted) -> Table:
    found = wanted.positions(frame.columns.tolist())
    positions = list(found.values())
    chosen = frame if positions == list(range(frame.shape[1])) else frame.iloc[:, positions]
    plain = [kind.kind in "fiub" for kind in chosen.dtypes]
    if all(plain) and tuple(found) == wanted.numbers == wanted.names:
        return Block(wanted.numbers, chosen.to_numpy(np.float64, na_value=np.nan))
    cells = {
        name: column.to_numpy()
        if isinstance(column.dtype, np.dtype) and numeric
        else column.to_numpy(object, na_value=None)
        for name, (_, column), numeric in zip(found, chosen.items(), plain, strict=True)
    }
    return _from_columns(cells, len(frame), wanted)


def _from_arrow(frame: Any, wanted: Wanted) -> Table:
    import pyarrow as pa

    from eigenwatch.tables.cells.spelling import raw_values

    table, cells = pa.table(frame), {}
    for name, position in wanted.positions(table.column_names).items():
        column = table.column(position)
        if name in wanted.raw:
            cells[name] = raw_values(column)
        elif pa.types.is_primitive(column.type) and name in wanted.numbers:
            cells[name] = column.to_numpy()
        else:
            cells[name] = column.to_pylist()
    return _from_columns(cells, len(table), wanted)


def _from_records(rows: Sequence[Any], wanted: Wanted) -> Table:
    """A record without a key has a missing value, so long as another record has the key."""
    records = [
        row._asdict() if isinstance(row, tuple) and hasattr(row, "_asdict") else row for row in rows
    ]
    keys = list(dict.fromkeys(key for record in records for key in record.keys()))  # noqa: SIM118
    found = wanted.positions(keys, records=True) if records else {}
    cells = {name: [record.get(keys[at]) for record in records] for name, at in found.items()}
    return _from_columns(cells, len(records), wanted)


def _from_columns(cells: Mapping[str, Any], rows: int, wanted: Wanted) -> Table:
    gaps = [None] * rows
    table = {name: objects(map(_text, cells.get(name, gaps))) for name in wanted.texts}
    table |= {name: _raw(cells.get(name, gaps)) for name in wanted.raw}
    for name in wanted.numbers:
        table[name] = _floats(cells.get(name, gaps), f"column {name!r}")
        if table[name].ndim != 1:
            raise InputError(f"a dict is one row, so {name!r} must be one number; or push a frame")
    return table


def _is_record(row: Any) -> bool:
    """A dict, a named tuple, or a row of a pandas frame."""
    return isinstance(row, Mapping) or hasattr(row, "_asdict") or hasattr(row, "iloc")


def _floats(values: Any, what: str) -> Matrix:
    try:
        array = np.asanyarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        floats = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"cannot read {what} as numbers: {error}") from error
    return np.asarray(floats if type(floats) is np.ndarray else np.ma.filled(floats, np.nan))


def _raw(cells: Any) -> NDArray[Any]:
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind == "f":
        return _floats(cells, "the rows")
    return objects(map(raw_cell, cells))


def _text(cell: Any) -> str | None:
    """As a JSON Lines source gives it, so that a label may be a list."""
    cell = cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    cell = list(cell) if isinstance(cell, set | frozenset) else cell
    return cell if cell is None or isinstance(cell, str) else json.dumps(cell, default=str)


def objects(cells: Iterable[Any]) -> NDArray[Any]:
    """One item for each cell, even if the cells are vectors."""
    return np.fromiter(cells, object)


def raw_cell(cell: Any) -> Any:
    """None, a number, text, or a vector of its own. It takes anything, so a request never fails.

    >>> raw_cell(np.array(["earn"])), raw_cell([[1, 2]]).tolist(), raw_cell(["earn", "acq"])
    ('earn', [1.0, 2.0], '["earn", "acq"]')
    """
    if type(cell) in PLAIN:
        return cell
    if isinstance(cell, np.floating):
        return float(cell)
    if isinstance(cell, np.generic):
        return raw_cell(cell.item())
    if isinstance(cell, list | tuple) or hasattr(cell, "__array__"):
        return _from_sequence(cell)
    if isinstance(cell, enum.Enum):
        return raw_cell(cell.value)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return None if str(cell) in ("<NA>", "NaT") else str(cell)


def _from_sequence(cell: Any) -> Any:
    if type(cell) is list and len(cell) > 1:
        try:  # several times faster than numpy's reading of a list
            return np.frombuffer(struct.pack(f"{len(cell)}d", *cell))
        except struct.error:
            pass
    try:
        # A model gives one request's answer as a batch of one. A tensor may track gradients.
        array = np.asarray(cell.tolist() if hasattr(cell, "detach") else cell).squeeze()
        if array.ndim == 0:
            return raw_cell(array.item())
        if array.dtype.kind in "fiubO":
            return array.astype(np.float32)
        return json.dumps(array.tolist(), default=str)
    except (TypeError, ValueError, OverflowError):
        return str(cell)
