"""From the user's files to one scratch file of checked rows for each node."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import msgpack
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from eigenwatch.models.arrays import Table, Vector
from eigenwatch.node.intake.feed import request_of
from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.times import iso_date
from eigenwatch.tables import TIME, TableFormat, read_tables
from eigenwatch.tables.names import ENCODING_HINT, UNDECODED, as_label
from eigenwatch.tables.source import count_rows, select_rows

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|jsonl|ndjson|json|parquet|pq))?(\.\w{2,3})?$", re.I)
_LONG_NAME = 20
_FALLS_ALLOWED = 10
"""So many late rows say nothing about a file's order."""
_NEIGHBOURS = 2
_STRAY_INTERVALS = 1_000

_Pieces = Iterable[tuple[str, Table]]
"""Tables, each with the name of its node."""


class NodeSource(NamedTuple):
    name: str
    path: str
    rows: int


@dataclass(frozen=True, slots=True)
class Inputs:
    """Reads everything before any node starts, so that bad input fails at once."""

    watches: Sequence[Watch]
    table_format: TableFormat
    scratch: Path
    most_nodes: int
    warnings: list[str] = field(default_factory=list)

    def sources(self, files: Sequence[str], by: str | None, nodes: int | None) -> list[NodeSource]:
        """A node for each file, for each value of the column `by`, or of `nodes` in turn."""
        if by is None and nodes is None:
            self._check_count(len(files))
            named = zip(node_names(files), files, strict=True)
            return self.store((name, table) for name, file in named for table in self._read(file))
        if len(files) > 1:
            raise InputError(f"--by and --nodes split one file, not {len(files)}")
        if by is not None and nodes is not None:
            raise InputError("split the file with --by or with --nodes, not both")
        if by is not None:
            return self.store(self._by_value(files[0], by))
        return self.store(self._in_turn(files[0], nodes or 0))

    def _read(self, file: str, *also: str) -> Iterator[Table]:
        asked, warn = request_of(self.watches), self.warnings.append
        texts, raw = (*asked.text_fields, *also), asked.raw_fields
        return read_tables(file, asked.fields, self.table_format, None, texts, raw, warn)

    def _by_value(self, file: str, column: str) -> _Pieces:
        asked, seen, any_named = request_of(self.watches), 0, False
        if column in asked.fields:
            raise InputError(f"the column {column!r} cannot both be watched and name the nodes")
        unwatched = {column} - {*asked.text_fields, *asked.raw_fields}
        for table in self._read(file, column):
            rows_of = defaultdict(list)
            for row, value in enumerate(table[column]):
                rows_of[as_label(value)].append(row)
            for row in rows_of.pop("", ()):
                if not _is_blank(table, row):
                    place = f"{file}: row {seen + row + 1:,}"
                    raise InputError(f"{place} has no {column!r}, so it belongs to no node")
            watched = {key: values for key, values in table.items() if key not in unwatched}
            for value, rows in rows_of.items():
                if UNDECODED in value:  # two nodes could differ only in the letters that were lost
                    place = f"{file}: row {seen + rows[0] + 1:,}"
                    raise InputError(f"{place} has the {column!r} {value!r}: {ENCODING_HINT}")
                yield value, select_rows(watched, np.array(rows))
            seen, any_named = seen + count_rows(table), any_named or bool(rows_of)
        if not any_named:
            raise InputError(f"{file}: it has only blank rows")

    def _in_turn(self, file: str, nodes: int) -> _Pieces:
        self._check_count(nodes)
        seen = 0
        for table in self._read(file):
            count = count_rows(table)
            for first in range(min(nodes, count)):
                yield f"node{(seen + first) % nodes}", select_rows(table, slice(first, None, nodes))
            seen += count
        if seen < nodes:
            raise InputError(f"{file}: it has {seen} rows, too few for {nodes} nodes")

    def store(self, pieces: _Pieces) -> list[NodeSource]:
        span_s = min((watch.span_s for watch in self.watches if watch.span_s), default=math.inf)
        nodes: dict[str, tuple[Path, _Timeline]] = {}
        rows: Counter[str] = Counter()
        for name, table in pieces:
            if name not in nodes:
                limits.check_name(name, "node")
                self._check_count(len(nodes) + 1)
                nodes[name] = self.scratch / str(len(nodes)), _Timeline(name, span_s)
            path, timeline = nodes[name]
            times = {TIME: timeline.mend(table[TIME])} if TIME in table else {}
            append_table(path, {**table, **times})
            rows[name] += count_rows(table)
        return [NodeSource(name, str(path), rows[name]) for name, (path, _) in nodes.items()]

    def _check_count(self, nodes: int) -> None:
        if not 1 <= nodes <= self.most_nodes:
            raise InputError(f"this command takes 1 to {self.most_nodes:,} nodes")


