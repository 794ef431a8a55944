"""Mutes: for a time, conditions of some nodes or columns are recorded but sent to nobody."""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase

from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.conditions.ranking import foremost
from eigenwatch.protocol.events.incidents import ANY, Mute
from eigenwatch.system.errors import InputError

MOST_MUTES = 1_000
_MUTED_SINGLY = 100


def is_muted(condition: Condition, mutes: Sequence[Mute]) -> bool:
    """A pooled condition is muted only if every host that stands out in it is."""
    if not mutes:
        return False
    nodes = [condition.node] if condition.node else foremost(condition.nodes) or [""]
    patterns = [mute.node for mute in mutes if _matches(condition.column, mute.column)]
    return all(any(_matches(node, pattern) for pattern in patterns) for node in nodes)


def covering(conditions: Sequence[Condition]) -> list[tuple[str, str]]:
    """The narrowest patterns of nodes and columns that mute these, without running to thousands."""
    pairs = {(glob.escape(c.node) or ANY, glob.escape(c.column) or ANY) for c in conditions}
    if len(pairs) > _MUTED_SINGLY:
        pairs = {(node if column == ANY else ANY, column) for node, column in pairs}
    if (ANY, ANY) in pairs:
        raise InputError("only a mute of everything would cover it: acknowledge it instead")
    return sorted(pairs)


def _matches(name: str, pattern: str) -> bool:
    """A name such as `bytes[eth0]` matches itself, although it reads as a pattern."""
    return pattern in (ANY, name) or (bool(name) and fnmatchcase(name, pattern))
