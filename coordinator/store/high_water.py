"""How far the store has been, in a file beside it, by which to notice that it has gone back."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from eigenwatch.coordinator.store.schema import field, timestamp
from eigenwatch.protocol.events import Event, Json, from_json, to_json
from eigenwatch.protocol.events.incidents import Incident
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import replacing

if TYPE_CHECKING:
    from eigenwatch.coordinator.store.database import Store

UNRESOLVED = "unresolved"
"""Begins the name of a note on what a receiver was told in the history that is lost."""
_EVENTS_PER_WRITE = 100
_SKIPPED_IDS = 1_000_000
"""After a loss, for the events that the mark had not caught up with."""


class _Mark(msgspec.Struct):
    newest: int = 0
    """The id of an event that the store has held."""
    incident: Json | None = None
    """The opening of the incident with the highest number."""
    told: dict[str, Any] = msgspec.field(default_factory=dict)
    """What each receiver takes to be firing."""

    @property
    def incident_number(self) -> int:
        return int(self.incident["incident"]) if self.incident else 0


class HighWater:
    def __init__(self, path: Path | None) -> None:
        self._path, self._mark = path, _Mark()
        with contextlib.suppress(OSError, ValueError):
            if path:
                self._mark = msgspec.json.decode(path.read_bytes(), type=_Mark)
        self._due = 0

    def rise(self, stored: Sequence[Event]) -> None:
        for event in stored:
            self._mark.newest = event.id or 0
            if isinstance(event, Incident) and event.incident > self._mark.incident_number:
                self._mark.incident, self._due = to_json(event), 0
        if stored and self._mark.newest >= self._due:
            self.write()

    def note_told(self, receiver: str, firing: list[Any]) -> None:
        if self._mark.told.get(receiver, []) != firing:
            self._mark.told[receiver] = firing
            self.write()

    def write(self) -> None:
        """A failure is left for the store to report, which shares the disk."""
        self._due = self._mark.newest + _EVENTS_PER_WRITE
        if self._path:
            with contextlib.suppress(InputError), replacing(self._path) as draft:
                draft.write_bytes(msgspec.json.encode(self._mark))

    def check(self, store: "Store", existed: bool, empty: bool, copied: bool) -> None:
        """After a loss no id or incident's number may come twice, and no alert be left open."""
        mark = self._mark
        ((newest,),) = store.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence")
        if empty and (existed or mark.newest):
            loss = "it was missing or empty, so it starts afresh"
        elif newest < mark.newest or (copied and not empty):
            loss = "it has been restored from a backup, and lacks what came later"
        else:
            mark.newest = newest
            return
        store.warn(loss if mark.newest else f"{loss}; resolve by hand any alert that it has lost")
        incidents = (
            f"SELECT ifnull(max({field('incident')}), 0) FROM events WHERE kind = 'incident'"
        )
        closed = []
        if mark.incident and mark.incident_number > store.execute(incidents)[0][0]:
            ending = {"change": "closed", "time": timestamp(), "id": None}
            closed.append(from_json(mark.incident | ending))
        store.commit(notes={f"{UNRESOLVED} {name}": told for name, told in mark.told.items()})
        mark.newest = max(newest, mark.newest) + _SKIPPED_IDS
        store.execute("DELETE FROM sqlite_sequence")
        store.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", mark.newest)
        store.commit(closed)
