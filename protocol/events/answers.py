"""What the events of all watches share."""

import msgspec

from eigenwatch.protocol.events.base import Event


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