def append_table(path: Path, table: Table) -> None:
    """As its length and then msgpack, in which floats and vectors are bare bytes."""
    columns = {key: c.tolist() if c.dtype == object else c for key, c in table.items()}
    data = msgpack.encode(columns, enc_hook=lambda numbers: np.asarray(numbers, float).tobytes())
    try:
        with path.open("ab") as file:
            file.writelines((len(data).to_bytes(8), data))
    except OSError as error:
        raise InputError(f"cannot keep rows in {path.parent} ($TMPDIR): {error.strerror}") from None


def stored_tables(path: str) -> Iterator[Table]:
    """It holds no file open, since a process may have fewer of those than a replay has nodes."""
    offset = 0
    while offset < os.path.getsize(path):
        with open(path, "rb") as file:
            file.seek(offset)
            columns = msgpack.decode(file.read(int.from_bytes(file.read(8))))
            offset = file.tell()
        yield {key: _array(cells) for key, cells in columns.items()}


def _array(cells: bytes | list[Any]) -> NDArray[Any]:
    if isinstance(cells, bytes):
        return np.frombuffer(cells)
    return np.fromiter((np.frombuffer(c) if isinstance(c, bytes) else c for c in cells), object)


class _Timeline:
    """The times of one node's rows, table by table."""

    def __init__(self, name: str, span_s: float) -> None:
        self._name, self._span_s, self._last_s = name, span_s, math.nan
        self._rises = self._falls = 0

    def mend(self, times_s: Vector) -> Vector:
        """A row that is late, or has no time, counts as arriving with the row before it."""
        steps_s = np.diff(times_s)
        self._rises += int((steps_s > 0).sum())
        self._falls += int((steps_s < 0).sum())
        if self._falls > _FALLS_ALLOWED + 2 * self._rises:
            raise InputError(f"{self._name}: the rows run newest first: sort them oldest first")
        far_s = math.inf
        if self._span_s == math.inf and (steps_s > 0).any():
            far_s = _STRAY_INTERVALS * float(np.quantile(steps_s[steps_s > 0], 0.5, method="lower"))
            times_s = _without_strays(times_s, far_s)
        if math.isnan(self._last_s):
            if np.isnan(times_s).all():
                raise InputError(f"{self._name}: the column that --time names is empty")
            self._last_s = times_s[np.isnan(times_s).argmin()]
        ordered: Vector = np.fmax.accumulate(np.fmax(times_s, self._last_s))
        # Where the clock was wrong for a while, the rows that follow go by their own.
        while (corrected := ordered - times_s > far_s).any():
            ordered[corrected.argmax() :] = np.fmax.accumulate(times_s[corrected.argmax() :])
        if (too_late := ordered - times_s > self._span_s).any():
            late, before = (iso_date(t[too_late.argmax()]) for t in (times_s, ordered))
            raise InputError(
                f"{self._name}: a row of {late} follows one of {before}, more than a window later: "
                "sort each node's rows oldest first, or if their times are local pass --timezone"
            )
        self._last_s = ordered[-1]
        return ordered


def _without_strays(times_s: Vector, far_s: float) -> Vector:
    """A time far from those on both sides of it is a mistake. A gap has neighbours on one side."""
    dated = np.flatnonzero(~np.isnan(times_s))
    around = sliding_window_view(
        np.pad(times_s[dated], _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1
    )
    kept = times_s.copy()
    kept[dated[np.abs(times_s[dated] - np.median(around, axis=1)) > far_s]] = np.nan
    return kept


def _is_blank(table: Table, row: int) -> bool:
    """A spreadsheet saves an empty row as bare separators."""
    cells = (values[row] for values in table.values())
    return all(np.ndim(cell) == 0 and (cell in (None, "") or cell != cell) for cell in cells)


def node_names(files: Sequence[str]) -> list[str]:
    """File stems, less the words that all long ones share, or their folders if only those differ.

    >>> node_names(["PRSA_Data_Dongsi_2013-2017.csv.gz", "PRSA_Data_Shunyi_2013-2017.csv.gz"])
    ['Dongsi', 'Shunyi']
    >>> node_names(["east/load.csv", "west/load.csv"])
    ['east', 'west']
    """
    names = ["stdin" if file == "-" else _SUFFIXES.sub("", Path(file).name, 1) for file in files]
    if len(set(names)) < len({Path(file).parent for file in files}) == len(files):
        folders = [Path(file).absolute().parent.name for file in files]
        names = folders if len(set(folders)) == len(files) else names
    if len(set(names)) > 1 and max(map(len, names)) > _LONG_NAME:
        words = [name.split("_") for name in names]
        for end in (0, -1):
            while min(map(len, words)) > 1 and len({parts[end] for parts in words}) == 1:
                for parts in words:
                    del parts[end]
        names = ["_".join(parts) for parts in words]
    names = ["".join(filter(str.isprintable, name))[:100] or "node" for name in names]
    if len(set(names)) < len(names):
        return [f"{name}#{number}" for number, name in enumerate(names, 1)]
    return names
