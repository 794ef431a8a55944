"""What every event has, and its form as JSON."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import msgspec
import numpy as np

from eigenwatch.protocol.wire.records import loading

Json = dict[str, Any]


class Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="event", omit_defaults=True):
    """Something to tell the user. A field that holds its default is left out of the JSON."""

    id: int | None = None
    """Its number in the coordinator's store."""
    step: int | None = None
    """The step of a replay."""
    time: str | None = None

    @classmethod
    def kind(cls) -> str:
        """Its `event` field."""
        return str(cls.__struct_config__.tag)

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


OnEvent = Callable[[Event], None]


def to_json(value: msgspec.Struct) -> Json:
    """For the edges: standard output, HTTP, webhooks and the store."""
    plain: Json = msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())
    return plain


def from_json(plain: Mapping[str, Any]) -> Event:
    """Raises ValueError if no event has this form. Fields from a later release are ignored."""
    failure = f"no event is of the kind {plain.get('event')!r}"
    for kind in classes_of(plain.get("event")):
        try:
            return msgspec.convert(plain, kind, dec_hook=lambda _, lists: np.array(lists, float))
        except msgspec.ValidationError as error:
            failure = f"a malformed {kind.kind()} event: {error}"
    raise ValueError(failure)


def classes_of(kind: object) -> Iterator[type[Event]]:
    """Two kinds of watch may each have an event of the same kind."""
    return (known for _ in loading() for known in _kinds(Event) if known.kind() == kind)


def _kinds(base: type[Event]) -> Iterator[type[Event]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)
