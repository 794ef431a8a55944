"""A watch: one question about the fleet, and what each host checks of its own rows for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import ClassVar

from eigenwatch.models.arrays import Matrix, Table, Vector, stack_fields
from eigenwatch.models.checkpointed import Checkpointed
from eigenwatch.models.transforms import Transform, WarmUpRows
from eigenwatch.models.windows import Statistic, Window
from eigenwatch.models.zone import Zone
from eigenwatch.protocol import limits
from eigenwatch.protocol.conditions import AnswerReporter, Condition, Context, Reporter
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError

_EPISODE_BITS = 22
_PROCESS_BITS = 30
"""With the episode's, few enough for a number in JSON."""

SPANS_S = 0.1, 1e9
"""The shortest and the longest window by time."""
_TIMED_VALUES = 1 << 25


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
    """A host's check of its own rows against their past, as the node that runs it sees it."""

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


def timed_capacity(columns: int) -> int:
    """The most rows of a window by time: 256 MB, with their times."""
    return _TIMED_VALUES // (columns + 1)


@dataclass(frozen=True, slots=True)
class Collected:
    """The result of a collection."""

    total: Vector
    """The pooled statistic of every node's snapshot."""
    stayers: tuple[Vector, Vector] | None = None
    """If the members changed: those who stayed, as they were in the model and as they are now."""
    movers: Mapping[str, float] = field(default_factory=dict)
    """The nodes that changed most, with their shares of all the nodes' change."""
    blocks: Sequence[Vector] = ()
    """After a change of members: what the watch's `blocks` gave, pooled."""
    digest: Record | None = None
    """What the watch's `digest` gave, merged."""
    error: float | None = None
    """If set, `total` is a strategy's estimate, good to this much, and must become the model."""


@dataclass(frozen=True, slots=True)
class Ruling:
    model: Vector | None = None
    """The new model, or None if the present one stays."""
    events: tuple[Event, ...] = ()
    """The last of them announces the answer."""
    successor: "Watch | None" = None
    """A watch to run in this one's place for as long as this one stays configured."""


class _Common:
    """What every watch has. Each kind declares those that it takes as fields, in its own order."""

    name: str
    window: int
    strategy: Strategy
    span_s: float | None = None
    """If set, rows leave at this age, and `window` only bounds their number."""
    transforms: tuple[Transform, ...] = ()
    group: str | None = None
    """If set, it covers only that group's nodes, or if empty, those that have none."""
    below: bool = False
    """For a threshold: whether the trouble is a value under it, and not over it."""


class Watch(Record, _Common, dict=True):
    """A statistic, a zone and a strategy. Every process derives the same zone from a model."""

    kind: ClassVar[str] = "covariance"
    needs_warm_up: ClassVar[bool] = True
    """Whether a node counts only once its window is full."""
    takes_baseline: ClassVar[bool] = False

    def __post_init__(self) -> None:
        limits.check_name(self.name, "watch")
        if self.group:
            limits.check_name(self.group, "group")
        if self.strategy.suits != self.kind:
            raise InputError(
                f"the strategy {self.strategy.tag!r} can watch a {self.strategy.suits}, "
                f"not a {self.kind}"
            )
        self.strategy.accept(self)
        largest = limits.MAX_WINDOW_VALUES // max(len(self.labels), 1)
        if not 1 <= self.window <= largest:
            raise InputError(f"the window must hold 1 to {largest:,} rows, not {self.window:,}")
        if self.span_s is not None and not SPANS_S[0] <= self.span_s <= SPANS_S[1]:
            raise InputError(f"a window by time lasts {SPANS_S[0]:g} to {SPANS_S[1]:,.0f} seconds")
        transformed = [transform.column for transform in self.transforms]
        for column in transformed:
            if column not in self.fields or transformed.count(column) > 1:
                raise InputError(f"a transform names {column!r}, which is not a watched column")

    @property
    @abstractmethod
    def fields(self) -> tuple[str, ...]:
        """What to read from a source as numbers."""

    @property
    def text_fields(self) -> tuple[str, ...]:
        """What to read as `str | None`. A list comes as JSON."""
        return ()

    @property
    def raw_fields(self) -> tuple[str, ...]:
        """What to read as the source has it: each cell a number, text, a vector or None."""
        return ()

    @property
    def labels(self) -> tuple[str, ...]:
        """For each column of `rows`, the field to blame when it is missing."""
        return *self.fields, *self.text_fields, *self.raw_fields

    @property
    @abstractmethod
    def statistic(self) -> Statistic: ...

    @abstractmethod
    def zone(self, model: Vector) -> Zone: ...

    @abstractmethod
    def judge(self, collected: Collected, model: Vector | None, announced: Event | None) -> Ruling:
        """Decide what a collection with at least one row means. Without a model, seed one.

        `announced` is the event that announced the present answer.
        """

    def conditions(self, answer: Event) -> Iterable[Condition]:
        """What is wrong, given the event that announced the present answer."""
        return ()

    def reporters(self, context: Context) -> Sequence[Reporter]:
        """For a watch that needs more than its present answer to say what is wrong."""
        return [AnswerReporter(self, context)]

    def host_check(self, host: Host) -> HostCheck | None:
        """What judges one host's rows by themselves, if anything does."""
        return None

    def advice(self) -> WarmUpRows | None:
        """Collects a node's first rows, if they can suggest transforms."""
        return None

    def rows(self, table: Table) -> Matrix:
        """One row for each of the table's, with NaN where a value is missing."""
        return stack_fields(table, self.fields)

    def blocks(self, window: Window) -> tuple[Vector, ...]:
        """Statistics of consecutive stretches of a window, for a watch that measures its noise."""
        return ()

    def digest(self, host: Host, window: Window) -> Record | None:
        """What else a node tells a collection."""
        return None

    def merge_digests(self, digests: Sequence[Record]) -> Record | None:
        return None

    @property
    def row_meaning(self) -> object:
        """What a row's values depend on, besides the fields and their transforms."""
        return self.tag

    def covers(self, group: str) -> bool:
        return self.group in (None, group)

    def inherit(self, successor: "Watch") -> "Watch | None":
        """What ran in place of this watch under its earlier settings, under the present ones."""
        return None

    def same_rows(self, other: "Watch") -> bool:
        """Whether a window filled for `other` serves this watch as it is."""
        names = "row_meaning", "labels", "window", "span_s", "transforms"
        return all(getattr(self, name) == getattr(other, name) for name in names)
