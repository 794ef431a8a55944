"""What a person is told: incidents, their evidence, their causes in plain words, and mutes."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec

from eigenwatch.protocol.events import ColumnShare, Event, Json, MovedCorrelation, NodeShare
from eigenwatch.system.phrases import told_apart

INCIDENT = "EigenwatchIncident"
_ALERTNAMES = {
    "threshold": "EigenwatchThreshold",
    "missing": "EigenwatchNodeMissing",
    "stalled": "EigenwatchNodeStalled",
}
MOST_HOSTS = 100
"""An incident names so many, and gives each an alert. One more alert stands for the rest."""
ANY = "*"
"""The pattern of a mute that matches everything."""
Priority = Literal["low", "high"]

_NAMED = 3


def alertname_of(cause: str) -> str:
    return _ALERTNAMES.get(cause, INCIDENT)


class Episode(msgspec.Struct, frozen=True):
    """One finding of one host, by the host's own number for it."""

    node: str
    number: int


class IllHost(msgspec.Struct, frozen=True, omit_defaults=True):
    """One host's part in an incident."""

    name: str
    kind: str
    """That of its worst condition."""
    severity: float
    columns: list[str]
    """The worst first."""
    pooled: bool = False
    """Whether it only stands out in a condition of the pooled rows."""
    over: bool = False
    began: str | None = None
    began_row: int | None = None
    ended: str | None = None
    ended_row: int | None = None


class Incident(Event, tag="incident", frozen=True):
    """The whole state of an incident, each time that there is something to say of it."""

    incident: int
    change: Literal["opened", "updated", "closed"]
    watch: str
    cause: str
    severity: float
    text: str
    alerts: int
    columns: list[ColumnShare]
    correlations: list[MovedCorrelation]
    nodes: list[NodeShare]
    condition: str | None = None
    priority: Priority | None = None
    node_count: int | None = None
    """How many hosts are ill, of which `nodes` may not name all."""
    ill_columns: list[str] = []  # noqa: RUF012
    """What a mute must match to cover it. Empty if one of its conditions has no column."""
    began: str | None = None
    began_row: int | None = None
    ended: str | None = None
    verdict: Json | None = None
    body: Json | None = None
    """The event that webhooks are sent in place of this one."""
    since: str | None = None
    """When receivers were first told of it."""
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
    """Whether its conditions hold although it was dismissed."""
    quiet: bool = False
    """Whether receivers are spared this update."""
    shares_rows: bool = False
    episodes: list[Episode] = []  # noqa: RUF012
    labels: dict[str, str] = {}  # noqa: RUF012
    """The group and tags of the host that it named first, or the group of its watch."""
    callers: list[str] = []  # noqa: RUF012
    """The ill hosts that call the first of `nodes`, if that is why it is first."""
    hosts: list[IllHost] = []  # noqa: RUF012
    """All that have had a part in it. Not kept in the table's own state, nor sent to receivers."""

    @property
    def alertname(self) -> str:
        return alertname_of(self.cause)

    @property
    def is_news(self) -> bool:
        """Whether receivers are sent this event."""
        return not self.quiet and (self.change == "closed" or not self.muted)


class Alerting(NamedTuple):
    """One alert of an incident, with the columns of its own host."""

    labels: dict[str, str]
    state: Incident
    columns: list[ColumnShare]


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


def column_lines(columns: list[ColumnShare], gaps: bool = False) -> Iterator[str]:
    for index, column in enumerate(_leading(columns)):
        what = _movement(column)
        if not what and column.expected is not None and column.seen is not None:
            what = ": expected {}, saw {}".format(*told_apart(column.expected, column.seen))
            if gaps:
                what = f": missing from {column.seen:.0%} of rows, usually {column.expected:.0%}"
        yield f"{'' if index else 'columns':8} {column.name} ({column.share:.0%}){what}"


def cause_lines(
    columns: list[ColumnShare], correlations: list[MovedCorrelation], nodes: list[NodeShare]
) -> Iterator[str]:
    yield from column_lines(columns)
    for pair in correlations[:1]:
        before, after = pair.correlation
        if abs(after - before) >= 0.02:
            both = " and ".join(pair.columns)
            yield f"{'':8} correlation of {both} {before:.2f} → {after:.2f}"
    if nodes:
        yield f"{'nodes':8} " + ", ".join(f"{n.name} ({n.share:.0%})" for n in nodes[:_NAMED])


def _leading(columns: list[ColumnShare]) -> list[ColumnShare]:
    """The first few columns, until they explain most of the change."""
    explained = [0.0, *accumulate(column.share for column in columns)]
    return [c for c, before in zip(columns[:_NAMED], explained, strict=False) if before < 0.7]


def _movement(column: ColumnShare) -> str:
    if column.mean is None or column.spread is None:
        return ""
    (mean, new_mean), (spread, new_spread) = column.mean, column.spread
    changes = []
    if abs(new_mean - mean) > 0.02 * spread:
        changes.append("mean {} → {}".format(*told_apart(mean, new_mean)))
    if abs(new_spread - spread) > 0.01 * spread:
        changes.append("spread {} → {}".format(*told_apart(spread, new_spread)))
    return f": {', '.join(changes)}" if changes else ": relative to the other columns"
