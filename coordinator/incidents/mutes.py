"""Mutes: for a time, conditions of some nodes or columns are recorded but sent to nobody."""

import glob
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from eigenwatch.coordinator.incidents.rows import Records
from eigenwatch.protocol.conditions import Condition, foremost
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.incidents import ANY, Mute
from eigenwatch.system.errors import InputError

_MOST_MUTES = 1_000
_MUTED_SINGLY = 100


class Mutes:
    def __init__(self, date: Callable[[], str | None], emit: OnEvent, records: Records) -> None:
        self._date, self._emit, self._records = date, emit, records
        self.in_force = records.get("mutes", list[Mute], [])

    def cover(self, condition: Condition) -> bool:
        """A pooled condition is muted only if every host that stands out in it is."""
        if not (
            patterns := [m.node for m in self.in_force if _matches(condition.column, m.column)]
        ):
            return False
        nodes = [condition.node] if condition.node else foremost(condition.nodes) or [""]
        return all(any(_matches(node, pattern) for pattern in patterns) for node in nodes)

    def add(self, mute: Mute) -> Mute:
        """It replaces any mute with the same patterns."""
        others = [m for m in self.in_force if (m.node, m.column) != (mute.node, mute.column)]
        if len(others) >= _MOST_MUTES:
            raise InputError(f"{_MOST_MUTES:,} mutes are in force: use wider patterns")
        self.in_force = [*others, mute]
        self._records.put("mutes", self.in_force)
        self._emit(mute)
        self.expire()
        return mute

    def add_for(self, conditions: Sequence[Condition], until: str) -> list[Mute]:
        """The narrowest that do not run to thousands. A time that has passed lifts those."""
        pairs = {(glob.escape(c.node) or ANY, glob.escape(c.column) or ANY) for c in conditions}
        if len(pairs) > _MUTED_SINGLY:
            pairs = {(node if column == ANY else ANY, column) for node, column in pairs}
        if (ANY, ANY) in pairs:
            raise InputError("only a mute of everything would cover it: acknowledge it instead")
        mutes = [self.add(Mute(node, column, until)) for node, column in sorted(pairs)]
        if mutes and mutes[0] not in self.in_force and all(map(self.cover, conditions)):
            raise InputError("a wider mute covers it, which must be lifted by itself")
        return mutes

    def expire(self) -> None:
        if self.in_force and (date := self._date()):
            self.in_force = [mute for mute in self.in_force if mute.until > date]


def _matches(name: str, pattern: str) -> bool:
    """A name such as `bytes[eth0]` matches itself, although it reads as a pattern."""
    return pattern in (ANY, name) or (bool(name) and fnmatchcase(name, pattern))
