"""What the coordinator knows of one node."""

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
