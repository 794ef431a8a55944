"""When one host's fault makes many ill: which of them is the likeliest cause."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from eigenwatch.protocol.conditions.condition import Condition

Callers = Mapping[str, Collection[str]]
"""Those that call each host."""


class Suspicion(NamedTuple):
    """How well one column of one host explains an incident. The greater, the likelier."""

    is_source: bool
    """Whether none of those that it calls is ill in that column."""
    reach: int
    """How many of its callers, direct or not, are."""
    strength: float
    callers: list[str]


def suspicions(conditions: Sequence[Condition], callers: Callers) -> list[Suspicion]:
    """One for each condition. Without calls, only its strength counts."""
    ill = defaultdict[str, set[str]](set)
    for condition in (condition for condition in conditions if callers and condition.node):
        ill[condition.column].add(condition.node)
    explained = {
        (column, caller)
        for column, hosts in ill.items()
        for host in hosts
        for caller in callers.get(host, ())
    }
    found = []
    for one in conditions:
        is_source = (one.column, one.node) not in explained
        above = sorted(_above(one.node, callers) & ill[one.column]) if is_source else []
        found.append(Suspicion(is_source, len(above), one.strength or one.severity, above))
    return found


def _above(host: str, callers: Callers) -> set[str]:
    seen, unvisited = {host}, [host]
    while unvisited:
        new = set(callers.get(unvisited.pop(), ())) - seen
        seen |= new
        unvisited += new
    return seen - {host}
