"""What a state machine looks like to the shell that runs it, over ZeroMQ or in simulation."""

from dataclasses import dataclass, field
from typing import Protocol

from eigenwatch.protocol.events import Event

Route = str | bytes
"""An address to dial, with `#` and its public key if it has one, or the way back to a caller."""


class Caller(bytes):
    """The route to a caller who has proved that it holds a key."""

    key: str


def key_of(route: Route) -> str | None:
    return route.key if isinstance(route, Caller) else None


def keyed(address: str, key: str | None) -> str:
    return f"{address}#{key}" if key else address


@dataclass(slots=True)
class Effects:
    """For the shell to carry out in this order, so an event is stored before it is acted on."""

    events: list[Event] = field(default_factory=list)
    sends: list[tuple[Route, bytes]] = field(default_factory=list)
    hang_ups: list[str] = field(default_factory=list)


class Machine(Protocol):
    @property
    def deadline_s(self) -> float:
        """When to call `advance` if nothing arrives."""

    def receive(self, route: Route, data: bytes, now_s: float) -> None: ...

    def advance(self, now_s: float) -> Effects:
        """React to all that has arrived, and to the time."""
