"""What the events of all watches share."""

from typing import ClassVar

import msgspec

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.protocol.events.base import Event, Json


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
