"""Conditions: what is wrong now. Watches and the membership report them, and decide no more."""

import math
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, TypeVar

import msgspec

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.events import ColumnShare, Event, Json, MovedCorrelation, NodeShare
from eigenwatch.protocol.incidents import Evidence, Incident
from eigenwatch.protocol.limits import MAX_WAIT_S
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.system.errors import InputError

if TYPE_CHECKING:
    from eigenwatch.protocol.monitor.watch import Watch


MUCH_WORSE = 2.0
"""At this many times its severity, what a person has dealt with is news again."""

MOVES, ROWS = "moves", "rows"
"""Topics that several kinds share: values that have moved, and rows that are lacking."""

Key = tuple[str, str, str, str, int] | tuple[str, str, str, str, int, str]

_LIVE_SPAN_S = 300.0
CALM_SPANS = 3
"""For how long a fault that has passed may still turn out to be spreading."""
LEAST_TOGETHER = 10.0
"""Seconds or rows. Hosts need different numbers of rows to find the same fault."""
URGENT = 2
"""Times what it takes to page, at which a move has a high priority."""

T = TypeVar("T")
News = Event | Message

NAMED = 8
_ALIKE = 0.4
_NEARLY_ALL = 0.8


class Condition(msgspec.Struct, frozen=True, omit_defaults=True):
    """A state and not an event, so it can be said again after any restart or lost message."""

    kind: str
    text: str
    """Of a host's condition, what follows the host's name: "is missing"."""
    watch: str = ""
    node: str = ""
    """Empty if it is of the pooled rows, which any host may have brought about."""
    column: str = ""
    episode: int = 0
    """The host's own number for it, which tells one occurrence from the next."""
    segment: str = ""
    """Of a pooled condition, the part of the rows that it is of, such as "country=DE"."""
    severity: float = 0.0
    """The worst so far, or of the pooled rows, at present."""
    strength: float = 0.0
    """Its mean severity since it began, if known, by which hosts are ranked."""
    urgent: bool = False
    cause: str = ""
    """Its incident's `cause`, if that is not its kind."""
    plural: str = ""
    """`text`, for several hosts."""

    topic: str = ""
    """Conditions of one topic may share an incident. By default, that is its kind."""
    span: float | None = None
    """Set if hosts that have it within this time of each other share an incident."""

    over: bool = False
    """Said once, if there is something to tell of how it ended. Leaving it out ends it too."""
    note: str | None = None
    """Why it is over, if that is no recovery."""
    until: float | None = None
    """When it is over, by the incidents' clock, unless it is said again."""

    began: str | None = None
    began_row: int | None = None
    ended: str | None = None
    ended_row: int | None = None
    calm_rows_left: int = 0
    columns: list[ColumnShare] = []
    correlations: list[MovedCorrelation] = []
    nodes: list[NodeShare] = []
    """Of a pooled condition, the hosts that stand out."""
    evidence: Evidence | None = None
    shares_rows: bool = False
    event: Json | None = None
    """What webhooks are sent in place of the incident's own event."""

    @property
    def key(self) -> Key:
        whole = self.kind, self.watch, self.node, self.column, self.episode
        return (*whole, self.segment) if self.segment else whole

    def replace(self, **changes: object) -> "Condition":
        return msgspec.structs.replace(self, **changes)


