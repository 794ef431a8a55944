"""Parquet files, folders of them, and Arrow files and streams."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import nested_column, unencoded
from eigenwatch.tables.formats.selection import MAX_DEPTH, Selection

_BATCH_ROWS = 16_384
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {"_delta_log/*": "Delta", ".hoodie/*": "Hudi", "metadata/*.metadata.json": "Iceberg"}

_Path = tuple[Any, ...]
"""A column's position, and then those within its nested fields, or a key of a map."""


def is_parquet(path: str | Path, start: bytes) -> bool:
    named = Path(path).suffix.lower() in (".parquet", ".pq")
    return start.startswith(b"PAR1\x15") or (named and start.startswith(b"PAR1"))


def parquet_batches(
    source: Any, selection: Selection, partition: Mapping[str, str | None] = {}
) -> Iterator[pa.RecordBatch]:
    """`partition` holds the columns that the file's folders name."""
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
        schema, rows_done, fields = file.schema_arrow, 0, None
        partition = {name: value for name, value in partition.items() if name not in schema.names}
        whole = pa.schema([*schema, *((name, pa.string()) for name in partition)])
        while fields is not selection.fields:  # it may change part of the way through
            fields, rows_seen = selection.fields, 0
            picked = _picked(whole, selection)
            outer = sorted({path[0] for _, path in picked})
            stored = [schema.names[at] for at in outer if at < len(schema)] or schema.names[:1]
            for batch in file.iter_batches(_BATCH_ROWS, columns=stored, use_threads=False):
                if (rows_seen := rows_seen + len(batch)) <= rows_done:
                    continue
                for name, value in partition.items():
                    batch = batch.append_column(
                        name, pa.repeat(pa.scalar(value, "string"), len(batch))
                    )
                yield _selected(batch, ((t, (whole.names[p[0]], *p[1:])) for t, p in picked))
                rows_done = rows_seen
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
        yield _selected(batch, _picked(batch.schema, selection))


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


def _picked(schema: pa.Schema, selection: Selection) -> list[tuple[str, _Path]]:
    """Nested fields are named `outer.inner`, unless a less nested one has that name."""
    level: list[tuple[str, _Path, Any]] = [(f.name, (at,), f.type) for at, f in enumerate(schema)]
    found: list[tuple[str, _Path]] = []
    for _ in range(MAX_DEPTH):
        taken = {name for name, _ in found}
        found += [
            (name, path)
            for name, path, kind in level
            if name not in taken and not (selection.every_column and pa.types.is_struct(kind))
        ]
        level = [
            (f"{name}.{inner}", (*path, step), inner_kind)
            for name, path, kind in level
            for inner, step, inner_kind in _members(name, kind, selection)
        ]
    return [(title, found[at][1]) for title, at in selection.pick([name for name, _ in found])]


def _members(name: str, kind: pa.DataType, selection: Selection) -> list[tuple[str, Any, Any]]:
    """The schema does not list a map's keys, so it is taken to have those that are asked for."""
    if pa.types.is_map(kind) and pa.types.is_string(kind.key_type):
        keys = (f.removeprefix(f"{name}.") for f in selection.fields if f.startswith(f"{name}."))
        return [(key, key, kind.item_type) for key in keys]
    return [(f.name, at, f.type) for at, f in enumerate(kind if pa.types.is_struct(kind) else ())]


def _selected(batch: pa.RecordBatch, picked: Iterable[tuple[str, _Path]]) -> Any:
    titles, paths = zip(*picked, strict=True)
    columns = [unencoded(nested_column(batch, path)) for path in paths]
    return pa.RecordBatch.from_arrays(columns, list(titles))
