"""Escrow for a covariance: one loan an epoch, and a collection when the root's part leaves."""

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.escrow import EscrowNode, EscrowRoot, Ledger
from eigenwatch.protocol.monitor.strategy import Introduce, NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.wire.records import Record, expect

LENT_FRACTION = 0.55
"""A model may stay at a third of the tolerance, so the root must keep more than a third."""


class CovarianceLoan(Record, tag="loan"):
    weight: float


class _CovarianceLedger(Ledger):
    def _take_loan(self, section: int, loan: Record | None) -> None:
        self._lent = expect(CovarianceLoan, loan).weight

    def _fits(self, part: Vector, weight: float) -> bool:
        """The zone's centre is the origin, so weight there changes only the first entry."""
        part[0] += weight
        return self._epoch.zone.fits(part)


class CovarianceNode(_CovarianceLedger, EscrowNode):
    def _overdrawn(self, held: Vector) -> list[int]:
        return [] if self._fits(held, self._share * self._lent) else [0]


class CovarianceRoot(_CovarianceLedger, EscrowRoot):
    def _first_loans(self, zone: Zone, total: Vector) -> list[CovarianceLoan]:
        return [CovarianceLoan(LENT_FRACTION * total[0])]

    def check(self, now_s: float) -> bool:
        return not self._fits(self._epoch.start + self._below, -self._lent)


class Escrow(Strategy, tag="escrow"):
    def node_guard(self, name: str) -> NodeGuard:
        return CovarianceNode()

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return CovarianceRoot()
