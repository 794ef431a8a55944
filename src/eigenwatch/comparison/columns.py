"""A frame or a file, as columns of the cells that a drift watch reads."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eigenwatch.api.rows import objects, raw_cell
from eigenwatch.models.arrays import Vector
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat, read_tables
from eigenwatch.tables.cells.arrays import floats, single, unencoded
from eigenwatch.tables.cells.spelling import raw_values
from eigenwatch.tables.names import find_fields
from eigenwatch.tables.reader import first_rows
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.binning import Values
from eigenwatch.watches.drift.bins.vectors import as_vector

_SAMPLED = 20_000
"""So many rows choose the bins. All are counted."""
_STORED = {
    "numbers": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "booleans": (pa.types.is_boolean,),
    "durations": (pa.types.is_duration,),
    "times": (pa.types.is_timestamp, pa.types.is_date, pa.types.is_time),
}
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DURATION = re.compile(
    r"(?:(-?\d+) days?,? ?\+?)?(?:(\d+):(\d\d):(\d\d(?:\.\d+)?))?"
    r"|P(-?\d+)DT(\d+)H(\d+)M(\d+(?:\.\d+)?)S"
)
"""As pandas and Python write one in CSV, and pandas in JSON."""


@lru_cache(maxsize=4)
def sampled(rows: int) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, _SAMPLED), replace=False))


@dataclass(frozen=True)
class Column:
    cells: codes.Column
    picks: NDArray[np.integer] | None = None
    """If set, the cells are the distinct ones, and this has each row's."""
    stored: str = ""
    """What its source says that it holds, if it says."""

    def __len__(self) -> int:
        return len(self.cells if self.picks is None else self.picks)

    def at(self, rows: NDArray[np.intp] | slice) -> codes.Column:
        return self.cells[rows if self.picks is None else self.picks[rows]]

    def codes(self, rows: NDArray[np.intp] | slice = slice(None)) -> Vector:
        if self.picks is None or len(picks := self.picks[rows]) < len(self.cells):
            return codes.encode(self.at(rows))
        found: Vector = codes.encode(self.cells)[picks]
        return found

    @cached_property
    def sample(self) -> Vector:
        """The codes of the same rows in every column. A list that was saved as text is a list."""
        found = self.codes(rows := sampled(len(self)))
        texts = np.flatnonzero(codes.is_text(found))
        if len(texts) and as_vector(self.at(rows[texts[:1]])[0]) is not None:
            found[texts] = codes.LIST
        return found

    @cached_property
    def type(self) -> str:
        """As a drift watch would infer it, or "" if it is empty."""
        return "" if (self.sample >= codes.MISSING).all() else Values.of(self.sample, None, {}).type

    def like(self, other: "Column") -> "Column":
        """Text is read as seconds beside durations. Elsewhere, "30 days" is a category."""
        if other.stored != "durations" or self.stored or self.cells.dtype != object:
            return self
        return replace(self, cells=objects(map(_seconds, self.cells)))


def _seconds(cell: Any) -> Any:
    if not (isinstance(cell, str) and cell and (found := _DURATION.fullmatch(cell))):
        return cell
    parts = zip(found.groups("0"), (86_400, 3_600, 60, 1) * 2, strict=True)
    return sum(float(count) * unit_s for count, unit_s in parts)


@dataclass(frozen=True, slots=True)
class Frame:
    names: list[str]
    read: Callable[[Sequence[str]], Mapping[str, Column]]

    def named_like(self, other: "Frame") -> "Frame":
        """Case and spacing in a name matter only to break a tie, as they do in a watch."""
        own = {name: self.names[at] for name, at in find_fields(other.names, self.names).items()}
        theirs = {mine: name for name, mine in own.items()}

        def read(names: Sequence[str]) -> dict[str, Column]:
            found = self.read([own.get(name, name) for name in names])
            return dict(zip(names, found.values(), strict=True))

        return Frame([theirs.get(name, name) for name in self.names], read)


