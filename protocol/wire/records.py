"""Typed records, and their validated form in msgpack's plain values.

A record travels as `[tag, field, ...]`. Its annotations are its schema: `int` (not negative),
`float` (finite), `bool`, `str`, `bytes`, `Vector` (finite), `tuple[X, ...]`, `X | None`, or a
record class, which admits its subclasses.
"""

import contextlib
import dataclasses
import math
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import (
    Any,
    ClassVar,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.wire.revisions import FIRST_FIELDS, REVISION


class ProtocolError(Exception):
    """A peer sent something that the protocol does not allow."""


class Record:
    tag: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def known_to(self, revision: int) -> bool:
        return revision >= REVISION or self.tag in FIRST_FIELDS


RecordT = TypeVar("RecordT", bound=Record)
ValueT = TypeVar("ValueT")
_Reader = Callable[[Any], Any]
_BY_TAG: dict[str, type[Record]] = {}
_READERS: dict[type[Record], dict[str, _Reader]] = {}


@dataclass_transform(frozen_default=True)
def record(tag: str) -> Callable[[type[RecordT]], type[RecordT]]:
    """Make a class a frozen dataclass that can travel under `tag`."""

    def register(cls: type[RecordT]) -> type[RecordT]:
        if tag in _BY_TAG:
            raise TypeError(f"the tag {tag!r} is taken")
        cls.tag = tag
        _BY_TAG[tag] = cls
        return dataclasses.dataclass(frozen=True)(cls)

    return register


def local(default: ValueT) -> ValueT:
    """A field for this process alone: it is never sent or stored, and never compared."""
    return dataclasses.field(default=default, compare=False, kw_only=True)


def to_plain(value: Any, revision: int = REVISION) -> Any:
    """One level of conversion, as msgpack's `default` hook, for a reader of this revision."""
    if isinstance(value, Record):
        return [value.tag, *(getattr(value, name) for name in _written(value, revision))]
    if isinstance(value, np.ndarray):
        return value.astype("<f8", copy=False).tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"{type(value).__name__} cannot travel")


def unknown_to(revision: int, value: object) -> Iterator[str]:
    """The records and fields in a value that a reader of this revision could not be sent."""
    if isinstance(value, tuple):
        for item in value:
            yield from unknown_to(revision, item)
    elif isinstance(value, Record) and not value.known_to(revision):
        yield value.tag
    elif isinstance(value, Record):
        known = _written(value, revision)
        for name in _written(value, REVISION):
            if name in known:
                yield from unknown_to(revision, getattr(value, name))
            elif not _holds_default(value, name):
                yield name


def _written(value: Record, revision: int) -> list[str]:
    """An added field is left out while it holds its default, and always for an older reader."""
    names, first = list(_readers(type(value))), FIRST_FIELDS.get(value.tag, 0)
    while len(names) > first and (revision < REVISION or _holds_default(value, names[-1])):
        names.pop()
    return names


def _holds_default(value: Record, name: str) -> bool:
    held, default = getattr(value, name), value.__dataclass_fields__[name].default
    return not isinstance(held, np.ndarray) and bool(held == default)


def from_plain(expected: type[RecordT], plain: Any) -> RecordT:
    if not (type(plain) is list and plain and type(plain[0]) is str):
        raise ProtocolError("not a record")
    cls = _BY_TAG.get(plain[0])
    if cls is None or not issubclass(cls, expected):
        raise ProtocolError(f"unexpected record {plain[0][:40]!r}")
    readers = _readers(cls)
    if len(plain) - 1 > len(readers):
        raise ProtocolError(f"too many fields in {cls.tag}")
    values = [read(value) for read, value in zip(readers.values(), plain[1:], strict=False)]
    try:
        return cls(*values)
    except (TypeError, ValueError) as error:
        raise ProtocolError(f"invalid {cls.tag}: {error}") from error


def expect(kind: type[RecordT], value: Record | None) -> RecordT:
    if not isinstance(value, kind):
        raise ProtocolError(f"{value.tag if value else 'nothing'} where {kind.tag} belongs")
    return value


@contextlib.contextmanager
def drawing_zone() -> Iterator[None]:
    """Finite numbers from a peer can still be no covariance."""
    try:
        with np.errstate(invalid="raise", over="raise", divide="raise"):
            yield
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        raise ProtocolError("a model that is not a covariance") from error


def expect_size(vector: Vector, size: int) -> Vector:
    if len(vector) != size:
        raise ProtocolError(f"a vector of {len(vector)} values where {size} belong")
    return vector


def _readers(cls: type[Record]) -> dict[str, _Reader]:
    if cls not in _READERS:
        hints = get_type_hints(cls)
        _READERS[cls] = {
            f.name: _reader(hints[f.name]) for f in dataclasses.fields(cls) if f.compare
        }
    return _READERS[cls]


def _reader(hint: Any) -> _Reader:
    if hint == Vector:
        return _read_vector
    if get_origin(hint) is tuple:
        read_item = _reader(get_args(hint)[0])
        return lambda plain: tuple(map(read_item, _read_exactly(list, plain)))
    if get_origin(hint) in (types.UnionType, Union):
        read_present = _reader(get_args(hint)[0])
        return lambda plain: None if plain is None else read_present(plain)
    if issubclass(hint, Record):
        return partial(from_plain, hint)
    special: dict[type, _Reader] = {int: _read_count, float: _read_float}
    return special.get(hint, partial(_read_exactly, hint))


def _read_exactly(kind: type, plain: Any) -> Any:
    if type(plain) is not kind:
        raise ProtocolError(f"{type(plain).__name__} where {kind.__name__} belongs")
    return plain


def _read_count(plain: Any) -> int:
    if type(plain) is not int or not 0 <= plain < 1 << 63:
        raise ProtocolError("not a count")
    return plain


def _read_float(plain: Any) -> float:
    if type(plain) not in (int, float) or not math.isfinite(plain):
        raise ProtocolError("not a finite number")
    return float(plain)


def _read_vector(plain: Any) -> Vector:
    if type(plain) is not bytes or len(plain) % 8:
        raise ProtocolError("not a vector")
    vector = np.frombuffer(plain, "<f8")
    if not np.isfinite(vector).all():
        raise ProtocolError("a vector holds NaN or infinity")
    return vector
