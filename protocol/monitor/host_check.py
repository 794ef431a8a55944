"""A host's check of its own rows against their past, as the node that runs it sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.checkpointed import Checkpointed
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import Record

if TYPE_CHECKING:
    from eigenwatch.protocol.monitor.watch import Watch

_EPISODE_BITS = 22
_PROCESS_BITS = 30
"""With the episode's, few enough for a number in JSON."""


@dataclass(slots=True)
class Host:
    """What all of a node's checks share."""

    name: str = ""
    shares_rows: bool = False
    calendar: Callable[[], float] | None = None
    """Seconds since 1970, to date rows that carry no time. A replay has none."""
    episodes: Iterator[int] = field(default_factory=count)
    replayed: bool = False
    """Whether its rows are the files of whoever reads the result."""


def episodes_of(incarnation: int) -> Iterator[int]:
    """Numbers that no earlier process of this name has used."""
    return count(incarnation % (1 << _PROCESS_BITS) << _EPISODE_BITS)


class CheckRequest(Message):
    """Down to the check of one watch at one host."""

    watch: str

    def unanswered(self, node: str) -> Iterable[Message]:
        """What a node says if it has no such check."""
        return ()


class UnscoredRows(Record, tag="unscored"):
    """The rows count from 1. The times are since 1970, if the rows have any."""

    first_row: int
    last_row: int
    first_s: float | None = None
    last_s: float | None = None


class IllLevel(Record, tag="ill level"):
    """Where a column in trouble stands now, and between which values it is expected."""

    column: str
    seen: float
    low: float
    high: float


class Readiness(Record, tag="readiness"):
    """Whether a check scores its rows yet, and if not, how far it has to go."""

    scoring: bool
    rows_left: int = 0
    seconds_left: float | None = None
    unscored: tuple[UnscoredRows, ...] = ()
    score: float = 0.0
    """Of its latest rows, where 1 pages."""
    ill: tuple[IllLevel, ...] = ()


class HostCheck(Checkpointed, ABC):
    @abstractmethod
    def serve(self, watch: "Watch") -> None:
        """Go on under this watch, with what was learnt of each column that it still has."""

    @abstractmethod
    def see(self, rows: Matrix, times_s: Vector | None, complete: bool) -> None:
        """The rows hold NaN for each gap, and none if they are `complete`."""

    @property
    @abstractmethod
    def scoring(self) -> bool:
        """False while it is still learning."""

    @abstractmethod
    def readiness(self) -> Readiness: ...

    @abstractmethod
    def take_place(self) -> None:
        """The coordinator may have missed anything, or be another."""

    @abstractmethod
    def news(self) -> Iterable[Message]:
        """What the coordinator has not been told. It is asked at every turn."""

    @abstractmethod
    def answer(self, request: CheckRequest) -> Iterable[Message]: ...
