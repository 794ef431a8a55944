"""Escrow for a threshold, which needs no collection after the first.

The root's estimate is the collected total plus its children's reports. It lends weight at a zone's
centre, as escrow does for a covariance. When its own part leaves the zone it re-centres on the
estimate, and every node checks what it holds back against the new zone. Where that would cost
more than it saves, it lends nothing: nodes report on change, and the estimate is exact.
"""

import math
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.escrow import EscrowNode, EscrowRoot, Ledger
from eigenwatch.protocol.monitor.strategy import Introduce, NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.monitor.watch import Collected
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import Record, expect, expect_size
from eigenwatch.watches.threshold.maths.function import Function
from eigenwatch.watches.threshold.maths.question import ThresholdZone, average_of

LENT_FRACTION = 0.5
CONFIRMATION_S = 0.25
"""A new verdict waits this long, so that the nodes can report what they held back."""
_NEWEST_ROUND = 0.25
"""Its weight in the running estimate of the margin that breaks even."""
_RETURN_FACTOR = 2
"""Going back to lending costs a broadcast of its own, so it waits for a wider margin."""
_HALF_LIFE_BROADCASTS = (16, 128)
"""The shortest and the longest. It doubles with each round that loses."""
_WIDEST_MARGIN = 1e150


class ThresholdLoan(Record, tag="threshold loan"):
    """Every process derives the same zone from the first three fields."""

    centre: Vector
    level: float
    above: bool
    weight: float


class _Lending:
    def __init__(self, function: Function, loan: ThresholdLoan) -> None:
        self.contains = function.zone(loan.centre, loan.level, loan.above)
        self._lent = loan.weight * np.concatenate(([1.0], loan.centre))

    def fits(self, part: Vector, share: float) -> bool:
        """Whether a part fits the loan's zone, with this share of the loan added."""
        part = part + share * self._lent
        return bool(part[0] > 0) and self.contains(average_of(part))


class _ThresholdLedger(Ledger):
    _lending: _Lending | None = None

    def _take_loan(self, section: int, loan: Record | None) -> None:
        zone, self._lending = self._epoch.zone, None
        if loan and isinstance(zone, ThresholdZone):
            loan = expect(ThresholdLoan, loan)
            expect_size(loan.centre, len(zone.centre))
            self._lending = _Lending(zone.question.function, loan)


class ThresholdNode(_ThresholdLedger, EscrowNode):
    def _overdrawn(self, held: Vector) -> list[int]:
        return [] if self._lending and self._lending.fits(held, self._share) else [0]


class ThresholdRoot(_ThresholdLedger, EscrowRoot):
    def __init__(self) -> None:
        self._switch = Switch()

    def _first_loans(self, zone: Zone, total: Vector) -> list[ThresholdLoan | None]:
        self.deadline_s, self._saved_before = math.inf, 0
        if not isinstance(zone, ThresholdZone):
            return [None]
        self._question, self._verdict = zone.question, zone.above
        return [self._loan_at(total, must_broadcast=True)]

    def receive(self, sender: str, message: WatchMessage) -> None:
        super().receive(sender, message)
        if not self._lending:
            self._switch.reported_on_change(self._epoch.subtree.nodes)

    def check(self, now_s: float) -> bool:
        if not isinstance(self._epoch.zone, ThresholdZone):
            return bool(self._below.any())
        estimate = self._epoch.start + self._below
        if estimate[0] < 1 or _is_blurred(self._epoch.start, estimate):
            return True
        self._confirm(estimate, now_s)
        if not (self._lending and self._lending.fits(estimate, -1)):
            self._lend_again(estimate)
        return False

    def _confirm(self, estimate: Vector, now_s: float) -> None:
        if self._question.answer(average_of(estimate), self._verdict) == self._verdict:
            self.deadline_s = math.inf
        elif now_s >= self.deadline_s:
            self._verdict, self.deadline_s = not self._verdict, math.inf
            self.estimate = Collected(estimate)
        elif self.deadline_s == math.inf:
            self.deadline_s = now_s + CONFIRMATION_S

    def _lend_again(self, estimate: Vector) -> None:
        was_lending, saved = self._lending is not None, sum(self._saved_below.values())
        if was_lending:
            nodes = self._epoch.subtree.nodes
            self._switch.round_ended(self._margin, saved - self._saved_before, nodes)
        self._saved_before = saved
        if (loan := self._loan_at(estimate, must_broadcast=was_lending)) or was_lending:
            self._recentre(0, loan)

    def _loan_at(self, estimate: Vector, must_broadcast: bool) -> ThresholdLoan | None:
        question, verdict, centre = self._question, self._verdict, average_of(estimate)
        self._margin = question.margin(centre, verdict)
        if not self._switch.pays(self._margin, must_broadcast):
            return None
        side = question.level(verdict), question.answer(centre, verdict)
        loan = ThresholdLoan(centre, *side, LENT_FRACTION * estimate[0])
        lending = _Lending(question.function, loan)
        # A zone that does not hold its own centre would re-centre for ever.
        return loan if lending.contains(centre) and lending.fits(estimate, -1) else None


class Switch:
    """Learns the margin, between value and threshold, at which lending pays for its broadcast.

    A round of lending costs a message to each node, and saves the reports that they hold back.
    A random walk takes time in the square of the distance, so one round's saving tells at what
    margin it would have broken even. Reporting on change teaches nothing, so the estimate fades
    with the messages spent on that, until lending gets another try.
    """

    def __init__(self) -> None:
        self._break_even = 0.0
        self._half_life = _HALF_LIFE_BROADCASTS[0]

    def pays(self, margin: float, must_broadcast: bool) -> bool:
        return margin > self._break_even * (1 if must_broadcast else _RETURN_FACTOR)

    def round_ended(self, margin: float, saved_reports: int, nodes: int) -> None:
        """`margin` is the one that the round began with."""
        shown = min(margin, _WIDEST_MARGIN) * math.sqrt(nodes / max(saved_reports, 1))
        known = self._break_even or shown
        self._break_even = known ** (1 - _NEWEST_ROUND) * shown**_NEWEST_ROUND
        shortest, longest = _HALF_LIFE_BROADCASTS
        self._half_life = min(2 * self._half_life, longest) if saved_reports < nodes else shortest

    def reported_on_change(self, nodes: int) -> None:
        self._break_even *= 0.5 ** (1 / (self._half_life * max(nodes, 1)))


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
