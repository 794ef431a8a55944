"""Threshold escrow for many features at once. Each has its own loan, and is reported alone.

The root lends weight at a centre, which is its estimate of a feature's counts. A node is silent
while its loan, plus the change that it holds back, lies in the centre's neighbourhood. The root
keeps the rest there. Near a level it lends nothing, and the estimate is exact.

An estimate that changes a verdict starts a collection, which decides, and finds the nodes to blame.
"""

import math
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import Mask, Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.escrow import EscrowNode, EscrowRoot, Ledger
from eigenwatch.protocol.monitor.strategy import Epoch, Introduce, NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.monitor.watch import Collected
from eigenwatch.protocol.wire.records import Record, expect, expect_size
from eigenwatch.watches.drift.maths.levels import FEWEST_ROWS
from eigenwatch.watches.drift.maths.zone import ROWS_SLACK, DriftZone, Neighbourhood

LENT_FRACTION = 0.6
_MARGIN_TO_LEND, _MARGIN_TO_RESUME = 0.1, 0.2
_EARLY = 0.8
"""A feature that would not fit this much of its loan rides with another's report."""
_VISIBLE_MOVE = 0.15
"""Of the level or the distance, whichever is more. It calls for a `distances` event."""
_PUBLISH_EVERY_S, _PUBLISH_EVERY_S_PER_FEATURE = 1.0, 0.02


class DriftLoan(Record, tag="drift loan"):
    """The counts of a feature that the loan is a part of."""

    centre: tuple[int, ...]


class _DriftLedger(Ledger):
    """Without a drift zone there are no bins yet, and the count of rows is the only section."""

    def begin(self, epoch: Epoch) -> None:
        self._zone = epoch.zone if isinstance(epoch.zone, DriftZone) else None
        self._centre = np.zeros(epoch.zone.size)
        self._around: Neighbourhood | None = None
        super().begin(epoch)

    def _take_loan(self, section: int, loan: Record | None) -> None:
        centre, self._around = self._centre[self._sections[section]], None
        centre[:] = 0
        if loan:
            centre += expect_size(np.array(expect(DriftLoan, loan).centre, float), len(centre))

    def _neighbourhood(self, zone: DriftZone) -> Neighbourhood:
        self._around = self._around or Neighbourhood(zone, self._centre)
        return self._around


class DriftNode(_DriftLedger, EscrowNode):
    def _overdrawn(self, held: Vector) -> list[int]:
        if self._zone is None:
            return [0]
        if not self._uncovered(self._zone, held, self._share).any():
            return []
        return list(
            map(int, np.flatnonzero(self._uncovered(self._zone, held, _EARLY * self._share)))
        )

    def _uncovered(self, zone: DriftZone, held: Vector, share: float) -> Mask:
        around, sums = self._neighbourhood(zone), zone.histograms.sums
        covered = around.holds(held + share * LENT_FRACTION * self._centre)
        covered &= np.abs(sums(held)) <= share * ROWS_SLACK / 2 * around.rows
        covered &= sums(held * zone.unreported) <= 0
        uncovered: Mask = ~covered & (sums(held != 0) > 0)
        return uncovered


class DriftRoot(_DriftLedger, EscrowRoot):
    def _first_loans(self, zone: Zone, total: Vector) -> list[DriftLoan | None]:
        if not isinstance(zone, DriftZone):
            return []
        lends = Neighbourhood(zone, total[1:]).margins > _MARGIN_TO_LEND
        return [_loan(total[1:][s], lent) for s, lent in zip(zone.sections, lends, strict=True)]

    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        self._published_distances = self._zone.distances(epoch.start) if self._zone else np.zeros(1)
        self._published_few = epoch.subtree.total[0] < FEWEST_ROWS
        self._next_publication_s, self.deadline_s = -math.inf, math.inf

    def check(self, now_s: float) -> bool:
        if (zone := self._zone) is None:
            return bool(self._below.any())
        estimate = self._epoch.start + self._below
        if estimate.min() < 0 or not estimate.any():
            return True
        rows = zone.histograms.sums(estimate)
        # Autocorrelation is measured in collections, and more rows show more of it.
        grown = rows[zone.histograms.whole].min() >= max(
            2 * self._epoch.subtree.total[0], FEWEST_ROWS
        )
        if (
            grown
            or estimate[zone.unreported].any()
            or (zone.verdicts(estimate) != zone.drifted).any()
            or zone.outdated(estimate).any()
        ):
            return True
        self._lend(zone, estimate, rows)
        self._publish_distances(zone, estimate, rows, now_s)
        return False

    def _lend(self, zone: DriftZone, estimate: Vector, rows: Vector) -> None:
        around = self._neighbourhood(zone)
        backed = around.holds(estimate - LENT_FRACTION * self._centre)
        backed &= np.abs(rows - around.rows) <= ROWS_SLACK / 2 * around.rows
        if backed.all():
            return
        lent = around.rows > 0
        wanted = np.where(lent, _MARGIN_TO_LEND, _MARGIN_TO_RESUME)
        lends = (Neighbourhood(zone, estimate).margins > wanted) & (rows > 0)
        for feature in map(int, np.flatnonzero(~backed & (lent | lends))):
            self._recentre(feature, _loan(estimate[self._sections[feature]], lends[feature]))

    def _publish_distances(
        self, zone: DriftZone, estimate: Vector, rows: Vector, now_s: float
    ) -> None:
        distances, self.deadline_s = zone.distances(estimate), math.inf
        visible = _VISIBLE_MOVE * np.maximum(self._published_distances, zone.levels.level(rows))
        pooled = rows[zone.histograms.whole]
        few = np.median(pooled) < FEWEST_ROWS
        still = (np.abs(distances - self._published_distances) <= visible).all()
        if not pooled.all() or (still and few == self._published_few):
            return
        if now_s < self._next_publication_s:
            self.deadline_s = self._next_publication_s
            return
        self._next_publication_s = (
            now_s + _PUBLISH_EVERY_S + _PUBLISH_EVERY_S_PER_FEATURE * len(rows)
        )
        self._published_distances, self._published_few = distances, few
        self.estimate = Collected(np.concatenate(([np.median(pooled)], estimate)))


def _loan(counts: Vector, lent: bool) -> DriftLoan | None:
    return DriftLoan(tuple(counts.astype(int).tolist())) if lent else None


class DriftEscrow(Strategy, tag="drift escrow"):
    suits: ClassVar[str] = "drift"

    def node_guard(self, name: str) -> NodeGuard:
        return DriftNode()

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return DriftRoot()
