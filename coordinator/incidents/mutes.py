"""Mutes: for a time, incidents of some nodes or columns are recorded but sent to nobody."""

from fnmatch import fnmatchcase

from eigenwatch.coordinator.incidents.attendance import Clock
from eigenwatch.protocol.conditions.ranking import foremost
from eigenwatch.protocol.events.incidents import ANY, Incident, Mute
from eigenwatch.system.errors import InputError

MOST_MUTES = 1_000


class Mutes:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._mutes: dict[tuple[str, str], Mute] = {}

    def active(self) -> list[Mute]:
        if self._mutes and (date := self._clock.date()):
            self._mutes = {key: mute for key, mute in self._mutes.items() if mute.until > date}
        return list(self._mutes.values())

    def add(self, mute: Mute) -> None:
        key = mute.node, mute.column
        if key not in self._mutes and len(self.active()) >= MOST_MUTES:
            raise InputError(f"{MOST_MUTES:,} mutes are in force: use wider patterns")
        self.restore(mute)

    def restore(self, mute: Mute) -> None:
        self._mutes[mute.node, mute.column] = mute

    def cover(self, incident: Incident) -> bool:
        """Every host that has the trouble, and every column that leads it, must be muted."""
        if not (mutes := self.active()):
            return False
        nodes = [*foremost(incident.nodes), *(episode.node for episode in incident.episodes)]
        columns = [column.name for column in incident.columns]
        columns = columns if incident.cause == "drift" else foremost(incident.columns)
        return all(
            any(_matches(node, m.node) and _matches(column, m.column) for m in mutes)
            for node in set(nodes) or {""}
            for column in set(columns) or {""}
        )


def _matches(name: str, pattern: str) -> bool:
    """A name such as `bytes[eth0]` matches itself, although it reads as a pattern."""
    return pattern in (ANY, name) or (bool(name) and fnmatchcase(name, pattern))
