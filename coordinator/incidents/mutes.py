"""Mutes: for a time, conditions of some nodes or columns are recorded but sent to nobody."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.conditions.ranking import foremost
from eigenwatch.protocol.events.incidents import ANY, Mute

MOST_MUTES = 1_000


def is_muted(condition: Condition, mutes: Sequence[Mute]) -> bool:
    """A pooled condition is muted only if every host that stands out in it is."""
    if not mutes:
        return False
    nodes = [condition.node] if condition.node else foremost(condition.nodes) or [""]
    patterns = [mute.node for mute in mutes if _matches(condition.column, mute.column)]
    return all(any(_matches(node, pattern) for pattern in patterns) for node in nodes)


def _matches(name: str, pattern: str) -> bool:
    """A name such as `bytes[eth0]` matches itself, although it reads as a pattern."""
    return pattern in (ANY, name) or (bool(name) and fnmatchcase(name, pattern))
