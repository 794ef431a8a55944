"""A node's place in the tree: asking for one, adopting children, and starting over on a loss."""

from collections.abc import Sequence

from eigenwatch.protocol import limits
from eigenwatch.protocol.events import Log, Warned
from eigenwatch.protocol.machine import Route
from eigenwatch.protocol.transport.switchboard import PARENT, Switchboard, beside
from eigenwatch.protocol.tree import (
    Adopt,
    Evict,
    Expecting,
    Introduction,
    Join,
    Leave,
    Lost,
    Place,
    Refusal,
    Severed,
)
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.system.errors import InputError

JOIN_INTERVAL_S = 0.5
_LONGEST_JOIN_INTERVAL_S, _BACK_OFF = 2.0, 1.2
_JOINS_PER_SOCKET = 10


class Attachment:
    """A node that loses its parent lets its children go, and each asks for a new place."""

    def __init__(self, join: Join, coordinators: Sequence[str], board: Switchboard) -> None:
        self.name, self._join = join.name, join
        self.place: Place | None = None
        self.next_join_s = 0.0
        self._joins_sent = 0
        self._pause_s, self._longest_pause_s = JOIN_INTERVAL_S, _LONGEST_JOIN_INTERVAL_S
        self.coordinators = coordinators
        self._coordinator = coordinators[0]
        """The last that answered is asked first, since a standby takes over when nodes come."""
        self._board = board
        self._peers: dict[str, Lost | Severed] = {}
        """Its children and side links, each with what to tell the coordinator if it breaks."""

    def children(self) -> tuple[str, ...]:
        return tuple(filter(self._board.connected, self._adopted()))

    def answered(self, route: Route, message: Message) -> Place | None:
        """Take the coordinator's answer to a join, and return it if it places this node."""
        if self.place is not None:
            return None
        if isinstance(message, Refusal):
            raise InputError(f"the coordinator refused this node: {message.reason}")
        if not isinstance(message, Place):
            raise ProtocolError(f"{message.tag} outside a channel")
        if message.attempt != self._join.attempt:
            return None
        for coordinator in self.coordinators:
            self._board.hang_up(coordinator)
        self._coordinator = str(route)
        self._board.dial(PARENT, message.channel_id, message.address or self._coordinator)
        self.place, self._pause_s = message, JOIN_INTERVAL_S
        self._longest_pause_s = min(message.settings.tick_s / 2, _LONGEST_JOIN_INTERVAL_S)
        self._board.emit(Log(f"placed under {message.parent or 'the coordinator'}"))
        return message

    def evict(self, message: Evict) -> None:
        if self.place and self.place.channel_id == message.channel_id:
            self._detach(avoid=self.place.parent)

    def obey(self, message: Adopt) -> None:
        name, channel_id, side = message.name, message.channel_id, isinstance(message, Introduction)
        peer = beside(name) if side else name
        if not side and (peer == PARENT or len(self._adopted()) > limits.MAX_FANOUT):
            raise ProtocolError("an impossible child")
        if not channel_id:
            self._let_go(peer)
            return
        if isinstance(message, Introduction) and message.address:
            self._board.dial(peer, channel_id, message.address)
        else:
            self._board.accept(peer, channel_id, message.key)
            self._board.tell(PARENT, Expecting(name, channel_id))
        self._peers[peer] = Severed(channel_id) if side else Lost(name, channel_id)

    def advance(self, now_s: float) -> None:
        for peer in self._board.broken():
            if peer in self._peers:
                self._board.tell(PARENT, self._peers[peer])
                self._let_go(peer)
            elif peer == PARENT and self.place:
                above = self.place.parent or "the coordinator"
                self._board.emit(Log(f"lost {above}; asking for a new place"))
                self._detach(avoid=self.place.parent)
        if self.place is None and now_s >= self.next_join_s:
            # A fleet that keeps asking at full speed leaves its coordinator no time to answer.
            self.next_join_s = now_s + max(self._pause_s, JOIN_INTERVAL_S)
            self._pause_s = min(self._pause_s * _BACK_OFF, self._longest_pause_s)
            self._ask_to_join()

    def leave(self, on_purpose: bool) -> None:
        """Otherwise the node is missed, and sooner than if it had fallen silent."""
        if self.place:
            self._board.tell(PARENT, Lost(self.name, self.place.channel_id, on_purpose))
            self._detach()
        if on_purpose:
            self._board.post(self._coordinator, Leave(self.name, self._join.incarnation))

    def _adopted(self) -> list[str]:
        return [peer for peer, news in self._peers.items() if isinstance(news, Lost)]

    def _ask_to_join(self) -> None:
        self._joins_sent += 1
        if self._joins_sent == _JOINS_PER_SOCKET:
            address = " or ".join(one.partition("#")[0] for one in self.coordinators)
            text = (
                f"no place yet from the coordinator at {address}; still asking. "
                "If it is running, check that it allows this node's --key and runs the same release"
            )
            self._board.emit(Warned(text))
        if self._joins_sent == 1:
            self._board.post(self._coordinator, self._join)
        elif self._joins_sent % _JOINS_PER_SOCKET:
            for coordinator in self.coordinators:
                self._board.post(coordinator, self._join)
        else:
            # ZeroMQ does not redial a connection that is half open or has rejected a frame.
            for coordinator in self.coordinators:
                self._board.hang_up(coordinator)

    def _detach(self, avoid: str | None = None) -> None:
        self._board.close(PARENT)
        for peer in tuple(self._peers):
            self._let_go(peer)
        self._join = self._join.replace(attempt=self._join.attempt + 1, avoid=avoid)
        self.place, self._joins_sent, self.next_join_s = None, 0, 0.0

    def _let_go(self, peer: str) -> None:
        self._peers.pop(peer, None)
        self._board.close(peer)
