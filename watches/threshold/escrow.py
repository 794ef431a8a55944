"""Escrow for a threshold, which needs no collection after the first.

The root's estimate is the collected total plus its children's reports. It lends weight at a zone's
centre, as escrow does for a covariance. When its own part leaves the zone it re-centres on the
estimate, and every node checks what it holds back against the new zone. Where that would cost
more than it saves, it lends nothing: nodes report on change, and the estimate is exact.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.escrow import EscrowNode, EscrowRoot, Ledger
from eigenwatch.protocol.monitor.strategy import Introduce, NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.monitor.watch import Collected
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import Record, expect, expect_size

if TYPE_CHECKING:
    from eigenwatch.watches.threshold.watch import ThresholdWatch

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


def average_of(total: Vector) -> Vector:
    return np.divide(total[1:], float(total[0]))


class ThresholdZone(Zone):
    """Where a verdict holds. Parts are plain sums, about the origin, so that counts stay exact."""

    def __init__(self, watch: "ThresholdWatch", total: Vector, above: bool) -> None:
        self.watch, self.above = watch, above
        self.weight, self.centre, self.size = float(total[0]), average_of(total), len(total)

    def radius(self, norm: float) -> float:
        level = self.watch.level(self.above)
        return self.watch.function.radius(self.centre, level, self.above, norm)


class ThresholdLoan(Record, tag="threshold loan"):
    """Every process derives the same zone from the first three fields."""

    centre: Vector
    level: float
    above: bool
    weight: float

    def cover(self, watch: "ThresholdWatch") -> Callable[[Vector, float], bool]:
        """A test of whether a part fits the loan's zone, with a share of the loan added."""
        contains = watch.function.zone(self.centre, self.level, self.above)
        lent = self.weight * np.concatenate(([1.0], self.centre))
        return lambda part, share: (own := part + share * lent)[0] > 0 and contains(average_of(own))


class _ThresholdLedger(Ledger):
    def _take_loan(self, section: int, loan: Record | None) -> None:
        zone, self._fits = self._epoch.zone, None
        if loan and isinstance(zone, ThresholdZone):
            expect_size((loan := expect(ThresholdLoan, loan)).centre, len(zone.centre))
            self._fits = loan.cover(zone.watch)


class ThresholdNode(_ThresholdLedger, EscrowNode):
    def _overdrawn(self, held: Vector) -> list[int]:
        return [] if self._fits and self._fits(held, self._share) else [0]


class ThresholdRoot(_ThresholdLedger, EscrowRoot):
    def __init__(self) -> None:
        self._switch = Switch()

    def _first_loans(self, zone: Zone, total: Vector) -> list[ThresholdLoan | None]:
        self.deadline_s, self._saved_before = math.inf, 0
        if not isinstance(zone, ThresholdZone):
            return [None]
        self._watch, self._verdict = zone.watch, zone.above
        return [self._loan_at(total, must_broadcast=True)]

    def receive(self, sender: str, message: WatchMessage) -> None:
        super().receive(sender, message)
        if not self._fits:
            self._switch.reported_on_change(self._epoch.subtree.nodes)

    def check(self, now_s: float) -> bool:
        if not isinstance(self._epoch.zone, ThresholdZone):
            return bool(self._below.any())
        estimate = self._epoch.start + self._below
        if estimate[0] < 1 or _is_blurred(self._epoch.start, estimate):
            return True
        self._confirm(estimate, now_s)
        if not (self._fits and self._fits(estimate, -1)):
            self._lend_again(estimate)
        return False

    def _confirm(self, estimate: Vector, now_s: float) -> None:
        if self._watch.answer(average_of(estimate), self._verdict) == self._verdict:
            self.deadline_s = math.inf
        elif now_s >= self.deadline_s:
            self._verdict, self.deadline_s = not self._verdict, math.inf
            self.estimate = Collected(estimate)
        elif self.deadline_s == math.inf:
            self.deadline_s = now_s + CONFIRMATION_S

    def _lend_again(self, estimate: Vector) -> None:
        was_lending, saved = self._fits is not None, sum(self._saved_below.values())
        if was_lending:
            nodes = self._epoch.subtree.nodes
            self._switch.round_ended(self._margin, saved - self._saved_before, nodes)
        self._saved_before = saved
        if (loan := self._loan_at(estimate, must_broadcast=was_lending)) or was_lending:
            self._recentre(0, loan)

    def _loan_at(self, estimate: Vector, must_broadcast: bool) -> ThresholdLoan | None:
        watch, centre = self._watch, average_of(estimate)
        level = watch.level(self._verdict)
        self._margin = abs(watch.function.value(centre) - level)
        if not self._switch.pays(self._margin, must_broadcast):
            return None
        above = watch.answer(centre, self._verdict)
        loan = ThresholdLoan(centre, level, above, LENT_FRACTION * estimate[0])
        # A zone that does not hold its own centre would re-centre for ever.
        return loan if (fits := loan.cover(watch))(estimate, 0) and fits(estimate, -1) else None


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
