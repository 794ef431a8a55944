"""How far the store has been, in a file beside it, by which to notice that it has gone back."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from eigenwatch.protocol.events import Event
from eigenwatch.protocol.incidents import Incident
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import replacing

DELIVERED = "delivered"
"""The store's note of the last event that every present receiver has had, if there is any."""
_EVENTS_PER_WRITE = 100
_SKIPPED_IDS = 1_000_000
"""After a loss, for the events that the mark had not caught up with."""
_MOST_TOLD = 2_000


class _Mark(msgspec.Struct):
    newest: int = 0
    """The id of an event that has been announced."""
    incident: Incident | None = None
    """The one with the highest number."""
    firing: dict[int, Incident] = {}
    """Those that some receiver may take to be open."""


class HighWater:
    def __init__(self, path: Path | None) -> None:
        self.delivered: int | None = None
        self._path, self._mark, self._due = path, _Mark(), 0
        with contextlib.suppress(OSError, ValueError):
            if path:
                self._mark = msgspec.json.decode(path.read_bytes(), type=_Mark)

    @property
    def newest(self) -> int:
        return self._mark.newest

    @property
    def last_number(self) -> int:
        return self._mark.incident.incident if self._mark.incident else 0

    def rise(self, events: Sequence[Event]) -> None:
        mark = self._mark
        for event in events:
            mark.newest = event.id or 0
            if isinstance(event, Incident):
                brief = event.replace(episodes=[], nodes=event.nodes[:1], correlations=[])
                if event.incident > self.last_number:
                    mark.incident, self._due = brief, 0
                if event.is_news:
                    mark.firing[event.incident], self._due = brief, 0
        if events and mark.newest >= self._due:
            self.write()

    def write(self) -> None:
        """A failure is left for the store to report, which shares the disk."""
        mark, self._due = self._mark, self.newest + _EVENTS_PER_WRITE
        told = mark.newest if self.delivered is None else self.delivered
        unresolved = [e for e in mark.firing.values() if e.change != "closed" or (e.id or 0) > told]
        mark.firing = {event.incident: event for event in unresolved[-_MOST_TOLD:]}
        if self._path:
            with contextlib.suppress(InputError), replacing(self._path) as draft:
                draft.write_bytes(msgspec.json.encode(mark))

    def lose(self, newest: int) -> list[Incident]:
        """The store ends at this id. No id may come twice, nor an alert stay open."""
        self._mark.newest = max(newest, self._mark.newest) + _SKIPPED_IDS
        return list(self._mark.firing.values())

    def follow(self, told: Sequence[Incident], newest: int) -> None:
        """A standby's history is the active one's, which may be shorter than its own was."""
        self.rise(told)
        fell, self._mark.newest = newest < self._mark.newest, newest
        if fell:
            self.write()
