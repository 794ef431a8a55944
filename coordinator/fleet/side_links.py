"""Links between nodes that are not parent and child, for strategies that ask for them."""

from dataclasses import dataclass

from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.protocol.tree import Expecting, Introduction, Severed


@dataclass(frozen=True, slots=True)
class _SideLink:
    host: str
    caller: str
    seats: tuple[int, int]


class SideLinks:
    """A side link lasts while both of its ends keep their seats."""

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._links: dict[int, _SideLink] = {}
        self._tickets: dict[frozenset[str], int] = {}

    def introduce(self, host: str, caller: str) -> None:
        """Both ends can queue messages from the next terms on; the caller dials a little later."""
        pair, seats = frozenset((host, caller)), self._seats(host, caller)
        if len(pair) < 2 or not all(seats) or self._current(self._tickets.get(pair, 0)):
            return
        self._links.pop(self._tickets.get(pair, 0), None)
        ticket = self._tickets[pair] = self._membership.issue_ticket()
        self._links[ticket] = _SideLink(host, caller, seats)
        key = self._membership.members[caller].key
        self._membership.send_down(host, Introduction((), caller, ticket, key, None))
        self._membership.send_down(caller, Introduction((), host, ticket, None, None))

    def expecting(self, message: Expecting) -> None:
        link = self._current(message.ticket)
        if link and link.caller == message.name:
            address = self._membership.members[link.host].address
            introduction = Introduction((), link.host, message.ticket, None, address)
            self._membership.send_down(link.caller, introduction)

    def sever(self, message: Severed) -> None:
        if self._current(message.ticket):
            del self._links[message.ticket]
            self._membership.changed = self._membership.shrank = True

    def _current(self, ticket: int) -> _SideLink | None:
        link = self._links.get(ticket)
        return link if link and link.seats == self._seats(link.host, link.caller) else None

    def _seats(self, host: str, caller: str) -> tuple[int, int]:
        return self._membership.seat_of(host), self._membership.seat_of(caller)
