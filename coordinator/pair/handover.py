"""What a coordinator that stands down alone knows: incidents, members and commands."""

import contextlib

import msgspec

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.incidents.merging import merge
from eigenwatch.coordinator.incidents.records import Records
from eigenwatch.coordinator.incidents.rows import Entry, Row
from eigenwatch.coordinator.machine import PROFILE, CoordinatorMachine
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.high_water import DELIVERED
from eigenwatch.protocol.events import Event, MemberChanged, Notice, Warned
from eigenwatch.protocol.incidents import Evidence, Incident, Mute
from eigenwatch.protocol.tree import Profile
from eigenwatch.system.errors import InputError

_Told = Incident | Evidence | Mute | MemberChanged | Notice | Warned
"""Its models and verdicts were of only some nodes, and the other coordinator's stand."""


class _Handover(msgspec.Struct):
    events: list[_Told]
    records: dict[str, bytes]
    delivered: int | None
    """The id up to which every receiver has had its events, if it has receivers."""


def hand_over(store: Store, after: int) -> bytes:
    kinds = tuple(kind.kind() for kind in _Told.__args__)
    since = store.typed(Event, store.select(f"id > ? AND kind IN {kinds} ORDER BY id", [after]))
    events = [event for event in since if isinstance(event, _Told)]
    named = " OR ".join(f"name LIKE '{name}%'" for name in ("incident ", "condition ", PROFILE))
    records = dict(store.execute(f"SELECT name, body FROM records WHERE {named}")) if events else {}
    return msgspec.msgpack.encode(_Handover(events, records, store.note(DELIVERED)))


def take_over(machine: CoordinatorMachine, store: Store, after: int, parcel: bytes) -> None:
    """The two stores agree up to the id `after`."""
    handover = msgspec.msgpack.decode(parcel, type=_Handover)
    membership, told = machine.membership, list[Incident]()
    records = Records(handover.records, machine.emit)
    changes = {e.node: e for e in handover.events if isinstance(e, MemberChanged)}
    for name, last in changes.items():
        member, change = membership.members.get(name), last.change
        if member is None and change not in ("left", "removed"):
            profile = records.get(PROFILE + name, Profile, Profile())
            membership.members[name] = Member(Presence.EXPECTED, profile, last.service)
            membership.keep_profile(name, profile)
            machine.emit(last.replace(change="joined"))
        elif member and member.presence is not Presence.PRESENT and change in ("left", "removed"):
            membership.forget(name, change)
    muted_at = {(m.node, m.column): m.time or "" for m in store.events(Mute, after, latest=True)}
    for event in handover.events:
        if isinstance(event, Mute):
            with contextlib.suppress(InputError):  # there are too many
                if (event.time or "") > muted_at.get((event.node, event.column), ""):
                    machine.triage.incidents.mutes.add(event.replace(id=None))
        elif isinstance(event, Incident):
            told.append(event)
            sent = handover.delivered is None or (event.id or 0) <= handover.delivered
            machine.emit(event.replace(quiet=event.quiet or sent))
        elif not isinstance(event, MemberChanged):
            machine.emit(event)
    merge(machine.triage, told, records.all("incident ", Row), records.all("condition ", Entry))
