"""What a kind of watch gives the rest of Eigenwatch, besides its `Watch`: options and displays."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.events import Event, Json
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Collected, Watch, timed_capacity
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option, split_names
from eigenwatch.system.times import parse_duration
from eigenwatch.tables import TableFormat
from eigenwatch.tables.names import matching

CURRENT = "current"
"""The `--baseline` that is the fleet's own first windows."""
WHAT = "What to watch"

Cause = Literal["seed", "data", "membership"]
EventT = TypeVar("EventT", bound=Event)
Family = tuple[str, str, str, Iterable[tuple[Any, ...]]]
"""A metric's name, meaning and labels, and samples: the labels' values, and then the number."""


class KindOptions(OptionGroup, ABC):
    """The options that all kinds share. A subclass adds its own, and makes watches of them."""

    heading = WHAT
    subjects: ClassVar[tuple[str, ...]]
    """The options that ask for a watch of this kind. A `[[watch]]` table inherits all others."""
    needing_subject: ClassVar[tuple[str, ...]] = ()
    """The options that are a mistake without one."""

    columns: str | None = option("A,B,C", "Watch these columns, alone and by their covariance.")
    exclude: str | None = option("A,B", "Leave these out of --columns or --drift. * is any text.")
    window: str | None = option(
        "ROWS|TIME", "What each node keeps: its last 500 complete rows, say, or its last 10m."
    )
    baseline: str | None = option(
        f"FILE|{CURRENT}", "Open an incident when the fleet drifts from this reference."
    )
    strategy: str | None = option(
        "NAME",
        "When nodes speak: lean, escrow, peer or cluster. Default: lean for a covariance, unless "
        "--check leading needs escrow.",
    )

    @abstractmethod
    def watches(self, table_format: TableFormat) -> list[Watch]:
        """Called only if one of `subjects` is given."""

    @property
    def takes_columns(self) -> bool:
        """Whether `--columns` is this watch's input, and so asks for no other watch."""
        return False

    def window_size(self, width: int) -> tuple[int, float | None]:
        """The most rows of this width, and for a window by time, their greatest age."""
        if self.window is None:
            raise InputError("say how many rows each node keeps: --window ROWS, or a time like 10m")
        text = str(self.window)
        if (span_s := parse_duration(text)) is not None:
            return timed_capacity(width), span_s
        try:
            return int(text), None
        except ValueError:
            raise InputError(
                f"--window takes a number of rows, or a time like 90s, 10m, 6h or 7d, not {text!r}"
            ) from None

    def strategy_among(self, strategies: Mapping[str, Strategy], usual: str, kind: str) -> Strategy:
        name = usual if self.strategy is None else self.strategy
        if name not in strategies:
            raise InputError(f"the strategy must be {any_of(strategies)}, not {name!r}, for {kind}")
        return strategies[name]

    @property
    def column_names(self) -> tuple[str, ...]:
        names = split_names(self.columns)  # a replay has already matched any pattern
        return tuple(matching(names, names, split_names(self.exclude)))


@dataclass(frozen=True, slots=True)
class Plot:
    """What an event adds to the dashboard's history of its watch, which the panel draws."""

    latest: Json = field(default_factory=dict)
    """Values that replace those of the same names."""
    points: Mapping[str, Json] = field(default_factory=dict)
    """One for each named series. Old points are thinned, but not a peak of `divergence`."""
    counts: Mapping[str, int] = field(default_factory=dict)
    question: list[Any] | None = None
    """When it changes, the watch's name stands for something else, and its charts start afresh."""
    listed_in: str = "log"
    """Which of the history's lists takes the event, if its kind lists it."""


class Told(Protocol):
    """What the watches of a running coordinator have said, by their names."""

    def answers(self, kind: type[EventT]) -> dict[str, EventT]:
        """The events of this class that announced the present answers."""

    def latest(self, kind: type[EventT]) -> dict[str, EventT]: ...

    def counts(self, kind: type[Event]) -> dict[str, int]: ...


class Kind:
    """Each method is offered every event, and passes over those of other kinds."""

    options: ClassVar[type[KindOptions]]
    listed: ClassVar[tuple[type[Event], ...]] = ()
    """The events that `eigenwatch alerts` shows, and the dashboard lists."""
    routine: ClassVar[tuple[type[Event], ...]] = ()
    """The events that `--keep` deletes once they are old."""
    panel: ClassVar[Path | None] = None
    """A script that adds to the dashboard's `KINDS`. Without one, a watch gets a plain panel."""

    def words(self, event: Event) -> Iterator[str]:
        """A headline and its details, or nothing for an event that people need not see."""
        yield from ()

    def gist(self, answer: Event) -> str | None:
        """A few words on the event that announced an answer, for `eigenwatch status`."""
        return None

    def doubt(self, answer: Event) -> str | None:
        """Why that answer does not show that all is well, for the end of a replay."""
        return None

    def plot(self, event: Event) -> Plot | None:
        return None

    def metrics(self, told: Told) -> Iterator[Family]:
        yield from ()

    def read_baseline(self, path: str, watch: Watch, form: TableFormat) -> list[Moments] | None:
        """A `--baseline` file, for a watch that does not hold its own reference."""
        return None


def any_of(names: Iterable[str]) -> str:
    return " or ".join(", ".join(names).rsplit(", ", 1))


def cause_of(collected: Collected, model: Vector | None) -> Cause:
    return "seed" if model is None else "membership" if collected.stayers else "data"


def largest(values: list[float], count: int) -> dict[str, float]:
    """The few that a chart has room for, by their places in the list."""
    chosen = heapq.nlargest(count, enumerate(values), key=lambda pair: abs(pair[1]))
    return {str(place): round(value, 3) for place, value in chosen}
