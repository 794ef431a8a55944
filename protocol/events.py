"""Events: all that the processes tell their users. They become JSON only at the edges."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Literal, Self

import msgspec
import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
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


class Log(Event, tag="log", frozen=True):
    """For a person at the terminal. It is never stored, nor written as JSON."""

    text: str


class Listening(Event, tag="listening", frozen=True):
    address: str
    http: str | None = None


class SourceOpened(Event, tag="source", frozen=True):
    address: str
    text: str


class Warned(Event, tag="warning", frozen=True):
    text: str
    watch: str | None = None
    node: str | None = None
    begins: Literal["stalled"] | None = None
    columns: list[str] | None = None
    noise: float | None = None
    epoch: int | None = None
    receiver: str | None = None


class Notice(Event, tag="notice", frozen=True):
    text: str
    watch: str | None = None
    node: str | None = None
    ends: Literal["stalled"] | None = None
    epoch: int | None = None
    receiver: str | None = None


class MemberChanged(Event, tag="member", frozen=True):
    node: str
    change: Literal["joined", "returned", "left", "removed", "missing"]
    service: str | None = None
    """Set for one of a service's workers, and for a service that has none left."""


class ReplayProgress(Event, tag="progress", frozen=True):
    rows: int


class NodeTally(msgspec.Struct, frozen=True):
    """What one node has read."""

    name: str
    parent: str | None
    rows: int
    skipped_rows: int
    clipped_rows: int
    bad_lines: int
    missing: dict[str, int]
    scoring: bool | None = None
    """Whether its own detectors score its rows yet, if it has any."""
    rows_left: int = 0
    seconds_left: float | None = None
    unscored: list[Json] = []
    """Stretches, each with its `first_row` and `last_row`, and their `start` and `end` times."""
    left_out: list[str] = []
    """The watched columns that it has never had. It is left out of their pooled models."""


class Summary(Event, tag="summary", frozen=True):
    rows: int
    skipped_rows: int
    clipped_rows: int
    rebuilds: int
    collections: int
    messages: int
    bytes: int
    symptom_messages: int
    symptom_bytes: int
    overhead_messages: int
    overhead_bytes: int
    dropped_messages: int
    refused_keys: int
    nodes: list[NodeTally]
    steps: int
    deferred_steps: int = 0
    """Those at which a replay did not let its nodes talk. If any, a live fleet would send more."""


class NodeShare(msgspec.Struct, frozen=True):
    name: str
    share: float


class ColumnShare(msgspec.Struct, frozen=True, omit_defaults=True):
    """Pairs hold the value before, and the value after."""

    name: str
    share: float
    mean: list[float] | None = None
    spread: list[float] | None = None
    expected: float | None = None
    seen: float | None = None


class MovedCorrelation(msgspec.Struct, frozen=True):
    columns: list[str]
    correlation: list[float]


class WatchEvent(Event, frozen=True, kw_only=True):
    """The monitor fills these in as it announces the event."""

    watch: str = ""
    epoch: int = 0


class HeavyEvent(WatchEvent, frozen=True):
    """An answer that is nearly all matrices, which are stored packed and sent only if asked for."""

    matrices: ClassVar[tuple[str, ...]]

    def pack(self) -> bytes:
        raise NotImplementedError

    @staticmethod
    def unpack(others: Json, packed: bytes) -> tuple[Matrix, ...]:
        """Its `matrices`, given its other fields. This may run on a thread."""
        raise NotImplementedError

    def model_start(self) -> Vector:
        """What its watch's model begins with, but for a few last bits. It is stored only once."""
        raise NotImplementedError
