"""Records: frozen msgspec structs that can travel, or be stored, under a tag.

    class Lost(Message, tag="lost"):
        channel_id: int
        leaving: bool = False

Its annotations are its schema: `int` (not negative), `float` (finite), `bool`, `str`, `bytes`,
`Vector` (finite), `Line`, `tuple[X, ...]`, `X | None`, a plain struct, or a record class, which
admits its subclasses. `__post_init__` checks the rest, and raises ValueError.
"""

import contextlib
from abc import ABCMeta
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Self, TypeVar, dataclass_transform

import msgspec
import numpy as np

from eigenwatch.models.arrays import Vector

ValueT = TypeVar("ValueT")
LOCAL = "local"
Local = Annotated[ValueT, LOCAL]
"""A field for this process alone, which is never sent or stored. It needs a default."""
Line = Annotated[Vector, "gaps"]
"""A vector that is only ever drawn, with NaN for a gap."""

BY_TAG: dict[str, Any] = {}
LOADERS: list[Callable[[], Iterator[object]]] = []
"""Each step of one imports more records and events, so that a node loads only what it is sent."""


class ProtocolError(Exception):
    """A peer sent something that the protocol does not allow."""


class _Registered(msgspec.StructMeta, ABCMeta):
    """msgspec's own tags suit closed unions, but any module may add a watch or a message."""

    def __new__(mcs, *parts: Any, tag: str | None = None, **options: Any) -> Any:
        cls: Any = super().__new__(mcs, *parts, **options)
        if tag in BY_TAG:
            raise TypeError(f"the tag {tag!r} is taken")
        if tag:
            cls.tag, BY_TAG[tag] = tag, cls
        return cls


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Record(msgspec.Struct, metaclass=_Registered, frozen=True):
    tag: ClassVar[str]

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


RecordT = TypeVar("RecordT", bound=Record)


def loading() -> Iterator[object]:
    """It yields at once, and then each time that more is loaded."""
    yield None
    for load in LOADERS:
        yield from load()


def class_of(tag: str) -> Any:
    return BY_TAG.get(tag) or next((BY_TAG[tag] for _ in loading() if tag in BY_TAG), object)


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
