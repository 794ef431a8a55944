"""Threshold escrow for many features at once. Each has its own loan, and is reported alone.

The root lends weight at a centre, which is its estimate of a feature's counts. A node is silent
while its loan, plus the change that it holds back, lies in the centre's neighbourhood. The root
keeps the rest there. Near a level it lends nothing, and the estimate is exact.

An estimate that changes a verdict starts a collection, which decides, and finds the nodes to blame.
"""

import math
from collections.abc import Hashable, Sequence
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
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect, expect_size
from eigenwatch.watches.drift.bins.histograms import Mask
from eigenwatch.watches.drift.maths.levels import FEWEST_ROWS
from eigenwatch.watches.drift.maths.zone import ROWS_SLACK, DriftZone, Neighbourhood

LENT_FRACTION = 0.6
_MARGIN_TO_LEND, _MARGIN_TO_RESUME = 0.1, 0.2
_EARLY = 0.8
"""A feature that would not fit this much of its loan rides with another's report."""
_VISIBLE_MOVE = 0.15
"""Of the level or the distance, whichever is more. It calls for a `distances` event."""
_PUBLISH_EVERY_S, _PUBLISH_EVERY_S_PER_FEATURE = 1.0, 0.02


class _FeatureMessage(WatchMessage):
    feature: int

    @property
    def slot(self) -> Hashable:
        return self.tag, self.watch, self.feature


class Moved(_FeatureMessage, tag="moved"):
    """A subtree's known change since the epoch began: 2n for a gain of n, 2n - 1 for a loss."""

    change: tuple[int, ...]


class Centre(_FeatureMessage, tag="centre"):
    """Down the tree: the counts that the loan is a part of. Without any, report on change."""

    counts: tuple[int, ...]


class Centres(Record, tag="centres"):
    stakes: float
    counts: tuple[tuple[int, ...], ...]


class _Ledger(Guard):
    """Without a drift zone there are no bins yet, and the count of rows is the only feature."""

    def begin(self, epoch: Epoch) -> None:
        self._epoch = epoch
        self._zone = epoch.zone if isinstance(epoch.zone, DriftZone) else None
        self._parts = self._zone.histograms.parts if self._zone else [slice(0, 1)]
        self._start = self._counts(epoch.start)
        self._reports: dict[tuple[str, int], Vector] = {}
        self._below = np.zeros(len(self._start))
        self._centre = np.zeros(len(self._start))
        self._around: Neighbourhood | None = None
        grant = expect(Centres, epoch.grant)
        self._stakes = max(grant.stakes, 1.0)
        for feature, counts in enumerate(grant.counts):
            self._set_centre(feature, counts)

    def receive(self, sender: str, message: WatchMessage) -> None:
        if not isinstance(message, Moved) or sender not in self._epoch.children:
            raise ProtocolError(f"{message.tag} has no place in a drift watch")
        folded = self._sized(message.feature, message.change)
        change, key = np.where(folded % 2, -(folded + 1), folded) / 2, (sender, message.feature)
        self._below[self._parts[message.feature]] += change - self._reports.get(key, 0)
        self._reports[key] = change

    def _counts(self, part: Vector) -> Vector:
        return part[1:] if self._zone else part[:1]

    def _sized(self, feature: int, values: Sequence[int]) -> Vector:
        if feature >= len(self._parts):
            raise ProtocolError("a feature that is not watched")
        return expect_size(np.array(values, np.float64), len(self._start[self._parts[feature]]))

    def _set_centre(self, feature: int, counts: Sequence[int]) -> None:
        values = self._sized(feature, counts) if counts else 0
        if feature < len(self._parts):
            self._centre[self._parts[feature]], self._around = values, None

    def _neighbourhood(self, zone: DriftZone) -> Neighbourhood:
        self._around = self._around or Neighbourhood(zone, self._centre)
        return self._around

    def _recentre(self, message: Centre) -> None:
        self._set_centre(message.feature, message.counts)
        for child in self._epoch.children:
            self._epoch.tell(child, message)


