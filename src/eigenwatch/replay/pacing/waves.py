"""The steps of a replay over real processes: feed one, wait for quiet, feed the next."""

import math

from eigenwatch.coordinator.fleet.membership import Presence
from eigenwatch.protocol.events.processes import ReplayProgress
from eigenwatch.protocol.machine import Route
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.replay.pacing.clocks import finite_or_none, first_step
from eigenwatch.replay.pacing.coordinator import PacedCoordinator
from eigenwatch.replay.pacing.messages import Pace, Paced
from eigenwatch.system.errors import EigenwatchError

_PROGRESS_INTERVAL_S = 0.1


class Waves:
    """The network is quiet when one wave counts as many messages told as the last one heard."""

    accepts = (Paced,)
    deadline_s = math.inf

    def __init__(self, paced: PacedCoordinator) -> None:
        self.finished = False
        self._paced = paced
        self._machine = paced.machine
        self._watches = paced.machine.fleet.settings.watches
        self._settings = paced.machine.membership.settings
        self._read_only = False
        self._answers: dict[str | None, Paced] | None = None
        self._heard = self._last_roll = 0
        self._clock_s = self._next_progress_s = 0.0
        paced.held, paced.clock_s = True, self._clock_s
        if not paced.data_clock:
            paced.step = first_step(min(watch.window for watch in self._watches), paced.step_rows)

    def receive(self, sender: str | None, route: Route, message: Message, now_s: float) -> None:
        if sender and self._answers is not None and isinstance(message, Paced):
            self._answers[sender] = message

    def advance(self, now_s: float) -> None:
        membership = self._machine.membership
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
            self._finish_after_roll_call()
        elif len(self._answers) == len(membership.tree.children()):
            board, timers_s = self._machine.board, finite_or_none(self._machine.timers_s)
            own = Paced(board.told, board.heard, 0, 0, True, timers_s)
            self._after_wave(Paced.of([own, *self._answers.values()]), now_s)

    def _after_wave(self, wave: Paced, now_s: float) -> None:
        paced = self._paced
        quiet, self._heard = wave.told == self._heard, wave.heard
        paced.node_clocks_s = {clock.name: clock.last_row_s for clock in wave.clocks}
        if not paced.data_clock and (paced.held or wave.ended):
            # The input may have ended before this step.
            paced.step = first_step(wave.furthest, paced.step_rows)
        read_only = False
        if paced.held:
            paced.held = False
        elif self._read_only:
            pass  # the next wave lets the nodes talk
        elif quiet and wave.deadline_s is not None:
            paced.clock_s = self._clock_s = max(self._clock_s, wave.deadline_s)
        elif quiet and wave.ended:
            self._machine.membership.call_roll()
            self._last_roll = self._machine.membership.roll
            return
        elif quiet:
            paced.step += 1
            # Events must bear the time of these rows, and a side link can overtake a wave.
            read_only = bool(wave.clocks) or any(w.strategy.has_side_links for w in self._watches)
            if paced.data_clock:
                paced.data_clock.advance(wave.next_change_s)
                paced.step = paced.data_clock.step
        if now_s >= self._next_progress_s:
            self._next_progress_s = now_s + _PROGRESS_INTERVAL_S
            self._machine.emit(ReplayProgress(wave.rows))
        self._send_wave(read_only)

    def _send_wave(self, read_only: bool = False) -> None:
        self._answers, self._read_only = {}, read_only
        if clock := self._paced.data_clock:
            pace = Pace(0, self._clock_s, read_only, clock.now_s)
        else:
            pace = Pace(self._paced.step * self._paced.step_rows, self._clock_s, read_only)
        for child in self._machine.membership.tree.children():
            self._machine.board.tell(child, pace)

    def _finish_after_roll_call(self) -> None:
        statuses = self._machine.membership.statuses()
        if not self.finished and all(status.roll >= self._last_roll for status in statuses):
            self.finished = True
            self._machine.emit(self._paced.summary())
