"""One fault gets one incident, however many hosts it makes ill, and names its likeliest cause."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eigenwatch.coordinator.incidents.rows import Row
from eigenwatch.protocol.conditions import CALM_SPANS, LEAST_TOGETHER, Condition, alike
from eigenwatch.protocol.incidents import INCIDENT
from eigenwatch.system.times import seconds_of

MOST_OF_A_TOPIC = 100
"""With so many open, further conditions join the latest. This bounds what a disaster sends."""
_LEAST_ALIKE = 60.0
"""Seconds or rows, for which a fault may always spread in the same columns."""


@dataclass(slots=True)
class Calls:
    """Who calls whom. A name stands for a host, or for every host of a group."""

    group_of: Callable[[str], str] = lambda host: ""
    callers: Mapping[str, Collection[str]] = field(default_factory=dict)

    def names(self, host: str) -> set[str]:
        return {host, self.group_of(host)} - {""}

    def direct(self, name: str) -> set[str]:
        return {caller for own in self.names(name) for caller in self.callers.get(own, ())}

    def above(self, host: str) -> set[str]:
        """The names of those that call it, directly or not."""
        seen, unvisited = self.names(host), [host]
        while unvisited:
            new = self.direct(unvisited.pop()) - seen
            seen |= new
            unvisited += new
        return seen - self.names(host)

    def link(self, host: str, others: Collection[str]) -> bool:
        """Whether it calls any of the others, or any calls it."""
        above, own = self.above(host), self.names(host)
        return any(above & self.names(other) or own & self.above(other) for other in others)


class Suspicion(NamedTuple):
    """How well one column of one host explains an incident. The greater, the likelier."""

    is_source: bool
    """Whether none of those that it calls is ill in that column."""
    strength: float
    """Its own, and that of its callers, direct or not, that are ill in that column."""
    callers: list[str]


def suspicions(conditions: Sequence[Condition], calls: Calls) -> list[Suspicion]:
    """One for each condition. Without calls, only its strength counts."""
    ill = defaultdict[tuple[str, str], dict[str, float]](dict)
    explained = defaultdict[str, set[str]](set)
    for one in (condition for condition in conditions if calls.callers and condition.node):
        explained[one.column] |= calls.direct(one.node) - calls.names(one.node)
        for name in calls.names(one.node):
            ill[one.column, name][one.node] = one.strength or one.severity
    found = []
    for one in conditions:
        is_source = explained[one.column].isdisjoint(calls.names(one.node))
        names = calls.above(one.node) if is_source else ()
        above = {host: own for name in names for host, own in ill[one.column, name].items()}
        strength = (one.strength or one.severity) + sum(above.values())
        found.append(Suspicion(is_source, strength, sorted(above)))
    return found


def topic_of(condition: Condition) -> str:
    return condition.topic or condition.kind


def incident_for(
    condition: Condition,
    rows: Iterable[Row],
    of_its_host: Iterable[tuple[Row, Condition]],
    now: float,
    calls: Calls,
) -> Row | None:
    """The open incident that a new condition belongs to, if any.

    `of_its_host` holds the conditions that its host has, or if it has none, that the fleet has.
    """
    topic = topic_of(condition)
    had = [(row, other) for row, other in of_its_host if row.topic == topic]
    for row, other in had:
        if not row.state.dismissed and _is_one_fault(condition, other):
            return row
    possible = [row for row in rows if row.topic == topic and not row.state.dismissed]
    if (span := condition.span) is not None:
        # A host that finds a second fault of its own knows that it is another.
        own = {row.state.incident for row, _ in had if condition.node}
        for row in reversed(possible):
            near = row.state.incident not in own and _can_spread(condition, row, calls)
            if near and _began_with(condition, row, span, now):
                return row
    return possible[-1] if len(possible) >= MOST_OF_A_TOPIC else None


def _is_one_fault(new: Condition, other: Condition) -> bool:
    if new.node:  # a host without rows has one fault, however many watches and columns miss them
        return new.span is None or other.span is None or new.episode == other.episode
    return new.watch == other.watch and new.until == other.until


def _can_spread(condition: Condition, row: Row, calls: Calls) -> bool:
    """Within a watch; and from one group's watch to another's, along calls."""
    if condition.watch == row.state.watch:
        return True
    if not (calls.callers and condition.node):
        return False
    hosts, group = {node for _, _, node, *_ in row.entries if node}, calls.group_of(condition.node)
    return calls.link(condition.node, [host for host in hosts if calls.group_of(host) != group])


def _began_with(condition: Condition, row: Row, span: float, now: float) -> bool:
    """At once in any columns, or in the same columns as the fault spreads."""
    if row.state.alertname != INCIDENT:
        return False
    spreading = max(CALM_SPANS * span, _LEAST_ALIKE)
    # Findings that are told late all come at once, whenever they were made.
    for early, late in ((row.state, condition), (condition, row.state)):
        ended_s, began_s = seconds_of(early.ended), seconds_of(late.began)
        if ended_s and began_s and ended_s + spreading < began_s:
            return False
    if now - row.opened_at <= max(span, LEAST_TOGETHER):
        return True
    return now - row.joined_at <= spreading and alike(row.state.columns, condition.columns)
