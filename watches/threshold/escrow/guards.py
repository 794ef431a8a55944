"""Escrow for a threshold, which needs no collection after the first.

The root's estimate is the collected total plus its children's reports. It lends weight at a zone's
centre, as escrow does for a covariance. When its own part leaves the zone it re-centres on the
estimate, and every node checks what it holds back against the new zone. Where that would cost
more than it saves, it lends nothing: nodes report on change, and the estimate is exact.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.escrow import Stakeholder, Stakes, sum_stakes
from eigenwatch.protocol.monitor.strategy import (
    Epoch,
    Guard,
    Introduce,
    NodeGuard,
    RootGuard,
    Strategy,
)
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.wire.codec import WatchMessage, WatchState
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect, expect_size
from eigenwatch.watches.threshold.escrow.lending import Lending, Slack
from eigenwatch.watches.threshold.escrow.switch import Switch
from eigenwatch.watches.threshold.maths.question import ThresholdZone, average_of

CONFIRMATION_S = 0.25
"""A new verdict waits this long, so that the nodes can report what they held back."""


class Tally(WatchState, tag="tally"):
    """A subtree's known drift since the epoch began: cumulative, never a delta."""

    drift: Vector
    saved: int
    """How many reports the subtree has been spared, by holding changes back."""


class Recentre(WatchState, tag="recentre"):
    """Down the tree: the slack from now on. Without any, report on change."""

    slack: Slack | None


class _Tallies(Guard):
    def begin(self, epoch: Epoch) -> None:
        self._epoch = epoch
        self._drifts: dict[str, Vector] = {}
        self._saved: dict[str, int] = {}

    def receive(self, sender: str, message: WatchMessage) -> None:
        if not isinstance(message, Tally) or sender not in self._epoch.children:
            raise ProtocolError(f"{message.tag} has no place in escrow")
        self._drifts[sender] = expect_size(message.drift, self._epoch.zone.size)
        self._saved[sender] = message.saved

    def _broadcast(self, slack: Slack | None) -> None:
        for child in self._epoch.children:
            self._epoch.tell(child, Recentre(self._epoch.watch, self._epoch.epoch, slack))


class ThresholdNode(_Tallies, Stakeholder):
    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        self._reported = self._seen = np.zeros(epoch.zone.size)
        self._spared = 0
        self._borrow(expect(Slack, epoch.grant) if epoch.grant else None)

    def receive(self, sender: str, message: WatchMessage) -> None:
        if isinstance(message, Recentre) and sender == PARENT:
            self._borrow(message.slack)
            self._broadcast(message.slack)
        else:
            super().receive(sender, message)

    def check(self, own: Vector, now_s: float) -> None:
        drift = sum(self._drifts.values(), own - self._epoch.start)
        self._spared += not np.array_equal(drift, self._seen)
        self._seen, held = drift, drift - self._reported
        if held.any() and not (self._lending and self._lending.covers(held, self._stake)):
            self._reported, self._spared = drift, self._spared - 1
            saved = self._spared + sum(self._saved.values())
            self._epoch.tell(PARENT, Tally(self._epoch.watch, self._epoch.epoch, drift, saved))

    def _borrow(self, slack: Slack | None) -> None:
        zone = self._epoch.zone
        self._lending = None
        if slack and isinstance(zone, ThresholdZone):
            expect_size(slack.centre, len(zone.centre))
            self._lending = Lending(zone.question.function, slack)


class ThresholdRoot(_Tallies, RootGuard):
    def __init__(self) -> None:
        self._switch = Switch()
        self._lending: Lending | None = None

    def claim(self, children: Sequence[Record | None]) -> Stakes:
        return sum_stakes(children)

    def grant(self, claim: Record | None, total: Vector) -> Slack | None:
        self._stakes = expect(Stakes, claim)
        self.deadline_s, self._lending, self._saved_before = math.inf, None, 0
        if isinstance(self.zone, ThresholdZone):
            self._question, self._verdict = self.zone.question, self.zone.above
            self._lend(total, must_broadcast=True)
        return self._lending.slack if self._lending else None

    def receive(self, sender: str, message: WatchMessage) -> None:
        super().receive(sender, message)
        if not self._lending:
            self._switch.reported_on_change(self._stakes.nodes)

    def check(self, now_s: float) -> bool:
        if not isinstance(self.zone, ThresholdZone):
            return bool(self._drifts)
        estimate = sum(self._drifts.values(), self._epoch.start)
        if estimate[0] < 1 or _is_blurred(self._epoch.start, estimate):
            return True
        self._confirm(estimate, now_s)
        if not (self._lending and self._lending.backed_by(estimate, self._stakes.total)):
            self._recentre(estimate)
        return False

    def _confirm(self, estimate: Vector, now_s: float) -> None:
        if self._question.answer(average_of(estimate), self._verdict) == self._verdict:
            self.deadline_s = math.inf
        elif now_s >= self.deadline_s:
            self._verdict, self.finding, self.deadline_s = not self._verdict, estimate, math.inf
        elif self.deadline_s == math.inf:
            self.deadline_s = now_s + CONFIRMATION_S

    def _recentre(self, estimate: Vector) -> None:
        was_lending, saved = self._lending is not None, sum(self._saved.values())
        if was_lending:
            self._switch.round_ended(self._margin, saved - self._saved_before, self._stakes.nodes)
        self._saved_before = saved
        self._lend(estimate, must_broadcast=was_lending)
        if was_lending or self._lending:
            self._broadcast(self._lending.slack if self._lending else None)

    def _lend(self, estimate: Vector, must_broadcast: bool) -> None:
        question, verdict = self._question, self._verdict
        self._margin, self._lending = question.margin(average_of(estimate), verdict), None
        if self._switch.pays(self._margin, must_broadcast):
            self._lending = Lending.around(question, verdict, estimate, self._stakes.total)


def _is_blurred(start: Vector, estimate: Vector) -> bool:
    """Whether a spike has left the windows, and its rounding is still in the estimate."""
    cancelled = np.abs(start) > 1e4 * np.abs(estimate)
    if not cancelled.any():
        return False
    sums = np.concatenate((start[cancelled], estimate[cancelled]))
    return bool((sums % 1).any() or np.abs(sums).max() > 2**32)  # counts cancel exactly


class ThresholdEscrow(Strategy, tag="threshold escrow"):
    suits: ClassVar[str] = "threshold"

    def node_guard(self, name: str) -> NodeGuard:
        return ThresholdNode()

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return ThresholdRoot()
