"""JSON objects as rows: one to a line, in an array, or spread over many lines each."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import LARGEST_EXACT, single
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.formats.lines import (
    MAX_CELLS,
    MAX_LINE_CHARACTERS,
    OVERLONG,
    TOO_LONG,
    line_blocks,
    lines_of,
)
from eigenwatch.tables.formats.selection import (
    BATCH_ROWS,
    MAX_DEPTH,
    MAX_HELD_COLUMNS,
    POOL,
    Selection,
)
from eigenwatch.tables.names import find_fields, folded

START = re.compile(r"\s*(\{|null *(\n|\Z)|\[\s*([\[{]|null|\]?\s*\Z))")
_SPANS_LINES = re.compile(r"\s*(\[(?!.*\] *\n)|\{(.*[\[{])? *\n)")
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]+")
_DECODER = json.JSONDecoder()

Record = dict[str, Any]


class JsonReader:
    """A record without a key has a missing value. A file without it anywhere lacks the column."""

    def __init__(self, selection: Selection, faults: Faults) -> None:
        self._selection = selection
        self._faults = faults
        self._keys: dict[str, str] = {}
        self._seen: dict[str, None] = {}
        self._types: dict[str, pa.DataType] = {}
        """Those of the last batch, if pyarrow could have read it."""

    def batches(self, start: str, texts: Iterator[str]) -> Iterator[pa.RecordBatch]:
        spans_lines = _SPANS_LINES.match(start) is not None
        texts = itertools.chain(iter([start]), texts)
        del start
        if spans_lines:
            for values in _values(texts):
                yield from self._by_record(values)
        else:
            for block in line_blocks(texts):
                batch = self._by_block(block)
                yield from self._by_record(_line_values(block)) if batch is None else [batch]
        if self._seen and not self._faults.live:
            self._selection.pick([*dict.fromkeys(self._keys.values()) | self._seen])

    def _by_block(self, block: str) -> pa.RecordBatch | None:
        fields, lines = self._selection.fields, block.count("\n")
        if self._selection.every_column or list(self._types) != list(fields):
            return None
        # Every line must start an object: pyarrow before 27 crashes on a `null`.
        if f"\n{block}".count("\n{") != lines:
            return None
        keys = [self._keys[field] for field in fields]
        paths = [(k,) if "." not in k or f'"{k}"' in block else tuple(k.split(".")) for k in keys]
        data = block.encode()
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=pa.schema(_struct(paths, list(self._types.values()))),
                    unexpected_field_behavior="ignore",
                ),
                memory_pool=POOL,
            )
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            columns = [single(table[key]) for key in keys]
        except (pa.ArrowException, KeyError):
            return None
        # A name with a dot may have been spelled the other way where it seems to be missing.
        doubtful = any("." in k and c.null_count for k, c in zip(keys, columns, strict=True))
        if doubtful or len(table) != lines:
            return None
        return pa.RecordBatch.from_arrays(columns, list(fields))

    def _by_record(self, values: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        """The slow way, which learns the keys, takes numbers in quotes, and names a bad row."""
        records: list[Record] = []
        one_each = True
        for value in values:
            inner = self._unwrapped(value)
            one_each &= inner is None
            for item in [value] if inner is None else inner:
                records.append(self._record(len(records), item))
                if len(records) == BATCH_ROWS and inner is not None:
                    yield self._batch(records)
                    records = []
        if records:
            batch = self._batch(records)
            known = one_each and all(field in self._keys for field in self._selection.fields)
            usable = known and not self._selection.every_column
            self._types = {column.name: column.type for column in batch.schema if usable}
            yield batch

    def _unwrapped(self, value: Any) -> list[Any] | None:
        """The records in an array, or in an envelope such as {"hits": {"hits": [...]}}."""
        if type(value) is list:
            return value if len(value) <= MAX_CELLS else None
        if type(value) is not dict or any(key in value for key in self._keys.values()):
            return None
        arrays = [v for v in _flat(value).values() if type(v) is list and v and type(v[0]) is dict]
        if not arrays or self._has_fields(value):
            return None
        wanted = [array for array in arrays if self._has_fields(array[0])]
        return wanted[0] if len(wanted) == 1 else None

    def _has_fields(self, record: Record) -> bool:
        sought = {folded(field) for field in self._selection.fields}
        return not sought.isdisjoint(map(folded, _flat(record)))

    def _record(self, row: int, value: Any) -> Record:
        value = _flat(value) if type(value) is dict else value
        if type(value) in (dict, list) and len(value) > MAX_CELLS:
            value = InputError(f"it has over {MAX_CELLS:,} cells")
        elif type(value) is dict:
            return value
        elif not isinstance(value, InputError):
            value = _not_an_object(json.dumps(value))
        self._faults.bad_row(row, str(value))
        return {}

    def _batch(self, records: list[Record]) -> pa.RecordBatch:
        selection = self._selection
        names = list(dict.fromkeys(itertools.chain.from_iterable(records)))
        if len(self._seen) <= MAX_HELD_COLUMNS:
            self._seen.update(dict.fromkeys(names))
        found = find_fields(selection.fields, names)
        self._keys = {field: names[position] for field, position in found.items()} | self._keys
        keys = {field: self._keys.get(field, field) for field in selection.fields}
        if selection.every_column:
            keys = {name: name for name, _ in selection.pick(names)}
        columns = [
            self._column(title, [r.get(key) for r in records]) for title, key in keys.items()
        ]
        return pa.RecordBatch.from_arrays(columns, list(keys))

    def _column(self, title: str, values: list[Any]) -> pa.Array:
        is_raw, kinds = title in self._selection.raw, set(map(type, values)) - {type(None)}
        counts = is_raw or title in self._selection.numeric or self._selection.every_column
        try:
            if counts and not self._selection.every_column and kinds <= {int, float}:
                return pa.array(values, pa.float64())
            if is_raw and kinds == {list}:
                return pa.array(values, pa.list_(pa.float64()))
        except (pa.ArrowException, OverflowError):
            pass  # such as an integer with more digits than a float keeps
        return pa.array([_text(value, counts) for value in values], pa.string())


def _struct(paths: list[tuple[str, ...]], types: list[pa.DataType]) -> list[pa.Field]:
    fields = []
    for name in dict.fromkeys(path[0] for path in paths):
        inner = {path[1:]: t for path, t in zip(paths, types, strict=True) if path[0] == name}
        if (() in inner and len(inner) > 1) or max(map(len, inner)) > MAX_DEPTH:
            raise KeyError(name)
        kind = inner[()] if () in inner else pa.struct(_struct([*inner], [*inner.values()]))
        fields.append(pa.field(name, kind))
    return fields


def _flat(record: Record, depth: int = 0) -> Record:
    """Nested keys joined by dots. Of two that come out alike, the less nested wins."""
    objects = [key for key, value in record.items() if type(value) is dict]
    if not objects or depth == MAX_DEPTH or len(record) > MAX_CELLS:
        return record
    flat = dict(record)
    for outer in objects:
        for key, value in _flat(record[outer], depth + 1).items():
            flat.setdefault(f"{outer}.{key}", value)
    return flat


def _text(value: Any, as_number: bool) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can hold lone surrogates
    if as_number and isinstance(value, float) and abs(value) < LARGEST_EXACT:
        # Without a point, since --decimal describes only the numbers in quotes.
        digits, _, exponent = repr(value).partition("e")
        whole, _, fraction = digits.partition(".")
        return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"
    return None if value is None else json.dumps(value)


def _not_an_object(text: str) -> InputError:
    return InputError(f"{text.strip()[:40]!r} is not one JSON object")


def _line_values(block: str) -> Iterator[Any]:
    """Each line's value, or the error that says what is wrong with it."""
    for line in filter(str.strip, lines_of(block)):
        try:
            yield json.loads(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            yield InputError(TOO_LONG) if line == OVERLONG else _not_an_object(line)


def _values(texts: Iterator[str]) -> Iterator[list[Any]]:
    """The values in arrays, or one after another, as soon as each is whole."""
    rest, lines_before, open_arrays, failure = "", 0, 0, ""
    for text in texts:
        text, at, values = rest + text, 0, []
        while at < len(text):
            if between := _BETWEEN_VALUES.match(text, at):
                open_arrays += between[0].count("[") - between[0].count("]")
                at = between.end()
                continue
            try:
                value, at = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                line = lines_before + getattr(error, "lineno", 1)
                failure = f"line {line:,}: {getattr(error, 'msg', 'it nests too deeply')}"
                break
            values.append(value)
        yield values
        rest, lines_before = text[at:], lines_before + text.count("\n", 0, at)
        if len(rest) > MAX_LINE_CHARACTERS:
            raise InputError(f"{TOO_LONG} in one JSON object, or is not valid JSON ({failure})")
    if rest or open_arrays:
        cause = failure if rest else "its brackets do not pair up"
        raise InputError(f"it is cut short, or is not valid JSON ({cause})")
