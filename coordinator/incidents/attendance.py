"""Who can be heard just now, and what the time is: all that incidents ask of the coordinator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.system.times import iso_date


@dataclass(slots=True)
class Clock:
    now: float = 0.0
    """In seconds, or in a replay with a window of rows, in rows."""
    origin: float = 0.0
    """Added to the machine's time, so that stored times keep their meaning after a reboot."""
    calendar: Callable[[str | None], float | None] = lambda node: None
    """Seconds since 1970, if known. In a replay, each node has a date of its own."""

    def date(self, node: str | None = None) -> str | None:
        return iso_date(self.calendar(node))


@dataclass(frozen=True, slots=True)
class Attendance:
    membership: Membership
    settled: Callable[[str], bool]
    """Whether a watch's answer covers the present members."""

    @property
    def members(self) -> Mapping[str, Member]:
        return self.membership.members

    def covers(self, watch: str, name: str) -> bool:
        """Whether it is a member, and in the watch's group. With no watch, any group will do."""
        member, watches = self.members.get(name), self.membership.settings.watches
        own = (w for w in watches if w.name == watch)
        return member is not None and all(w.covers(member.profile.group) for w in own)

    def may_return(self, name: str) -> bool:
        """Restarting a node is the first thing that a person tries, and it must resolve nothing."""
        return name in self.membership.restarting and name not in self.members

    def labels(self, node: str, watch: str) -> dict[str, str]:
        """For routing: a host's group and tags, or without a host, the watch's group."""
        if member := self.members.get(node):
            return member.profile.labels
        group = next((w.group for w in self.membership.settings.watches if w.name == watch), None)
        return {"group": group} if group else {}

    def lineup(self, watch: str) -> dict[str, int]:
        """Those whose rows count, each with a number that changes when it restarts."""
        members = self.members.items()
        return {name: m.join.incarnation for name, m in members if m.join and m.counts(watch)}

    def is_heard(self, name: str, watch: str) -> bool:
        return name in self.members and self.members[name].is_heard(watch)

    def is_awaited(self, name: str, all_else_over: bool) -> bool:
        """Whether to tell people that an incident waits for it. A brief absence is no news."""
        presence = self.members[name].presence if name in self.members else None
        return presence is Presence.MISSING or (all_else_over and presence is Presence.PRESENT)
