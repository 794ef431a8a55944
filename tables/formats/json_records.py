"""JSON objects as rows: one to a line, in an array, or spread over many lines each."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypedDict

import msgspec
import pyarrow as pa

from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import LARGEST_EXACT
from eigenwatch.tables.formats import lines
from eigenwatch.tables.formats.selection import BATCH_ROWS, MAX_DEPTH, MAX_HELD_COLUMNS, Selection
from eigenwatch.tables.names import find_fields, folded

START = re.compile(r"\s*(\{|null *(\n|\Z)|\[\s*([\[{]|null|\]?\s*\Z))")
_SPANS_LINES = re.compile(r"\s*(\[(?!.*\] *\n)|\{(.*[\[{])? *\n)")
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]+")
_DECODER = json.JSONDecoder()

Record = dict[str, Any]


class JsonReader:
    """A record without a key has a missing value. A file without it anywhere lacks the column."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._keys: dict[str, str] = {}
        """Each field as the source spells it."""
        self._outer: frozenset[str] = frozenset()
        """The keys of a record under which those may lie."""
        self._seen: dict[str, None] = {}

    def batches(self, start: str, texts: Iterator[str]) -> Iterator[pa.RecordBatch]:
        texts = itertools.chain([start], texts)
        by_line = map(self._line_records, lines.line_blocks(texts))
        for records in map(self._records, _values(texts)) if _SPANS_LINES.match(start) else by_line:
            for first in range(0, len(records), BATCH_ROWS):
                yield self._batch(records[first : first + BATCH_ROWS])
        if self._seen and not self._selection.faults.live:
            self._selection.pick([*dict.fromkeys(self._keys.values()) | self._seen])

    def _knows_keys(self) -> bool:
        return not self._selection.every_column and {*self._selection.fields} <= self._keys.keys()

    def _line_records(self, block: str) -> list[Any]:
        if self._knows_keys():
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                records = _decoder(self._outer).decode_lines(block)
                if len(records) == block.count("\n") and all(records):
                    return records
        return self._records(map(_line_value, filter(str.strip, lines.lines_of(block))))

    def _records(self, values: Iterable[Any]) -> list[Any]:
        return [record for value in values for record in self._unwrapped(value)]

    def _unwrapped(self, value: Any) -> list[Any]:
        """The records in an array, or in an envelope such as {"hits": {"hits": [...]}}."""
        if type(value) is not dict:
            return value if type(value) is list and len(value) <= lines.MAX_CELLS else [value]
        if not self._outer.isdisjoint(value) or {list, dict}.isdisjoint(map(type, value.values())):
            return [value]
        arrays = [v for v in _flat(value).values() if type(v) is list and v and type(v[0]) is dict]
        wanted = [array for array in arrays if self._has_fields(array[0])]
        return wanted[0] if len(wanted) == 1 and not self._has_fields(value) else [value]

    def _has_fields(self, record: Record) -> bool:
        sought = {folded(field) for field in self._selection.fields}
        return not sought.isdisjoint(map(folded, _flat(record)))

    def _batch(self, records: list[Any]) -> pa.RecordBatch:
        selection = self._selection
        for row, value in enumerate(records):
            if type(value) is not dict or len(value) > lines.MAX_CELLS:
                selection.faults.bad_row(row, _complaint(value))
                records[row] = {}
        if not self._knows_keys():
            names = list(dict.fromkeys(itertools.chain.from_iterable(map(_flat, records))))
            if len(self._seen) <= MAX_HELD_COLUMNS:
                self._seen.update(dict.fromkeys(names))
            found = find_fields(selection.fields, names)
            self._keys = {field: names[position] for field, position in found.items()} | self._keys
            self._outer = frozenset(outer for key in self._keys.values() for outer in _outers(key))
        keys = {field: self._keys.get(field, field) for field in selection.fields}
        if selection.every_column:
            keys = {name: name for name, _ in selection.pick(names)}
        cells = _cells(records, keys.values())
        return pa.record_batch({t: self._column(t, cells[key]) for t, key in keys.items()})

    def _column(self, title: str, values: list[Any]) -> pa.Array:
        is_raw, kinds = title in self._selection.raw, set(map(type, values)) - {type(None)}
        is_number = is_raw or title in self._selection.numeric
        # It fails on an integer with more digits than a float keeps, and on a lone surrogate.
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            if is_number and not self._selection.every_column and kinds <= {int, float}:
                return pa.array(values, pa.float64())
            if kinds == {str} or (is_raw and kinds == {list}):
                return pa.array(values, pa.string() if str in kinds else pa.list_(pa.float64()))
        is_number |= self._selection.every_column
        return pa.array([_text(value, is_number) for value in values], pa.string())


@functools.lru_cache(8)
def _decoder(keys: frozenset[str]) -> msgspec.json.Decoder[Any]:
    """It passes over other keys, which is several times faster than to read them."""
    shape: Any = TypedDict
    return msgspec.json.Decoder(shape("Record", dict.fromkeys(keys, Any), total=False))


def _outers(key: str) -> list[str]:
    """
    >>> _outers("a.b.c")
    ['a', 'a.b', 'a.b.c']
    """
    return [key[: dot.start()] for dot in re.finditer(r"\.|\Z", key)]


def _cells(records: list[Record], keys: Collection[str]) -> dict[str, list[Any]]:
    """Of two keys that come out alike when joined by dots, the less nested wins."""
    cells = {key: [*map(dict.get, records, itertools.repeat(key))] for key in keys}
    for outer in dict.fromkeys(outer for key in keys for outer in _outers(key)[:-1]):
        if any(objects := [o if type(o := r.get(outer)) is dict else {} for r in records]):
            within = [key[len(outer) + 1 :] for key in keys if key.startswith(f"{outer}.")]
            for key, inner in _cells(objects, within).items():
                pairs = zip(cells[f"{outer}.{key}"], inner, strict=True)
                cells[f"{outer}.{key}"] = [b if a is None else a for a, b in pairs]
    return cells


def _flat(record: Record, depth: int = 0) -> Record:
    """With its nested keys too, joined by dots."""
    if depth == MAX_DEPTH or dict not in map(type, record.values()):
        return record
    objects = {key: _flat(value, depth + 1) for key, value in record.items() if type(value) is dict}
    return record | {f"{o}.{key}": v for o, inner in objects.items() for key, v in inner.items()}


def _text(value: Any, as_number: bool) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can hold lone surrogates
    if as_number and isinstance(value, float) and abs(value) < LARGEST_EXACT:
        # Without a point, since --decimal describes only the numbers in quotes.
        digits, _, exponent = repr(value).partition("e")
        whole, _, fraction = digits.partition(".")
        return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"
    return None if value is None else json.dumps(value)


def _complaint(value: Any) -> str:
    """Bytes stand for a line that is not JSON."""
    if type(value) in (dict, list) and len(value) > lines.MAX_CELLS:
        return f"it has over {lines.MAX_CELLS:,} cells"
    text = value.decode() if type(value) is bytes else json.dumps(value)
    return (
        lines.TOO_LONG
        if text == lines.OVERLONG
        else f"{text.strip()[:40]!r} is not one JSON object"
    )


def _line_value(line: str) -> Any:
    try:
        return json.loads(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return line.encode()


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
        if len(rest) > lines.MAX_LINE_CHARACTERS:
            raise InputError(
                f"{lines.TOO_LONG} in one JSON object, or is not valid JSON ({failure})"
            )
    if rest or open_arrays:
        cause = failure if rest else "its brackets do not pair up"
        raise InputError(f"it is cut short, or is not valid JSON ({cause})")
