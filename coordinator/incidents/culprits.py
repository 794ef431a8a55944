"""When one host's fault makes many ill: which of them is the likeliest cause."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eigenwatch.protocol.conditions import Condition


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
