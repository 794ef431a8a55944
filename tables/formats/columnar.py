"""Parquet files, folders of them, Arrow files and streams, and NumPy arrays."""

import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import unencoded
from eigenwatch.tables.formats.selection import BATCH_ROWS, MAX_DEPTH, MAX_HELD_COLUMNS, Selection
from eigenwatch.tables.names import folded

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {"_delta_log/*": "Delta", ".hoodie/*": "Hudi", "metadata/*.metadata.json": "Iceberg"}

_Columns = list[tuple[str, pa.Array]]


def is_parquet(path: str | Path, start: bytes) -> bool:
    named = Path(path).suffix.lower() in (".parquet", ".pq")
    return start.startswith(b"PAR1\x15") or (named and start.startswith(b"PAR1"))


def parquet_batches(
    source: Any, selection: Selection, partition: Mapping[str, str | None] = {}
) -> Iterator[pa.RecordBatch]:
    """`partition` holds the columns that the file's folders name."""
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
        names, done, fields = file.schema_arrow.names, 0, None
        labels = {k: pa.scalar(v, "string") for k, v in partition.items() if k not in names}
        while fields is not selection.fields:  # it may change part of the way through
            fields = selection.fields
            empty = [(column.name, pa.nulls(0, column.type)) for column in file.schema_arrow]
            selected([*empty, *((k, pa.repeat(v, 0)) for k, v in labels.items())], selection)
            stored = [*dict.fromkeys(n for n in names if _is_wanted(n, selection))] or names[:1]
            batches = file.iter_batches(BATCH_ROWS, columns=stored, use_threads=False)
            for batch in itertools.islice(batches, done, None):
                more = [(name, pa.repeat(label, len(batch))) for name, label in labels.items()]
                yield selected([*_named(batch), *more], selection)
                done += 1
                if fields is not selection.fields:
                    break


def folder_batches(folder: str, selection: Selection) -> Iterator[pa.RecordBatch]:
    """Its Parquet files in natural order, with each `NAME=VALUE` folder as a column of text."""
    paths = sorted(_parquet_files(folder), key=_natural)
    if not paths:
        raise InputError("it is a folder, and holds no Parquet files")
    for path in paths:
        inner = path.relative_to(folder)
        pairs = (map(unquote, part.split("=", 1)) for part in inner.parent.parts if "=" in part)
        partition = {name: None if value == _NULL_PARTITION else value for name, value in pairs}
        try:
            yield from parquet_batches(str(path), selection, partition)
        except (InputError, pa.ArrowInvalid) as error:
            raise InputError(f"{inner}: {error}") from error


def arrow_batches(batches: Iterable[pa.RecordBatch], selection: Selection) -> Iterator[Any]:
    for batch in batches:
        batch.validate(full=True)  # pyarrow trusts a file's offsets, and bad ones crash it
        yield selected(_named(batch), selection)


def npy_batches(data: bytes) -> Iterator[pa.RecordBatch]:
    """The columns of a plain array are named 1, 2, 3..."""
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # a damaged header raises whatever Python's own parser does
        raise InputError(f"it is damaged, or an array of Python objects ({error})") from None
    names, wide = array.dtype.names, array.shape[1:] > (MAX_HELD_COLUMNS,)
    if array.ndim not in ((1,) if names else (1, 2)) or wide:
        raise InputError(f"its array has the shape {array.shape}, which is no table")
    for start in range(0, len(array), BATCH_ROWS):
        rows = array[start : start + BATCH_ROWS].astype(array.dtype.newbyteorder("="))
        columns = [(n, rows[n]) for n in names] if names else enumerate(np.atleast_2d(rows.T), 1)
        yield pa.record_batch({str(n): pa.array(c if c.ndim == 1 else [*c]) for n, c in columns})


def _parquet_files(folder: str) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for log, kind in _TABLE_LOGS.items():
        if any(Path(folder).glob(log)):
            raise InputError(
                f"the files of a {kind} table hold deleted rows too, so export it first"
            )
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            raise InputError(f"its links lead to {real} twice")
        seen.add(real)
        folders[:] = [name for name in folders if "=" in name or not name.startswith(("_", "."))]
        for path in (Path(parent, name) for name in names if not name.startswith(("_", "."))):
            if path.is_file():
                with path.open("rb") as file:
                    start = file.read(8)
                if is_parquet(path, start) or path.suffix == ".parquet":
                    yield path


def _natural(path: Path) -> list[str]:
    """So that day=2 comes before day=10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def selected(level: _Columns, selection: Selection) -> pa.RecordBatch:
    """Nested fields are named `outer.inner`, unless a less nested one has that name."""
    found: _Columns = []
    for _ in range(MAX_DEPTH):
        taken = {name for name, _ in found}
        found += [
            (name, column)
            for name, column in level
            if name not in taken
            and not (selection.every_column and pa.types.is_struct(column.type))
        ]
        level = [member for name, column in level for member in _members(name, column, selection)]
    picked = selection.pick([name for name, _ in found])
    return pa.record_batch([unencoded(found[at][1]) for _, at in picked], [t for t, _ in picked])


def _members(name: str, column: pa.Array, selection: Selection) -> _Columns:
    if pa.types.is_struct(column.type):
        return [(f"{name}.{f.name}", c) for f, c in zip(column.type, column.flatten(), strict=True)]
    if pa.types.is_map(column.type) and pa.types.is_string(column.type.key_type):
        import pyarrow.compute as pc

        # The schema does not list a map's keys, so it is taken to have those that are asked for.
        fields = (field for field in selection.fields if field.startswith(f"{name}."))
        return [(f, pc.map_lookup(column, f[len(name) + 1 :], "last")) for f in fields]
    return []


def _named(batch: pa.RecordBatch) -> _Columns:
    return list(zip(batch.schema.names, batch.columns, strict=True))


def _is_wanted(name: str, selection: Selection) -> bool:
    prefix = f"{folded(name)}."
    return selection.every_column or any(
        f"{folded(f)}.".startswith(prefix) for f in selection.fields
    )
