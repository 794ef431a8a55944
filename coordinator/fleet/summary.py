"""What the fleet has read and sent, from each node's latest status."""

from collections import Counter
from typing import Any

from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.protocol.events.processes import NodeTally, Summary
from eigenwatch.protocol.monitor.host_check import Readiness
from eigenwatch.protocol.tree import Status
from eigenwatch.system.dates import iso_date

_COUNTS = (
    "messages",
    "bytes",
    "symptom_messages",
    "symptom_bytes",
    "overhead_messages",
    "overhead_bytes",
    "dropped_messages",
    "refused_keys",
)


def node_tally(status: Status | None) -> dict[str, Any]:
    """Several watches see the same rows, so the one that fares worst speaks for them."""
    intakes = status.intakes if status else ()
    missing = {count.name: count.value for intake in intakes for count in intake.missing}
    return {
        "rows": max((intake.rows for intake in intakes), default=0),
        "skipped_rows": max((intake.skipped for intake in intakes), default=0),
        "clipped_rows": max((intake.clipped for intake in intakes), default=0),
        "bad_lines": status.tally["bad_lines"] if status else 0,
        "missing": missing,
        "left_out": sorted({column for intake in intakes for column in intake.left_out}),
        **_scoring([intake.readiness for intake in intakes if intake.readiness]),
    }


def _scoring(checks: list[Readiness]) -> dict[str, Any]:
    """A host scores once all of its checks do."""
    stretches = sorted(
        {stretch for c in checks for stretch in c.unscored}, key=lambda s: s.first_row
    )
    return {
        "scoring": all(check.scoring for check in checks) if checks else None,
        "rows_left": max((check.rows_left for check in checks), default=0),
        "seconds_left": max(filter(None, (check.seconds_left for check in checks)), default=None),
        "unscored": [
            {"first_row": s.first_row, "last_row": s.last_row}
            | {"start": iso_date(s.first_s), "end": iso_date(s.last_s)}
            for s in stretches
        ],
    }


def traffic(machine: CoordinatorMachine) -> dict[str, int]:
    """Sent by the coordinator and its present members, each since it started."""
    total = Counter(machine.board.traffic)
    for member in machine.membership.members.values():
        if member.status:
            total.update(member.status.tally)
    return {name: total[name] for name in _COUNTS}


def summary(machine: CoordinatorMachine, steps: int) -> Summary:
    parents, monitors = machine.membership.tree.parents, machine.monitors.values()
    nodes = [
        NodeTally(name, parents.get(name) or None, **node_tally(member.status))
        for name, member in sorted(machine.membership.members.items())
        if member.status
    ]
    sent: dict[str, Any] = traffic(machine)
    return Summary(
        rows=sum(node.rows for node in nodes),
        skipped_rows=sum(node.skipped_rows for node in nodes),
        clipped_rows=sum(node.clipped_rows for node in nodes),
        rebuilds=sum(monitor.rebuilds for monitor in monitors),
        collections=sum(monitor.collections for monitor in monitors),
        nodes=nodes,
        steps=steps,
        **sent,
    )
