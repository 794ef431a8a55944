"""From the user's files to one checked source for each node."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eigenwatch.models.table import Table
from eigenwatch.protocol import limits
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat, read_tables
from eigenwatch.tables.names import ENCODING_HINT, UNDECODED, as_label
from eigenwatch.tables.source import count_rows, select_rows

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|jsonl|ndjson|json|parquet|pq))?(\.\w{2,3})?$", re.I)
_LONG_NAME = 20


@dataclass(frozen=True, slots=True)
class NodeSource:
    name: str
    path: str
    rows: int


@dataclass(frozen=True, slots=True)
class Inputs:
    """Reads everything once before any node starts, so that bad input fails at once."""

    fields: tuple[str, ...]
    table_format: TableFormat
    scratch: Path
    most_nodes: int
    text_fields: tuple[str, ...] = ()
    raw_fields: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)

    def one_node_each(self, files: Sequence[str]) -> list[NodeSource]:
        self._check_count(len(files))
        return [
            self._whole(name, file) for name, file in zip(node_names(files), files, strict=True)
        ]

    def split_by_value(self, file: str, column: str) -> list[NodeSource]:
        if sources := self._store(self._by_value(file, column)):
            return sources
        raise InputError(f"{file}: it has only blank rows")

    def split_in_turn(self, file: str, nodes: int) -> list[NodeSource]:
        self._check_count(nodes)
        sources = self._store(self._in_turn(file, nodes))
        if len(sources) < nodes:
            raise InputError(f"{file}: it has {len(sources)} rows, too few for {nodes} nodes")
        return sources

    def _read(self, file: str, *also: str) -> Iterator[Table]:
        texts, warn = (*self.text_fields, *also), self.warnings.append
        return read_tables(file, self.fields, self.table_format, None, texts, self.raw_fields, warn)

    def _whole(self, name: str, file: str) -> NodeSource:
        tables = self._read(file)
        # A pipe can be read only once, and only by this process. A folder may have been sorted.
        if file == "-" or file.startswith(("/dev/", "/proc/")) or not Path(file).is_file():
            return self._store((name, table) for table in tables)[0]
        # A node would take the bare name `host` for the machine itself.
        return NodeSource(
            name, os.path.join(".", file) if file == "host" else file, sum(map(count_rows, tables))
        )

    def _by_value(self, file: str, column: str) -> Iterator[tuple[str, Table]]:
        if column in self.fields:
            raise InputError(f"the column {column!r} cannot both be watched and name the nodes")
        seen = 0
        for table in self._read(file, column):
            rows_of: dict[str, list[int]] = {}
            for row, value in enumerate(table[column]):
                rows_of.setdefault(as_label(value), []).append(row)
            for row in rows_of.pop("", ()):
                if not _is_blank(table, row):
                    place = f"{file}: row {seen + row + 1:,}"
                    raise InputError(f"{place} has no {column!r}, so it belongs to no node")
            unwatched = {column} - {*self.text_fields, *self.raw_fields}
            watched = {key: values for key, values in table.items() if key not in unwatched}
            for value, rows in rows_of.items():
                if UNDECODED in value:  # two nodes could differ only in the letters that were lost
                    place = f"{file}: row {seen + rows[0] + 1:,}"
                    raise InputError(f"{place} has the {column!r} {value!r}: {ENCODING_HINT}")
                yield value, select_rows(watched, np.array(rows))
            seen += count_rows(table)

    def _in_turn(self, file: str, nodes: int) -> Iterator[tuple[str, Table]]:
        seen = 0
        for table in self._read(file):
            count = count_rows(table)
            for first in range(min(nodes, count)):
                name = f"node{(seen + first) % nodes}"
                yield name, select_rows(table, slice(first, count, nodes))
            seen += count

    def _store(self, pieces: Iterator[tuple[str, Table]]) -> list[NodeSource]:
        from eigenwatch.tables.scratch import SUFFIX, append_table

        paths: dict[str, Path] = {}
        rows: Counter[str] = Counter()
        stored_before = len(os.listdir(self.scratch))
        for name, table in pieces:
            if name not in paths:
                limits.check_name(name, "node")
                self._check_count(len(paths) + 1)
                paths[name] = self.scratch / f"{stored_before + len(paths)}{SUFFIX}"
            append_table(paths[name], table, self.raw_fields)
            rows[name] += count_rows(table)
        return [NodeSource(name, str(path), rows[name]) for name, path in paths.items()]

    def _check_count(self, nodes: int) -> None:
        if not 1 <= nodes <= self.most_nodes:
            raise InputError(f"this command takes 1 to {self.most_nodes:,} nodes")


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
