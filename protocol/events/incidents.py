"""What a person is told: incidents, their evidence and mutes."""

from typing import Literal

import msgspec

from eigenwatch.protocol.events.answers import ColumnShare, MovedCorrelation, NodeShare
from eigenwatch.protocol.events.base import Event, Json

IncidentCause = Literal["fleet", "node", "baseline", "drift", "threshold", "missing"]
ANY = "*"
"""The pattern of a mute that matches everything."""
Priority = Literal["low", "high"]


class Episode(msgspec.Struct, frozen=True):
    """One trouble of one host, by the host's own number for it."""

    node: str
    number: int


class Incident(Event, tag="incident", frozen=True):
    """The whole state of an incident, each time that there is something to say of it."""

    incident: int
    change: Literal["opened", "updated", "closed"]
    watch: str
    cause: IncidentCause
    severity: float
    text: str
    alerts: int
    columns: list[ColumnShare]
    correlations: list[MovedCorrelation]
    nodes: list[NodeShare]
    condition: str | None = None
    priority: Priority | None = None
    node_count: int | None = None
    """How many hosts have the trouble, of which `nodes` names only a few."""
    began: str | None = None
    began_row: int | None = None
    ended: str | None = None
    verdict: Json | None = None
    note: str | None = None
    """What has happened to it, in a phrase."""
    calm: bool = False
    closes_in: float | None = None
    """In seconds, or in a replay with a window of rows, in rows."""
    closes_in_rows: int | None = None
    """While it is the hosts that count calm rows."""
    waiting_for: list[str] = []  # noqa: RUF012
    """The absent nodes without which it cannot close."""
    acknowledged: bool = False
    muted: bool = False
    dismissed: bool = False
    ongoing: bool = False
    """Whether the trouble goes on although it was dismissed."""
    quiet: bool = False
    """Whether receivers are spared this update."""
    shares_rows: bool = False
    episodes: list[Episode] = []  # noqa: RUF012


class Band(msgspec.Struct, frozen=True):
    """What one column did, and between which values it was expected. None is a gap."""

    name: str
    seen: list[float | None]
    low: list[float | None]
    high: list[float | None]


class Evidence(Event, tag="evidence", frozen=True):
    """A host's leading columns around an incident. It replaces that incident's earlier evidence."""

    incident: int
    watch: str
    node: str
    began_row: int
    rows: list[float | None]
    series: list[Band]
    times: list[float | None] | None = None
    """In seconds since 1970."""


class Mute(Event, tag="mute", frozen=True):
    """It replaces any earlier mute with the same patterns."""

    node: str
    column: str
    until: str


class KnownOutage(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its ends are times, or in a replay without them, rows."""

    start: str | float
    end: str | float
    node: str | None = None
    incident: int | None = None
    """The one that caught it."""
    delay: float | None = None


class Backtest(Event, tag="backtest", frozen=True):
    """A replay's incidents, scored against known outages."""

    outages: list[KnownOutage]
    caught: int
    incidents: int
    false: list[int]
    repeats: list[int]
    precision: float
    recall: float
    f1: float
    median_delay: float | None
