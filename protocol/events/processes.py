"""Events about the processes, the members of the fleet, and how their rows are arriving."""

from typing import Literal

import msgspec

from eigenwatch.protocol.events.base import Event, Json


class Log(Event, tag="log", frozen=True):
    """For a person at the terminal. It is never stored, nor written as JSON."""

    text: str


class Listening(Event, tag="listening", frozen=True):
    address: str
    http: str | None = None


class SourceOpened(Event, tag="source", frozen=True):
    address: str
    text: str


class Warned(Event, tag="warning", frozen=True):
    text: str
    watch: str | None = None
    node: str | None = None
    begins: Literal["stalled"] | None = None
    columns: list[str] | None = None
    noise: float | None = None
    epoch: int | None = None
    receiver: str | None = None


class Notice(Event, tag="notice", frozen=True):
    text: str
    watch: str | None = None
    node: str | None = None
    ends: Literal["stalled"] | None = None
    epoch: int | None = None
    receiver: str | None = None


class MemberChanged(Event, tag="member", frozen=True):
    node: str
    change: Literal["joined", "returned", "left", "removed", "missing"]
    service: str | None = None
    """Set for one of a service's workers, and for a service that has none left."""


class ReplayProgress(Event, tag="progress", frozen=True):
    rows: int


class NodeTally(msgspec.Struct, frozen=True):
    """What one node has read."""

    name: str
    parent: str | None
    rows: int
    skipped_rows: int
    clipped_rows: int
    bad_lines: int
    missing: dict[str, int]
    scoring: bool | None = None
    """Whether its own detectors score its rows yet, if it has any."""
    rows_left: int = 0
    seconds_left: float | None = None
    unscored: list[Json] = []
    """Stretches, each with its `first_row` and `last_row`, and their `start` and `end` times."""
    left_out: list[str] = []
    """The watched columns that it has never had. It is left out of their pooled models."""


class Summary(Event, tag="summary", frozen=True):
    rows: int
    skipped_rows: int
    clipped_rows: int
    rebuilds: int
    collections: int
    messages: int
    bytes: int
    symptom_messages: int
    symptom_bytes: int
    overhead_messages: int
    overhead_bytes: int
    dropped_messages: int
    refused_keys: int
    nodes: list[NodeTally]
    steps: int