class DriftNode(_Ledger, Stakeholder):
    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        self._reported = np.zeros(len(self._start))

    def receive(self, sender: str, message: WatchMessage) -> None:
        if isinstance(message, Centre) and sender == PARENT:
            self._recentre(message)
        else:
            super().receive(sender, message)

    def check(self, own: Vector, now_s: float) -> None:
        change = self._counts(own) - self._start + self._below
        held = change - self._reported
        if not held.any() or (self._zone and not self._overdrawn(self._zone, held, 1).any()):
            return
        due = np.flatnonzero(self._overdrawn(self._zone, held, _EARLY)) if self._zone else [0]
        for feature in map(int, due):
            part = self._parts[feature]
            self._reported[part] = change[part]
            folded = tuple((2 * np.abs(change[part]) - (change[part] < 0)).astype(int).tolist())
            self._epoch.tell(PARENT, Moved(self._epoch.watch, self._epoch.epoch, feature, folded))

    def _overdrawn(self, zone: DriftZone, held: Vector, used: float) -> Mask:
        around, sums = self._neighbourhood(zone), zone.histograms.sums
        share = used * self._stake / self._stakes
        covered = around.holds(held + share * LENT_FRACTION * self._centre)
        covered &= np.abs(sums(held)) <= share * ROWS_SLACK / 2 * around.rows
        covered &= sums(held * zone.unreported) <= 0
        overdrawn: Mask = ~covered & (sums(held != 0) > 0)
        return overdrawn


class DriftRoot(_Ledger, RootGuard):
    def claim(self, children: Sequence[Record | None]) -> Stakes:
        return sum_stakes(children)

    def grant(self, claim: Record | None, total: Vector) -> Centres:
        stakes = expect(Stakes, claim).total
        if not isinstance(self.zone, DriftZone):
            return Centres(stakes, ())
        lends = Neighbourhood(self.zone, total[1:]).margins > _MARGIN_TO_LEND
        parts = zip(self.zone.histograms.parts, lends, strict=True)
        return Centres(stakes, tuple(_whole(total[1:][part]) * bool(lent) for part, lent in parts))

    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        self._published_distances = self._zone.distances(self._start) if self._zone else np.zeros(1)
        self._next_publication_s, self.deadline_s = -math.inf, math.inf

    def check(self, now_s: float) -> bool:
        if (zone := self._zone) is None:
            return bool(self._below.any())
        estimate = self._start + self._below
        if estimate.min() < 0 or not estimate.any():
            return True
        rows = zone.histograms.sums(estimate)
        # Autocorrelation is measured in collections, and more rows show more of it.
        grown = rows.min() >= max(2 * self._epoch.start[0], FEWEST_ROWS)
        if (
            grown
            or estimate[zone.unreported].any()
            or (zone.verdicts(estimate) != zone.drifted).any()
            or zone.worsened(estimate).any()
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
            counts = _whole(estimate[self._parts[feature]]) if lends[feature] else ()
            self._recentre(Centre(self._epoch.watch, self._epoch.epoch, feature, counts))

    def _publish_distances(
        self, zone: DriftZone, estimate: Vector, rows: Vector, now_s: float
    ) -> None:
        distances, self.deadline_s = zone.distances(estimate), math.inf
        visible = _VISIBLE_MOVE * np.maximum(self._published_distances, zone.levels.level(rows))
        if not rows.all() or (np.abs(distances - self._published_distances) <= visible).all():
            return
        if now_s < self._next_publication_s:
            self.deadline_s = self._next_publication_s
            return
        self._next_publication_s = (
            now_s + _PUBLISH_EVERY_S + _PUBLISH_EVERY_S_PER_FEATURE * len(rows)
        )
        self._published_distances, self.finding = (
            distances,
            np.concatenate(([np.median(rows)], estimate)),
        )


def _whole(counts: Vector) -> tuple[int, ...]:
    return tuple(counts.astype(int).tolist())


class DriftEscrow(Strategy, tag="drift escrow"):
    suits: ClassVar[str] = "drift"

    def node_guard(self, name: str) -> NodeGuard:
        return DriftNode()

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return DriftRoot()
