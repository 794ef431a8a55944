"""The way to the tile queue, which may be with either coordinator of a pair."""

from collections import deque
from collections.abc import Sequence

from eigenwatch.maps.queue import messages as tiles
from eigenwatch.protocol.machine import Route
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.wire.codec import Message

_TICKS_PER_TRY = tiles.WORKER_TIMEOUT_TICKS // 4


class QueueLine:
    """It talks to one at a time, since both may be active in a split network."""

    def __init__(self, coordinators: Sequence[str], board: Switchboard) -> None:
        self.silent_ticks = 0
        """Its holder sets this to 0 at an answer."""
        self._coordinators, self._board = deque(coordinators), board

    @property
    def address(self) -> str:
        return self._coordinators[0]

    def post(self, message: Message) -> None:
        self._board.post(self.address, message)

    def receive(self, route: Route, data: bytes) -> list[Message]:
        return self._board.receive(route, data)[1] if route == self.address else []

    def miss_answer(self) -> bool:
        """Count a tick of waiting. True if it has hung up, so that nothing is to be sent now."""
        self.silent_ticks += 1
        paired = len(self._coordinators) > 1
        if self.silent_ticks % (_TICKS_PER_TRY if paired else tiles.WORKER_TIMEOUT_TICKS):
            return False
        # A fresh connection drops the messages that piled up, and looks the name up again.
        self._board.hang_up(self.address)
        self._coordinators.rotate()
        return True