def as_frame(rows: Any, table_format: TableFormat, known: Sequence[str] = ()) -> Frame:
    """The `known` names help to find a file's header."""
    if isinstance(rows, str | os.PathLike):
        return _file(os.fspath(rows), table_format, known)
    parts = _parts(rows)
    columns, names = {str(name): cells for name, cells in parts}, [str(name) for name, _ in parts]
    if len(columns) < len(parts):
        raise InputError(f"several columns are named {max(names, key=names.count)!r}")
    if len({len(cells) for cells in columns.values()}) > 1:
        raise InputError("the columns are of unlike lengths")
    return Frame(names, lambda names: {name: _column(columns[name]) for name in names})


def _parts(rows: Any) -> list[tuple[Any, Any]]:
    if hasattr(rows, "iloc"):
        return list((rows if rows.ndim == 2 else rows.to_frame()).items())
    if hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "schema"):
        try:
            table = pa.table(rows)
        except pa.ArrowInvalid as error:
            raise InputError(f"a column has a type that Arrow lacks; cast it ({error})") from None
        return list(zip(table.column_names, table.columns, strict=True))
    if isinstance(rows, Mapping) and all(np.iterable(cells) for cells in rows.values()):
        return list(rows.items())
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        return [(key, [row.get(key) for row in rows]) for key in keys]
    if isinstance(rows, list | tuple):
        rows = np.array(rows, object)
    if isinstance(rows, np.ndarray) and rows.dtype.names:
        return [(name, rows[name]) for name in rows.dtype.names]
    if isinstance(rows, np.ndarray) and rows.ndim in (1, 2):
        return list(enumerate(np.atleast_2d(rows.T), 1))
    raise InputError(
        f"cannot compare a {type(rows).__name__}: give a frame, an array, a dict of columns, "
        "a list of dicts or the path of a file"
    )


def _column(cells: Any) -> Column:
    try:
        is_arrow = isinstance(cells, pa.ChunkedArray | pa.Array)
        array = unencoded(single(cells if is_arrow else pa.array(cells, from_pandas=True)))
    except (pa.ArrowException, OverflowError, TypeError):  # cells of several types
        return Column(objects(map(raw_cell, cells)))
    if isinstance(array.type, pa.BaseExtensionType):  # such as a UUID, an interval or a period
        return Column(objects(map(raw_cell, array.to_pylist() if is_arrow else cells)))
    stored = _stored(array.type)
    if stored == "times":
        return Column(np.where(array.is_null(), np.nan, 0.0), None, stored)
    if stored == "durations":
        return Column(floats(array.cast(pa.int64())) / _PER_SECOND[array.type.unit], None, stored)
    if stored == "numbers":
        values = floats(array)
        if not pa.types.is_integer(array.type) or not (abs(values) >= codes.EXACT_INTEGERS).any():
            return Column(values, None, stored)
    elif stored not in ("text", "booleans"):
        return Column(raw_values(array))
    distinct = array.dictionary_encode(null_encoding="encode")
    return Column(objects(distinct.dictionary.to_pylist()), distinct.indices.to_numpy(), stored)


def _stored(kind: pa.DataType) -> str:
    return next((name for name, tests in _STORED.items() if any(t(kind) for t in tests)), "")


def _file(path: str, table_format: TableFormat, known: Sequence[str]) -> Frame:
    if path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
        raise InputError(f"{path}: a pipe cannot be read twice, so save it as a file")
    fields = first_rows(path, table_format, known).schema
    stored = {f.name: _stored(f.type) for f in fields}
    if set(stored.values()) == {"text"}:  # as is every cell of a CSV file
        stored = dict.fromkeys(stored, "")

    def read(names: Sequence[str]) -> dict[str, Column]:
        tables = list(read_tables(path, (), table_format, raw_fields=names))
        cells = {name: np.concatenate([table[name] for table in tables]) for name in names}
        for f in fields:
            if f.name in cells and pa.types.is_duration(f.type):  # in seconds, as a frame's are
                cells[f.name] = cells[f.name].astype(float) / _PER_SECOND[f.type.unit]
        return {name: replace(_column(cells[name]), stored=stored[name]) for name in names}

    return Frame(list(stored), read)
