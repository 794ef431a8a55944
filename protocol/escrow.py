"""Escrow: the root lends slack to the nodes, and each is silent while its drift fits its loan.

A loan is weight at the zone's centre. The fleet's part is the sum of

    each node's:  loan + (own drift + children's reports - own last report)
    the root's:   collected total - all loans + children's reports

so while all of them fit the zone, so does the fleet.

When the root asks for a collection it already knows the result roughly. It lends the next epoch's
slack in a zone about that forecast, within the request. If the result is near, it sets aside a
little more for the difference between the two zones, and no broadcast of the model is needed.
"""

from collections.abc import Sequence

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import Exchange, MovableZone
from eigenwatch.protocol.monitor.strategy import (
    Epoch,
    Forecast,
    Guard,
    Introduce,
    NodeGuard,
    RootGuard,
    Strategy,
)
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.wire.codec import WatchMessage, WatchState
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect, expect_size
from eigenwatch.watches.covariance.lean import Lean

LENT_FRACTION = 0.55
_MOST_LENT = 0.64
"""A model may stay at a third of the tolerance, so the root must keep more than a third."""
_SUBTREE_EXPONENT = 2 / 3


class Report(WatchState, tag="report"):
    """A subtree's known drift since the epoch began: cumulative, never a delta."""

    drift: Vector


class Stakes(Record, tag="stakes"):
    """A subtree's size, and the sum of its nodes' stakes in the slack."""

    nodes: int
    total: float


class Loan(Record, tag="loan"):
    weight_per_stake: float
    exchanged: bool = False
    """Whether it is lent in the zone of a forecast, and not of the model."""


class _Reports(Guard):
    """The children's latest reports."""

    def begin(self, epoch: Epoch) -> None:
        self._epoch = epoch
        self._reports: dict[str, Vector] = {}
        self._reported_below = np.zeros(epoch.zone.size)

    def receive(self, sender: str, message: WatchMessage) -> None:
        if not isinstance(message, Report) or sender not in self._epoch.children:
            raise ProtocolError(f"{message.tag} has no place in escrow")
        self._reports[sender] = expect_size(message.drift, self._epoch.zone.size)
        # Summed afresh, so that a huge report leaves no rounding behind once replaced.
        self._reported_below = np.sum(list(self._reports.values()), axis=0)


def stake_of(subtree_nodes: int) -> float:
    """Drifts partly cancel in a subtree, so its slack need not grow as fast as its size."""
    return float(subtree_nodes**_SUBTREE_EXPONENT)


def sum_stakes(claims: Sequence[Record | None]) -> Stakes:
    parts = [expect(Stakes, claim) for claim in claims]
    return Stakes(sum(part.nodes for part in parts), sum(part.total for part in parts))


class Stakeholder(NodeGuard):
    def claim(self, children: Sequence[Record | None]) -> Stakes:
        below = sum_stakes(children)
        self._stake = stake_of(below.nodes + 1)
        return Stakes(below.nodes + 1, below.total + self._stake)


class EscrowNode(_Reports, Stakeholder):
    def begin(self, epoch: Epoch) -> None:
        self._loan = expect(Loan, epoch.grant)
        self._reported = np.zeros(epoch.zone.size)
        super().begin(epoch)

    def check(self, own: Vector, now_s: float) -> None:
        drift = own - self._epoch.start + self._reported_below
        part = drift - self._reported
        if not part.any():
            return
        if self._loan.exchanged:
            part[0] = 2 * min(part[0], 0.0)  # see `Exchange`
        part[0] += self._stake * self._loan.weight_per_stake
        if not self._epoch.zone.fits(part):
            self._reported = drift
            self._epoch.tell(PARENT, Report(self._epoch.watch, self._epoch.epoch, drift))


class EscrowRoot(_Reports, RootGuard):
    def claim(self, children: Sequence[Record | None]) -> Stakes:
        claim = sum_stakes(children)
        self._stakes = max(claim.total, 1.0)
        return claim

    def grant(self, claim: Record | None, total: Vector) -> Loan:
        self._exchange: Exchange | None = None
        self._lent = LENT_FRACTION * total[0]
        return Loan(self._lent / self._stakes)

    def forecast(self) -> Forecast | None:
        known = self._known()
        statistic = self.zone.statistic_of(known) if isinstance(self.zone, MovableZone) else None
        loan = Loan(LENT_FRACTION * known[0] / self._stakes, exchanged=True)
        return None if statistic is None else Forecast(statistic, loan)

    def honours(self, forecast: Forecast, total: Vector) -> bool:
        zone, loan = self.zone, expect(Loan, forecast.grant)
        self._exchange = (
            zone.exchange(forecast.statistic) if isinstance(zone, MovableZone) else None
        )
        if self._exchange is None:
            return False
        self._lent = self._exchange.rate * loan.weight_per_stake * self._stakes
        return bool(self._lent <= _MOST_LENT * total[0])

    def check(self, now_s: float) -> bool:
        part = self._known()
        part[0] -= self._lent
        return not self._epoch.zone.fits(part)

    def _known(self) -> Vector:
        reported = self._reported_below
        return self._epoch.start + (
            self._exchange.convert(reported) if self._exchange else reported
        )


class Escrow(Strategy, tag="escrow"):
    def cheaper(self, watch: Watch) -> str | None:
        return "lean" if Lean.can_guard(watch) else None

    def node_guard(self, name: str) -> NodeGuard:
        return EscrowNode()

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return EscrowRoot()
