"""The rows of the incident table, and the records in which they are stored as they are."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np

from eigenwatch.protocol.conditions import Condition, Key
from eigenwatch.protocol.events import Warned
from eigenwatch.protocol.incidents import Evidence, Incident

Labels = dict[str, str]

T = TypeVar("T")
D = TypeVar("D")
encode = msgspec.msgpack.Encoder(enc_hook=lambda array: array.tolist()).encode


class Entry(msgspec.Struct, omit_defaults=True, dict=True):
    """One condition of an incident, and what people know of it."""

    incident: int
    source: tuple[str, str]
    """The watch and the name of the reporter that speaks for it."""
    condition: Condition
    state: Literal["holds", "unheard", "cleared"] = "holds"
    """It is unheard while it seems over, but only hosts that cannot be heard could confirm that."""
    ending: Condition | None = None
    """How it seemed to end."""
    told: float | None = None
    """Its severity when receivers were last told of it, or a person last acted on it."""
    acknowledged: bool = False
    muted: bool = False
    alerts: list[Labels] = []
    """Alertmanager knows an alert by its labels, so these are only ever added to."""

    def __post_init__(self) -> None:
        self.chart: Evidence | None = None
        """Its host sends this again after a restart, so it is not stored."""
        self.take(self.condition)

    def take(self, condition: Condition) -> None:
        self.chart = condition.evidence or self.chart
        self.condition = condition.replace(evidence=None) if condition.evidence else condition

    @property
    def name(self) -> str:
        return f"condition {self.condition.key}"


class Row(msgspec.Struct, omit_defaults=True, dict=True):
    """An incident that has a condition left. A dismissed one stays unseen until it has none."""

    state: Incident
    topic: str
    opened_at: float
    joined_at: float
    """When it last gained a condition."""
    sent: int = 0
    """How many times receivers have been told of it."""
    sent_at: float = 0.0
    recorded: tuple[int, float] | None = None
    """Its number of conditions and its severity at its last event."""
    witnesses: set[str] = set()
    """For its pooled conditions: the members whose rows have counted since it opened."""
    left: list[str] = []
    """Some witnesses that have left the fleet."""
    waited: bool = False
    """Whether a witness was absent, and may not be in the answer yet."""

    def __post_init__(self) -> None:
        self.entries: dict[Key, Entry] = {}
        """Stored apart, so that one host's news does not rewrite five thousand others."""

    @property
    def name(self) -> str:
        return f"incident {self.state.incident}"

    def lasting(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.state != "cleared"]


class Records:
    """The table's records by name: those that were stored, and those that have changed since."""

    def __init__(self, stored: Mapping[str, bytes], emit: Callable[[Warned], None]) -> None:
        self._stored, self._emit = dict(stored), emit
        self._on_disk = set(stored)
        self._held: dict[str, Any] = {}
        self._changed: dict[str, object] = {}

    def get(self, name: str, kind: type[T], default: D) -> T | D:
        if name not in self._held:
            self._held[name] = next(self._read(name, kind), default)
        held: T | D = self._held[name]
        return held

    def all(self, prefix: str, kind: type[T]) -> Iterator[T]:
        for name in [name for name in self._stored if name.startswith(prefix)]:
            yield from self._read(name, kind)

    def put(self, name: str, value: object) -> None:
        """It is stored as it is at the end of the turn. None deletes it."""
        if name in self._held:
            self._held[name] = value
        if value is None and name not in self._on_disk:
            self._changed.pop(name, None)
        else:
            self._changed[name] = value

    def take_changes(self) -> dict[str, bytes | None]:
        changed, self._changed = self._changed, {}
        self._on_disk |= changed.keys()
        self._on_disk -= {name for name, value in changed.items() if value is None}
        return {name: None if value is None else encode(value) for name, value in changed.items()}

    def _read(self, name: str, kind: type[T]) -> Iterator[T]:
        with contextlib.suppress(KeyError):
            try:
                data = self._stored.pop(name)
                yield msgspec.msgpack.decode(data, type=kind, dec_hook=lambda _, x: np.array(x))
            except (ValueError, TypeError):
                self._changed[name] = None
                self._emit(Warned(f"the store's record of {name} is damaged, and is left out"))
