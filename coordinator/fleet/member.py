"""What the coordinator knows of one node, and which key may join under its name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from eigenwatch.protocol import limits
from eigenwatch.protocol.machine import Route, key_of, keyed
from eigenwatch.protocol.tree import IntakeStatus, Join, Place, Profile, Status

RETURN_TICKS = limits.TICKS_PER_TIMEOUT + 2
"""An orphan may take a whole timeout to notice, and must then rejoin."""


class Presence(StrEnum):
    NEW = "new"
    """Has asked to join, and has never been heard through the tree."""
    PRESENT = "present"
    EXPECTED = "expected"
    """Lost its place through no known fault of its own. Collections wait for it, briefly."""
    MISSING = "missing"


@dataclass(slots=True)
class Member:
    presence: Presence
    profile: Profile = field(default_factory=Profile)
    service: str | None = None
    """Set for a worker, and for the missing member that stands for a service with none left."""
    join: Join | None = None
    route: Route = b""
    """The way back to it until it has its place."""
    awaited: bool = False
    """Whether its parent is ready for its call."""
    place: Place | None = None
    status: Status | None = None
    intakes: dict[str, IntakeStatus] = field(default_factory=dict)
    """Those of `status`, by the name of their watch."""
    reviewed: object = None
    """Its `intakes` when they were last searched for conditions."""
    missing_s: float = 0.0
    ticks_left: int = RETURN_TICKS
    challenge: int = 0
    """The roll call whose answer would prove that a rival for this name is a twin."""
    lost: bool = False
    """Whether it is a service's last worker, which has gone and may yet be replaced."""
    closing_until: int = 0
    """Before this tick its going is on purpose, because its service has closed a node."""

    @property
    def key(self) -> str | None:
        return key_of(self.route)

    @property
    def unsettled(self) -> bool:
        """Whether collections wait for it."""
        resuming = self.presence is Presence.PRESENT and bool(self.status and self.status.resuming)
        return resuming or self.presence is Presence.EXPECTED

    @property
    def unwatched(self) -> str:
        group = self.profile.group
        return f"is in {f'the group {group!r}' if group else 'no group'}, so no watch covers it"

    def intake(self, watch: str) -> IntakeStatus | None:
        """How its rows are arriving, if it is there to say."""
        return self.intakes.get(watch) if self.presence is Presence.PRESENT else None

    def counts(self, watch: str) -> bool:
        """Whether its rows are in the watch's answer."""
        intake = self.intake(watch)
        return bool(intake and intake.ready and not (intake.idle or intake.left_out))

    def is_heard(self, watch: str) -> bool:
        """Whether its silence means that all is well with it."""
        intake = self.intake(watch)
        if intake is None or intake.fault:
            return not watch and self.presence is Presence.PRESENT
        return bool(intake.left_out) or (intake.flowing and self.counts(watch))

    @property
    def kind(self) -> tuple[str, bool]:
        """A group's traffic stays within it, and no agent could dial an agentless node."""
        return self.profile.group, self.profile.agentless

    @property
    def address(self) -> str:
        """Where other nodes dial it."""
        assert self.join is not None
        return keyed(self.join.address, self.key)


def known(members: Mapping[str, Member]) -> dict[str, Member]:
    """One that has only asked to join may vanish without a trace, so nothing may rest on it."""
    return {name: member for name, member in members.items() if member.presence is not Presence.NEW}


class AllowList:
    def __init__(self, names_by_key: Mapping[str, str], agentless_key: str | None = None) -> None:
        """The agentless key serves for any name that has no key of its own."""
        self.names_by_key, self._hosts = names_by_key, set(names_by_key.values())
        self._agentless_key = agentless_key

    def host_of(self, name: str) -> str:
        """Whose key a name needs: its own, a shared one for HOST/*, or for HOST/PID its host's."""
        host, _, process = name.rpartition("/")
        if not host or name in self._hosts:
            return name
        if f"{host}/*" in self._hosts:
            return f"{host}/*"
        return host if process.isdecimal() else name

    def refusal(self, key: str, join: Join) -> str | None:
        host = self.host_of(join.name)
        if key == self._agentless_key:
            return f"the name {host!r} has a key of its own" if host in self._hosts else None
        if (owner := self.names_by_key.get(key)) != host or join.profile.agentless:
            return f"its key belongs to {owner!r}, not {join.name!r}"
        return None

    def keeps(self, name: str, member: Member) -> bool:
        if (host := self.host_of(name)) not in self._hosts:
            return member.profile.agentless
        return not member.key or self.names_by_key.get(member.key) == host
