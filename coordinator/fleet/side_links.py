"""Links between nodes that are not parent and child, for strategies that ask for them."""

from dataclasses import dataclass

from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.protocol.tree import Expecting, Introduction, Severed


@dataclass(frozen=True, slots=True)
class _SideLink:
    host: str
    caller: str
    places: tuple[int, int]


class SideLinks:
    """A side link lasts while both of its ends keep their places."""

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._links: dict[int, _SideLink] = {}
        self._channel_ids: dict[frozenset[str], int] = {}

    def introduce(self, host: str, caller: str) -> None:
        """Both ends can queue messages from the next terms on; the caller dials a little later."""
        pair, places = frozenset((host, caller)), self._places(host, caller)
        if len(pair) < 2 or not all(places) or self._current(self._channel_ids.get(pair, 0)):
            return
        self._links.pop(self._channel_ids.get(pair, 0), None)
        channel_id = self._channel_ids[pair] = self._membership.issue_channel_id()
        self._links[channel_id] = _SideLink(host, caller, places)
        key = self._membership.members[caller].key
        self._membership.send_to(host, Introduction(caller, channel_id, key))
        self._membership.send_to(caller, Introduction(host, channel_id, None))

    def expecting(self, message: Expecting) -> None:
        link = self._current(message.channel_id)
        if link and link.caller == message.name:
            address = self._membership.members[link.host].address
            introduction = Introduction(link.host, message.channel_id, None, address)
            self._membership.send_to(link.caller, introduction)

    def sever(self, message: Severed) -> None:
        if self._current(message.channel_id):
            del self._links[message.channel_id]
            self._membership.changed = self._membership.shrank = True

    def _current(self, channel_id: int) -> _SideLink | None:
        link = self._links.get(channel_id)
        return link if link and link.places == self._places(link.host, link.caller) else None

    def _places(self, host: str, caller: str) -> tuple[int, int]:
        return self._membership.channel_of(host), self._membership.channel_of(caller)
