"""A coordinator that has only the tile queue, for a map made without a cluster."""

from eigenwatch.maps.queue.queue import TileQueue
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.transport.switchboard import Switchboard

_IDLE_S = 60.0


class QueueHost:
    def __init__(self) -> None:
        self._board = Switchboard()
        self.queue = TileQueue(self._board.post)
        self.deadline_s = 0.0

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        for message in self._board.receive(route, data)[1]:
            with self._board.dropping():
                self.queue.receive(None, route, message, now_s)

    def advance(self, now_s: float) -> Effects:
        self.queue.advance(now_s)
        self.deadline_s = min(self.queue.deadline_s, now_s + _IDLE_S)
        return self._board.flush()
