"""The fleet as it stands, from each node's latest status: for people, and for a replay's end."""

from collections import Counter
from typing import Any

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.protocol.events import NodeTally, Summary
from eigenwatch.protocol.tree import SENT, Status
from eigenwatch.system.phrases import listed
from eigenwatch.system.times import iso_date


def node_states(machine: CoordinatorMachine) -> list[dict[str, Any]]:
    membership = machine.membership
    return [
        {
            "name": name,
            "group": member.profile.group or None,
            "tags": {tag.name: tag.value for tag in member.profile.tags},
            "parent": membership.tree.parents.get(name) or None,
            "alive": member.presence is Presence.PRESENT,
            "state": _node_state(member),
            "ended": bool(member.status and member.status.ended),
            "troubles": _troubles(member),
            **_tally(member.status),
        }
        for name, member in sorted(membership.members.items())
    ]


def summary(machine: CoordinatorMachine, steps: int) -> Summary:
    parents, monitors = machine.membership.tree.parents, machine.monitors.values()
    nodes = [
        NodeTally(name, parents.get(name) or None, **_tally(member.status))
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


def sent_by(machine: CoordinatorMachine) -> dict[str, Counter[str]]:
    """The counts of the coordinator, under no name, and of each member, since each started."""
    members = machine.membership.members.items()
    return {"": machine.board.traffic} | {name: m.status.tally for name, m in members if m.status}


def traffic(machine: CoordinatorMachine) -> dict[str, int]:
    each, names = sent_by(machine).values(), (*SENT, "dropped_messages", "refused_keys")
    return {name: sum(counts[name] for counts in each) for name in names}


def _tally(status: Status | None) -> dict[str, Any]:
    """Several watches see the same rows, so the one that fares worst speaks for them."""
    intakes = status.intakes if status else ()
    checks = [intake.readiness for intake in intakes if intake.readiness]
    unscored = sorted({s for check in checks for s in check.unscored}, key=lambda s: s.first_row)
    return {
        "rows": max((intake.rows for intake in intakes), default=0),
        "skipped_rows": max((intake.skipped for intake in intakes), default=0),
        "clipped_rows": max((intake.clipped for intake in intakes), default=0),
        "bad_lines": status.tally["bad_lines"] if status else 0,
        "missing": {count.name: count.value for intake in intakes for count in intake.missing},
        "left_out": sorted({column for intake in intakes for column in intake.left_out}),
        "scoring": all(check.scoring for check in checks) if checks else None,
        "rows_left": max((check.rows_left for check in checks), default=0),
        "seconds_left": max(filter(None, (check.seconds_left for check in checks)), default=None),
        "unscored": [
            {"first_row": s.first_row, "last_row": s.last_row}
            | {"start": iso_date(s.first_s), "end": iso_date(s.last_s)}
            for s in unscored
        ],
    }


def _troubles(member: Member) -> list[str]:
    faults = dict.fromkeys(intake.fault for intake in member.intakes.values() if intake.fault)
    lacks = (
        f"has never had {listed(intake.left_out)}, so it is left out of the pooled model of {watch}"
        for watch, intake in member.intakes.items()
        if intake.left_out
    )
    if member.status and member.profile.group and not member.intakes:
        return [member.unwatched]
    return [*faults, *lacks, *(t.text for t in member.status.troubles)] if member.status else []


def _node_state(member: Member) -> str:
    if member.presence is Presence.MISSING:
        return "missing"
    if member.presence is not Presence.PRESENT or member.status is None:
        return "joining"
    if any(intake.fault for intake in member.intakes.values()):
        return "stalled"
    if member.status.ended or any(intake.idle for intake in member.status.intakes):
        return "idle"
    return "ok" if all(intake.ready for intake in member.status.intakes) else "warming"
