"""A watch's end at the coordinator: it says which conditions hold."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.conditions.rules import IncidentRules
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.events.incidents import Incident
from eigenwatch.protocol.wire.codec import Message

if TYPE_CHECKING:
    from eigenwatch.protocol.monitor.watch import Watch

T = TypeVar("T")
News = Event | Message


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
