"""The steps of a replay over real processes: feed one, wait for quiet, feed the next."""

import math

from eigenwatch.coordinator.fleet.member import Presence
from eigenwatch.protocol.machine import Route
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.replay.pacing.coordinator import PacedCoordinator
from eigenwatch.replay.pacing.messages import Paced, earliest
from eigenwatch.system.errors import EigenwatchError


class Waves:
    """A wave goes down the tree and back, as in Mattern's detection of termination.

    The network is quiet when one wave counts as many messages told as the last one heard.
    """

    accepts = (Paced,)
    deadline_s = math.inf

    def __init__(self, paced: PacedCoordinator) -> None:
        self.finished = False
        self._paced = paced
        self._machine = paced.machine
        self._settings = paced.machine.membership.settings
        self._read_only = False
        self._answers: dict[str | None, Paced] | None = None
        self._heard = self._last_roll = 0
        paced.held, paced.clock_s = True, 0.0

    def receive(self, sender: str | None, route: Route, message: Message, now_s: float) -> None:
        if sender and self._answers is not None and isinstance(message, Paced):
            self._answers[sender] = message

    def advance(self, now_s: float) -> None:
        membership, self.deadline_s = self._machine.membership, math.inf
        if membership.settings is not self._settings:
            # A watch has a successor, and what was in flight went with the old places.
            self._settings, self._answers, self._heard = membership.settings, None, -1
            self._machine.board.told = self._machine.board.heard = 0
        if self._answers is None:
            if len(membership.statuses()) == self._machine.fleet.expected_nodes:
                self._send_wave()
        elif gone := membership.named(Presence.MISSING) + membership.named(Presence.EXPECTED):
            raise EigenwatchError(f"the replay lost the node {gone[0]!r}")
        elif self._last_roll:
            if not self.finished and all(s.roll >= self._last_roll for s in membership.statuses()):
                self.finished = True
                for event in self._paced.ending():
                    self._machine.emit(event)
        elif len(self._answers) == len(membership.tree.children()):
            board = self._machine.board
            own = Paced(board.told, board.heard, earliest([self._machine.timers_s]))
            self._after_wave(Paced.of(own, *self._answers.values()))

    def _after_wave(self, wave: Paced) -> None:
        paced, read_only = self._paced, False
        # After a wave that was only read, the next lets the nodes talk.
        quiet, self._heard = wave.told == self._heard and not self._read_only, wave.heard
        paced.node_clocks_s = lambda: {clock.name: clock.last_row_s for clock in wave.clocks}
        if paced.held:
            paced.begin()
        elif quiet and wave.deadline_s is not None:
            paced.clock_s = max(paced.clock_s or 0.0, wave.deadline_s)
        elif quiet and not paced.next_step(wave.rows, [wave.next_change_s]):
            self._machine.membership.call_roll()
            self._last_roll = self._machine.membership.roll
            return
        elif quiet:
            pace, wakes_at = paced.pace(), math.inf if wave.wakes_at is None else wave.wakes_at
            if (
                pace.deferred
                and pace.place < wakes_at
                and paced.knows_next_step
                and not wave.clocks
            ):
                self.deadline_s = 0.0  # no node has news, so the last wave stands for this step
                return
            # Events must bear the time of these rows, and a side link can overtake a wave.
            watches = self._settings.watches
            read_only = bool(wave.clocks) or any(w.strategy.has_side_links for w in watches)
        self._send_wave(read_only)

    def _send_wave(self, read_only: bool = False) -> None:
        self._answers, self._read_only = {}, read_only
        for child in self._machine.membership.tree.children():
            self._machine.board.tell(child, self._paced.pace(read_only))
