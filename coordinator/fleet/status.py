"""The fleet as it stands, for `GET /api/status`."""

from typing import Any

from eigenwatch.coordinator.fleet.membership import Member, Presence, unwatched
from eigenwatch.coordinator.fleet.summary import node_tally, traffic
from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.coordinator.store.encoding import light_json
from eigenwatch.protocol.events import to_json
from eigenwatch.system.phrases import listed
from eigenwatch.watches.kinds import gist


def status(machine: CoordinatorMachine, light: bool = False) -> dict[str, Any]:
    """In the light form, models come without their matrices."""
    as_json = light_json if light else to_json
    watches: list[dict[str, Any]] = [
        {
            "name": monitor.watch.name,
            "group": monitor.watch.group or None,
            "kind": monitor.watch.tag,
            "strategy": monitor.watch.strategy.tag,
            "window": None if monitor.watch.span_s else monitor.watch.window,
            "window_s": monitor.watch.span_s,
            "epoch": monitor.epoch,
            "collections": monitor.collections,
            "rebuilds": monitor.rebuilds,
            "answer": as_json(monitor.announcement) if monitor.announcement else None,
            "text": gist(monitor.announcement),
        }
        for monitor in machine.monitors.values()
    ]
    answers = (watch["answer"] for watch in watches if watch["answer"])
    return {
        "role": "active",
        "state": machine.state,
        "missing": sorted(machine.membership.named(Presence.MISSING)),
        "nodes": node_states(machine),
        "model": next((answer for answer in answers if answer["event"] == "model"), None),
        "watches": watches,
        "traffic": traffic(machine),
    }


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
            **node_tally(member.status),
        }
        for name, member in sorted(membership.members.items())
    ]


def _troubles(member: Member) -> list[str]:
    faults = dict.fromkeys(intake.fault for intake in member.intakes.values() if intake.fault)
    lacks = (
        f"has never had {listed(intake.left_out)}, so it is left out of the pooled model of {watch}"
        for watch, intake in member.intakes.items()
        if intake.left_out
    )
    if member.status and member.profile.group and not member.intakes:
        return [unwatched(member)]
    return [*faults, *lacks, *(t.text for t in member.status.troubles)] if member.status else []


def _node_state(member: Member) -> str:
    if member.presence is Presence.MISSING:
        return "missing"
    if member.presence is not Presence.PRESENT or member.status is None:
        return "joining"
    if member.stalled:
        return "stalled"
    if member.status.ended or any(intake.idle for intake in member.status.intakes):
        return "idle"
    return "ok" if all(intake.ready for intake in member.status.intakes) else "warming"
