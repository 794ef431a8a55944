"""One trouble, as its hosts and the pooled model see it, and how its incident describes it."""

import math
from dataclasses import dataclass, field
from typing import Any

from eigenwatch.coordinator.incidents.attendance import Attendance
from eigenwatch.coordinator.incidents.lifecycle import OpenIncident
from eigenwatch.coordinator.incidents.moves.pooled import Move
from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.conditions.ranking import equal_shares, leading
from eigenwatch.protocol.events.answers import ColumnShare
from eigenwatch.protocol.events.incidents import Band, Episode, Evidence
from eigenwatch.system.dates import iso_date, seconds_of
from eigenwatch.system.phrases import listed
from eigenwatch.watches.covariance.conditions.columns import continued
from eigenwatch.watches.host.messages import (
    FROZEN,
    GAPS,
    MOVED,
    SILENT,
    Deviation,
    Finding,
    Moment,
    Trace,
)

REPLACED = "replaced"
_FAR = 2
"""Times what it takes to page, at which a move is urgent."""
_NOTABLE_SHARE = 0.1
_DEEDS = {
    MOVED: ("moved from its own history", "moved from their own history"),
    GAPS: ("has gaps", "have gaps"),
    FROZEN: ("repeats one row, as it has not done before", "each repeat one row"),
    SILENT: ("has stopped receiving rows", "have stopped receiving rows"),
}


@dataclass(slots=True, eq=False)
class SharedTrouble:
    incident: OpenIncident
    kind: str
    joined_at: float
    """When a host or the pooled model last added to it."""
    began_at: float = -math.inf
    findings: dict[Episode, Finding] = field(default_factory=dict)
    move: Move | None = None
    last_trace: Trace | None = None
    forgetful: set[str] = field(default_factory=set)
    """Hosts that restarted while unwell, and so prove nothing until they have rows again."""
    abandoned: set[Episode] = field(default_factory=set)
    """Episodes that count as ended only because their hosts left."""

    @classmethod
    def resumed(cls, incident: OpenIncident, now: float) -> "SharedTrouble":
        """Until the hosts speak again, each finding is what the incident said of them all."""
        state = incident.state
        kind = state.condition if state.condition in _DEEDS else MOVED
        assert kind is not None
        trouble = cls(incident, kind, now)
        began = Moment(state.began_row or 0, seconds_of(state.began))
        columns = tuple(
            Deviation(
                c.name, c.share, *(math.nan if x is None else x for x in (c.expected, c.seen))
            )
            for c in state.columns
        )
        for episode in state.episodes:
            severity = state.severity * (episode.node == state.nodes[0].name)
            what = episode.number, -1, kind, severity, began, began, None, columns
            trouble.findings[episode] = Finding(episode.node, state.watch, *what)
        return trouble

    @property
    def culprit(self) -> str | None:
        """The host that the pooled model blames, while no host has spoken."""
        return self.move.culprit if self.move and not self.findings else None

    @property
    def unwell(self) -> list[Finding]:
        return [finding for finding in self.findings.values() if finding.ended is None]

    @property
    def ranked(self) -> list[Finding]:
        """The worst comes first, or if all are as bad, one that still has the trouble."""
        lasting = self.kind in (FROZEN, SILENT)
        return sorted(
            self.findings.values(), key=lambda f: (lasting and bool(f.ended), -f.severity)
        )

    def describe(self, attendance: Attendance) -> None:
        """The hosts' account is the sharper, unless one host alone speaks of a fleet's move."""
        move, hosts = self.move, list(dict.fromkeys(finding.name for finding in self.ranked))
        of_fleet = move is not None and (move.culprit is None or not hosts)
        if move and of_fleet and len(hosts) < 2:
            fields = _as_the_fleet_sees_it(move, len(attendance.membership.members))
            fields["columns"] = continued(move.columns, self.incident.state.columns)
        elif hosts:
            fields = self._as_the_hosts_see_it(hosts)
        else:
            return
        if (move and of_fleet and move.severity >= _FAR * move.level) or attendance.is_most(
            len(hosts)
        ):
            fields["priority"] = "high"
        times_s = [
            move.began_s if move else None,
            *(f.began.time_s for f in self.findings.values()),
        ]
        began = iso_date(min(filter(None, times_s), default=None))
        self.incident.revise(
            cause="fleet" if of_fleet else "node",
            began=began or self.incident.state.began,
            episodes=list(self.findings),
            shares_rows=any(finding.shares_rows for finding in self.findings.values()),
            **fields,
        )

    def new_evidence(self) -> Evidence | None:
        """The worst host's trace, unless that has been shown."""
        worst = self.ranked[0]
        if (trace := worst.trace) is None or trace is self.last_trace:
            return None
        self.last_trace = trace
        series = [Band(s.name, *map(points, (s.seen, s.low, s.high))) for s in trace.series]
        times = None if trace.times_s is None else points(trace.times_s)
        about = self.incident.state.incident, worst.watch, worst.name, worst.began.row
        return Evidence(*about, points(trace.rows), series, times)

    def _as_the_hosts_see_it(self, hosts: list[str]) -> dict[str, Any]:
        worst = self.ranked[0]
        columns = [
            ColumnShare(c.name, c.share, expected=_finite(c.expected), seen=_finite(c.seen))
            for c in worst.columns
        ]
        text = f"{listed(hosts)} {_DEEDS[self.kind][len(hosts) > 1]}"
        if columns:
            names = {column.name for column in columns if column.share >= _NOTABLE_SHARE}
            agree = sum(f.columns[0].name in names for f in self.findings.values() if f.columns)
            various = len(hosts) > max(2 * agree, 2)
            text += f" in {'various columns' if various else leading(columns)}"
        ends_s = [f.ended.time_s if f.ended else None for f in self.findings.values()]
        rows_left = [finding.calm_rows_left for finding in self.unwell]
        severity = _finite(worst.severity) or 0.0
        return {
            "severity": severity,
            "text": text,
            "columns": columns,
            "correlations": [],
            "nodes": equal_shares(hosts),
            "node_count": len(hosts),
            "condition": None if self.kind == MOVED else self.kind,
            "priority": "high" if self.kind == MOVED and severity >= _FAR else "low",
            "began_row": worst.began.row or None,
            "ended": iso_date(max(filter(None, ends_s))) if all(ends_s) else None,
            "closes_in_rows": max(rows_left) if rows_left and all(rows_left) else None,
        }


def _as_the_fleet_sees_it(move: Move, members: int) -> dict[str, Any]:
    text = f"{leading(move.columns)} moved sharply"
    if move.replaced:
        text += f" when {listed(list(move.weights))} took the place of earlier nodes"
    elif move.culprit and members > 1:
        text += f", mostly on {move.culprit}"
    return {
        "severity": move.severity,
        "text": text,
        "correlations": move.correlations,
        "nodes": move.nodes,
        "condition": REPLACED if move.replaced else None,
        "priority": "low",
    }


def points(line: Vector) -> list[float | None]:
    return list(map(_finite, line.tolist()))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
