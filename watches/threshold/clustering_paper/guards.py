"""Cluster: "Adaptive Clustering for Monitoring Distributed Data Streams", by Barouti et al.

With δ the distance from the collected mean to the threshold's boundary, the verdict holds while
the nodes' drifts average less than δ. Each node is allowed a share of that. One that exceeds its
share balances within its cluster, and only a cluster that cannot balance calls a collection.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.monitor.convergecast import Pool
from eigenwatch.protocol.monitor.strategy import Epoch, Introduce, NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect, expect_size
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.clustering_paper.balancing import Balancer
from eigenwatch.watches.threshold.clustering_paper.clustering import partition
from eigenwatch.watches.threshold.escrow import ThresholdZone
from eigenwatch.watches.threshold.function import NORMS

_LARGEST_RADIUS = 1e150


class PastDrifts(Record, tag="history"):
    """A node's drifts from collection to collection, each counting twice the one before."""

    name: str
    length: float
    """W of equation 4.10, the history of the drifts' norms."""
    vector: Vector


class Histories(Record, tag="histories"):
    each: tuple[PastDrifts, ...]
    """Empty if neither weights nor clustering need them."""


class Constraints(Record, tag="constraints"):
    """δ, and for each named node its weight and its cluster's coordinator, by position."""

    radius: float
    nodes: int
    names: tuple[str, ...] = ()
    weights: Vector | None = None
    heads: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        count = len(self.names)
        weighed = self.weights is None or len(self.weights) == count
        if not weighed or len(self.heads) != count or any(head >= count for head in self.heads):
            raise ValueError("its lists do not match")


def _histories(subtrees: Sequence[Pool]) -> list[PastDrifts]:
    return [past for subtree in subtrees for past in expect(Histories, subtree.claim).each]


class ClusterNode(NodeGuard):
    """Drifts are changes of this node's vector, scaled so that the fleet's is their mean."""

    def __init__(self, settings: "Cluster", name: str) -> None:
        self._settings = settings
        self._name = name
        self._drift: Vector = np.empty(0)
        self._past_drifts: Vector = np.empty(0)
        self.past_lengths = 1.0
        """W of equation 4.10."""
        self.balancings = 0
        """How often this node, as its cluster's coordinator, has spared the fleet a collection."""

    def claim(self, children: Sequence[Pool]) -> Histories:
        drift, past, self._drift = self._drift, self._past_drifts, np.empty(0)
        if len(drift) and self._settings.clustering:
            self._past_drifts = drift + past / 2 if len(past) else drift
        history = PastDrifts(self._name, self.past_lengths, self._past_drifts)
        own = (history,) if self._settings.weights or self._settings.clustering else ()
        return Histories((*own, *_histories(children)))

    def begin(self, epoch: Epoch) -> None:
        self._epoch = epoch
        self._constraints = granted = expect(Constraints, epoch.grant)
        allowances = {self._name: granted.radius}
        head = self._name
        if granted.names:
            if self._name not in granted.names:
                raise ProtocolError("constraints that leave this node out")
            own = granted.heads[granted.names.index(self._name)]
            weights = np.ones(len(granted.names)) if granted.weights is None else granted.weights
            members = [index for index, its in enumerate(granted.heads) if its == own]
            allowances = {granted.names[i]: float(weights[i]) * granted.radius for i in members}
            head = granted.names[own]
        self.balancer = Balancer(self._name, head, allowances, NORMS[self._settings.norm], epoch)

    def receive(self, sender: str, message: WatchMessage) -> None:
        self.balancer.receive(sender, message)

    def check(self, part: Callable[[], Vector], rows_moved: bool, now_s: float) -> None:
        zone, change = self._epoch.zone, part() - self._epoch.start
        if isinstance(zone, ThresholdZone):
            # Rows that come or go at the mean do not move it, but fewer rows move more easily.
            per_node = zone.weight / max(self._constraints.nodes, 1)
            shrinkage = self._settings.shrinkage
            self._drift = (change[1:] - change[0] * zone.centre) / (per_node * (1 - shrinkage))
            self.balancings += self.balancer.check(self._drift)
            self.must_collect |= self.balancer.failed or change[0] < -shrinkage * per_node
            if rows_moved:  # the paper's step is, at a node, each time that its window moves
                length = float(np.linalg.norm(self._drift, NORMS[self._settings.norm]))
                self.past_lengths = self.past_lengths / 2 + length
        else:
            self.must_collect |= bool(change.any())


class ClusterRoot(RootGuard):
    def __init__(self, settings: "Cluster", introduce: Introduce) -> None:
        self._settings = settings
        self._introduce = introduce

    def grant(self, zone: Zone, fleet: Pool, children: Sequence[Pool]) -> Constraints:
        if not isinstance(zone, ThresholdZone):
            return Constraints(0.0, fleet.nodes)
        radius = min(zone.radius(NORMS[self._settings.norm]), _LARGEST_RADIUS)
        each = sorted(_histories(children), key=lambda history: history.name)
        if len(each) != fleet.nodes:
            return Constraints(radius, fleet.nodes)
        names, heads = tuple(history.name for history in each), self._heads(each, len(zone.centre))
        for name, head in zip(names, heads, strict=True):
            if name != names[head]:
                self._introduce(names[head], name)
        return Constraints(radius, fleet.nodes, names, self._weights(each), heads)

    def _weights(self, each: Sequence[PastDrifts]) -> Vector | None:
        lengths = np.array([max(history.length, 0.0) for history in each])
        return lengths / lengths.mean() if self._settings.weights and lengths.mean() else None

    def _heads(self, each: Sequence[PastDrifts], size: int) -> tuple[int, ...]:
        vectors = [expect_size(h.vector, size) if len(h.vector) else np.zeros(size) for h in each]
        norm = NORMS[self._settings.norm]
        return tuple(partition(np.array(vectors), self._settings.alpha, norm))


class Cluster(Strategy, tag="cluster"):
    suits: ClassVar[str] = "threshold"
    norm: str = "l2"
    alpha: float = 0.7
    """The price of each member of a cluster, as a fraction of the longest history."""
    weights: bool = True
    clustering: bool = True
    shrinkage: float = 0.0
    """The share of its rows that a window by time may lose between collections."""

    def __post_init__(self) -> None:
        if self.norm not in NORMS:
            raise InputError(f"the norm must be one of {', '.join(NORMS)}, not {self.norm!r}")
        if not 0 <= self.alpha <= 1:
            raise InputError(f"alpha must lie between 0 and 1, not {self.alpha:g}")
        if not 0 <= self.shrinkage < 1:
            raise InputError(f"the shrinkage must lie in [0, 1), not {self.shrinkage:g}")

    def accept(self, watch: Watch) -> None:
        if watch.span_s and not self.shrinkage:
            raise InputError("cluster needs a shrinkage above 0 for a window by time")

    @property
    def has_side_links(self) -> bool:
        return self.clustering

    def node_guard(self, name: str) -> NodeGuard:
        return ClusterNode(self, name)

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return ClusterRoot(self, introduce)