@dataclass(frozen=True, slots=True)
class IncidentRules:
    """What the user says is an incident. Durations are as `Context.now` is."""

    level: float | None = None
    """The severity that opens one. Default: a tenth more than the tolerance allows."""
    span: float | None = None
    """The short time in which the model must move that far."""
    hold: float | None = None
    references: Mapping[str, Sequence[Moments]] = field(default_factory=dict)
    """Baselines from files, in consecutive blocks, by the name of their watch.

    One with no blocks asks for that watch's first model.
    """
    pin_first_model: bool = False
    default_spans: Mapping[str, float] = field(default_factory=dict)
    """A replay's, by the name of the watch."""
    callers: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Those that call each host."""

    def __post_init__(self) -> None:
        for name, value in (("--incident-level", self.level), ("--incident-span", self.span)):
            if value is not None and not 0 < value <= MAX_WAIT_S:
                raise InputError(f"{name} must be a positive number, not {value:g}")
        if self.hold is not None and not 0 <= self.hold <= MAX_WAIT_S:
            raise InputError(f"--baseline-hold must be 0 or more, not {self.hold:g}")

    def of(self, watch: str) -> "IncidentRules":
        return replace(self, pin_first_model=True) if self.references.get(watch) == () else self

    def level_at(self, tolerance: float) -> float:
        return self.level or -1.1 * math.log1p(-tolerance)

    def span_of(self, watch: str) -> float:
        return self.span or self.default_spans.get(watch, _LIVE_SPAN_S)

    def hold_of(self, watch: str) -> float:
        return self.span_of(watch) if self.hold is None else self.hold


class Context(Protocol):
    """All that a reporter may know of the coordinator, and ask of it, for its own watch."""

    @property
    def rules(self) -> IncidentRules: ...

    @property
    def now(self) -> float:
        """In seconds, or in a replay with a window of rows, in rows."""

    @property
    def members(self) -> Collection[str]: ...

    @property
    def answer(self) -> Event | None:
        """The event that announced the watch's present answer."""

    def date_s(self, node: str | None = None) -> float | None:
        """Since 1970, if known. In a replay, each node has a date of its own."""

    def lineup(self) -> Mapping[str, int]:
        """The members whose rows count, each with a number that changes when it restarts."""

    def is_scoring(self, node: str) -> bool:
        """Whether this host judges its own rows by now."""

    def all_heard(self) -> bool:
        """Whether no member is missing, warming up or starved of rows."""

    def settled(self) -> bool:
        """Whether the answer covers the present members."""

    def standing(self, source: str) -> list[Condition]:
        """What a reporter last said to hold, even if that was before a restart."""

    def is_muted(self, condition: Condition) -> bool: ...

    def collect(self) -> None:
        """Have the watch pool the nodes' windows soon, although its answer holds."""

    def dismissed(self) -> list[Incident]:
        """The latest incidents that a person has said were no fault."""

    def kept(self, source: str, kind: type[T]) -> T | None:
        """What a reporter last gave to `keep`."""

    def keep(self, source: str, state: object) -> None:
        """Store a record, along with this turn's events."""

    def emit(self, event: Event) -> None: ...

    def send(self, node: str, message: Message) -> object: ...


class Reporter:
    """It is made anew at each restart and reload. Until it reports, what it said before stands."""

    source: str
    """Its name among its watch's reporters."""

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        """All that holds, or None if that has not changed. It is asked at every turn.

        `news` is what the watch has announced, and its nodes have sent, since the last turn.
        """
        raise NotImplementedError

    def dismiss(self, incident: Incident) -> None:
        """A person says that this incident of the watch was no fault."""

    def pin(self) -> Event | None:
        """Take the present answer as the reference, if there is one to take."""
        return None


class AnswerReporter(Reporter):
    """For a watch whose conditions follow from its present answer alone."""

    def __init__(self, watch: "Watch", context: Context) -> None:
        self.source = watch.kind
        self._watch, self._context = watch, context
        self._answer: Event | None = None

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        answer, before = self._context.answer, self._answer
        self._answer = answer
        return None if answer is None or answer is before else self._watch.conditions(answer)


class Blamed(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def share(self) -> float: ...


def foremost(ranked: Sequence[Blamed]) -> list[str]:
    return [entry.name for entry in ranked if entry.share >= ranked[0].share / 2]


def leading(columns: Sequence[Blamed]) -> str:
    """The one or two columns that explain most."""
    return " and ".join(foremost(columns)[:2]) or "its columns"


def alike(first: Sequence[Blamed], second: Sequence[Blamed]) -> bool:
    """Whether two faults lie largely in the same columns."""
    shares = {column.name: column.share for column in first}
    common = sum(min(column.share, shares.get(column.name, 0.0)) for column in second)
    return common >= _ALIKE * min(sum(shares.values()), sum(column.share for column in second))


def account_for(names: Container[str], nodes: Sequence[NodeShare]) -> bool:
    """Whether these nodes made nearly all of a move.

    Shares are squared, or else the noise of forty calm hosts would outweigh one that is ill.
    """
    if not nodes:
        return False
    unlisted = max(1 - sum(node.share for node in nodes), 0.0) * nodes[-1].share
    theirs = sum(node.share**2 for node in nodes if node.name in names)
    others = sum(node.share**2 for node in nodes if node.name not in names)
    # Those beyond the list are taken to be like its last.
    others += unlisted * (nodes[-1].name not in names)
    return theirs >= _NEARLY_ALL * (theirs + others) > 0


def culprit_of(nodes: Sequence[NodeShare]) -> str | None:
    """The one node that made nearly all of a move."""
    return nodes[0].name if nodes and account_for([nodes[0].name], nodes) else None
