"""Whose rows count just now, and what the time is: all that incidents ask of the coordinator."""

from collections.abc import Callable
from dataclasses import dataclass

from eigenwatch.coordinator.fleet.membership import Membership, Presence
from eigenwatch.system.dates import iso_date


@dataclass(slots=True)
class Clock:
    now: float = 0.0
    """In seconds, or in a replay with a window of rows, in rows."""
    calendar: Callable[[str | None], float | None] = lambda node: None
    """Seconds since 1970, if known. In a replay, each node has a date of its own."""

    def date(self, node: str | None = None) -> str | None:
        return iso_date(self.calendar(node))


@dataclass(frozen=True, slots=True)
class Attendance:
    membership: Membership
    settled: Callable[[str], bool]
    """Whether a watch's answer covers the present members."""

    def counts(self, name: str, watch: str) -> bool:
        """Whether a member's rows are in a watch's answer."""
        member = self.membership.members[name]
        intake = member.intakes.get(watch)
        return member.presence is Presence.PRESENT and bool(
            intake and intake.ready and not intake.idle
        )

    def all_count(self, watch: str) -> bool:
        return all(self.counts(name, watch) for name in self.membership.members)

    def lineup(self, watch: str) -> dict[str, int]:
        """Those that count, each with a number that changes when it restarts."""
        return {
            name: member.join.incarnation
            for name, member in self.membership.members.items()
            if member.join and self.counts(name, watch)
        }

    def is_most(self, hosts: int) -> bool:
        """Whether that many are several, and more than half of the fleet."""
        return hosts > max(len(self.membership.members) / 2, 1)
