"""The two forms of a record in msgpack. Reading either checks it against its annotations.

On the wire it is `[tag, field, ...]`, less the last fields that hold their defaults. On disk it is
a map of every field by name, so that a new field, order or default changes nothing that is stored.
"""

import functools
import sys
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Union, cast, get_args, get_origin

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct, StructMeta

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol import limits
from eigenwatch.protocol.wire.records import LOCAL, Line, ProtocolError, Record, RecordT, class_of

Unsigned = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
_SCALARS = {
    int: Unsigned,
    float: Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)],
    str: Annotated[str, Meta(max_length=limits.MAX_TEXT_CHARACTERS)],
}
_NIL = Raw(b"\xc0")
_NESTED = Struct, tuple, list
_Decode = Callable[[bytes | Raw], Any]
_Finish = Callable[["RecordReader", Any], Any]


def encode_record(value: Record) -> bytes:
    """Equal for equal records, even if they hold arrays. It follows the wire: never store it."""
    return pack(_plain(value, named=False))


def to_stored(value: Record) -> bytes:
    return pack(_plain(value, named=True))


def from_stored(expected: type[RecordT], data: bytes) -> RecordT:
    """A field that has since been added takes its default, and one that has gone is passed over."""
    return RecordReader(named=True).read(expected, data)


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.astype("<f8", copy=False).tobytes()
    return value.item()


pack = msgspec.msgpack.Encoder(enc_hook=_from_numpy).encode


@functools.cache
def _fields(cls: type[Struct]) -> list[msgspec.structs.FieldInfo]:
    return [f for f in msgspec.structs.fields(cls) if LOCAL not in get_args(f.type)]


@functools.cache
def _layout(cls: type[Struct]) -> tuple[list[str], list[Any]]:
    """What is written, and the defaults of the last of that, last first."""
    fields, tag = _fields(cls), ["tag"] * issubclass(cls, Record)
    return tag + [f.name for f in fields], [f.default for f in reversed(fields) if not f.required]


def _plain(value: Any, named: bool) -> Any:
    names, defaults = _layout(type(value)) if isinstance(value, Struct) else (None, [])
    held = list(value) if names is None else [getattr(value, name) for name in names]
    for default in () if named else defaults:
        if isinstance(held[-1], np.ndarray) or held[-1] != default:
            break
        held.pop()
    held = [_plain(item, named) if isinstance(item, _NESTED) else item for item in held]
    return dict(zip(names, held, strict=True)) if named and names is not None else held


class RecordReader:
    """Reads one frame or stored value, a record at a time, so that a hostile one cannot swell."""

    def __init__(self, named: bool) -> None:
        self._named = named
        self._depth = self._parts = 0

    def read(self, expected: type[RecordT], data: bytes | Raw) -> RecordT:
        tag = None
        self._depth += 1
        self._parts += 1
        if self._depth > limits.MAX_FRAME_DEPTH or self._parts > limits.MAX_FRAME_PARTS:
            raise ProtocolError("too many records, or too deeply nested")
        try:
            if isinstance(expected, type(Record)):
                tag = _TAGS[self._named](data).tag
            cls, decode, unfinished = _decoder(expected, tag, self._named)
            values = msgspec.structs.asdict(decode(data))
            values.pop("tag", None)
            for name, default, finish in unfinished:
                if values[name] is not default:
                    values[name] = finish(self, values[name])
            self._depth -= 1
            return cast(RecordT, cls(**values))
        except (TypeError, ValueError, RecursionError, msgspec.DecodeError) as error:
            raise ProtocolError(f"invalid {tag or 'record'}: {error}") from error

    def each(self, finish: _Finish | None, items: tuple[Any, ...]) -> tuple[Any, ...]:
        self._parts += 1
        return tuple(finish(self, item) for item in items) if finish else items

    def vector(self, data: bytes) -> Vector:
        vector = np.frombuffer(data, "<f8")
        if not np.isfinite(vector).all():
            raise ProtocolError("a vector holds NaN or infinity")
        return vector


def _struct_decoder(fields: list[Any], named: bool, closed: bool) -> _Decode:
    form = msgspec.defstruct("Form", fields, array_like=not named, forbid_unknown_fields=closed)
    return msgspec.msgpack.Decoder(form).decode


_TAGS = {named: _struct_decoder([("tag", str)], named, closed=False) for named in (False, True)}


@functools.cache
def _decoder(expected: Any, tag: str | None, named: bool) -> tuple[Any, _Decode, list[Any]]:
    """The class, what msgspec can check of it, and the fields that msgspec leaves unfinished."""
    cls = expected if tag is None else class_of(tag)
    if not issubclass(cls, expected):
        raise ProtocolError(f"unexpected record {str(tag)[:40]!r}")
    fields: list[Any] = [("tag", str)] * issubclass(cls, Record)
    unfinished = []
    for field in _fields(cls):
        form, finish = _form(field.type)
        default = field.default_factory() if callable(field.default_factory) else field.default
        fields.append((field.name, form, default))
        if finish:
            unfinished.append((field.name, default, finish))
    return cls, _struct_decoder(fields, named, closed=not named), unfinished


def _form(hint: Any) -> tuple[Any, _Finish | None]:
    """The type for msgspec to read in place of this one, and what then makes the value of it."""
    if hint == Line:
        return bytes, lambda reader, data: np.frombuffer(data, "<f8")
    if hint == Vector:
        return bytes, RecordReader.vector
    if isinstance(hint, StructMeta):
        return Raw, lambda reader, raw: reader.read(hint, raw)
    if get_origin(hint) is tuple:
        item, finish = _form(get_args(hint)[0])
        items = Annotated[tuple[item, ...], Meta(max_length=limits.MAX_NODES)]  # type: ignore[valid-type]
        return items, lambda reader, held: reader.each(finish, held)
    if get_origin(hint) in (UnionType, Union):
        present, fill = _form(get_args(hint)[0])
        nothing, form = (_NIL, Raw) if present is Raw else (None, present | None)
        return form, fill and (lambda reader, held: None if held == nothing else fill(reader, held))
    return _SCALARS.get(hint, hint), None
