"""Cluster: "Adaptive Clustering for Monitoring Distributed Data Streams", by Barouti et al.

With δ the distance from the collected mean to the threshold's boundary, the verdict holds while
the nodes' drifts average less than δ. Each node is allowed a share of that. One that exceeds its
share balances within its cluster, and only a cluster that cannot balance calls a collection.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.monitor.convergecast import Pool
from eigenwatch.protocol.monitor.strategy import Epoch, Introduce, NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.transport.switchboard import beside
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect, expect_size
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.escrow import ThresholdZone
from eigenwatch.watches.threshold.watch import NORMS

_LARGEST_RADIUS = 1e150


def partition(histories: Matrix, alpha: float, norm: float) -> list[int]:
    """Section 4 of Barouti, Keren, Kogan and Malinovsky: clusters of nodes whose drifts cancel.

    For each node, the first node of its cluster, in the greedy partition of least quality.

    A cluster's quality is the norm of its mean history, plus `alpha` for each member.

    >>> partition(np.array([[1.0], [0.1], [-0.9]]), alpha=0.3, norm=2)
    [0, 1, 0]
    """
    heads = np.arange(len(histories))
    best = heads.copy()
    longest = np.linalg.norm(histories, norm, axis=1).max(initial=0)
    if not longest:
        return list(map(int, best))
    sums, sizes, firsts = histories / longest, np.ones(len(heads)), heads.copy()
    least = np.inf
    while True:
        means = np.linalg.norm(sums, norm, axis=1) / sizes
        if (quality := (means + alpha * sizes).max()) < least:
            least, best = quality, heads.copy()
        # The largest cluster only grows, so past this point no partition can do better.
        if len(sizes) <= 2 or alpha * sizes.max() >= least:
            return list(map(int, best))
        worst = int(means.argmax())
        joint = sizes + sizes[worst]
        merged = np.linalg.norm(sums + sums[worst], norm, axis=1) / joint + alpha * joint
        merged[worst] = np.inf
        kept, gone = sorted((worst, int(merged.argmin())))
        heads[heads == firsts[gone]] = firsts[kept]
        sums[kept] += sums[gone]
        sizes[kept] += sizes[gone]
        stay = np.arange(len(sizes)) != gone
        sums, sizes, firsts = sums[stay], sizes[stay], firsts[stay]


class Poll(WatchMessage, tag="poll"):
    """Coordinator to member: send your drift, unless it is on its way."""


class MemberDrift(WatchMessage, tag="drift"):
    """Member to coordinator, asked or not. The member then waits for a correction."""

    vector: Vector


class Counterweight(WatchMessage, tag="correction"):
    """Coordinator to member: add this to your drift, in place of the last correction."""

    vector: Vector


class Balancer:
    """The balancing process inside one cluster, over side links to the cluster's coordinator.

    The coordinator gathers every member's drift. If their sum fits the sum of their allowances, it
    hands each a correction, so that each holds its fair part of that sum. Corrections sum to zero.

    One node's part in its cluster, for one epoch. A node on its own is a cluster of one.
    """

    def __init__(
        self, name: str, head: str, allowances: Mapping[str, float], norm: float, epoch: Epoch
    ) -> None:
        self.failed = False
        """Whether the cluster as a whole has exceeded its allowance."""
        self._is_head = name == head
        self._head = beside(head)
        self.allowance = allowances[name]
        self._others = {beside(other): its for other, its in allowances.items() if other != name}
        self._norm = norm
        self._epoch = epoch
        self.correction = self._balanced = np.zeros(epoch.zone.size - 1)
        self._drifts: dict[str, Vector] = {}
        self._polled = self._waiting = False

    def receive(self, sender: str, message: WatchMessage) -> None:
        size = len(self.correction)
        if isinstance(message, MemberDrift) and self._is_head and sender in self._others:
            self._drifts[sender] = expect_size(message.vector, size)
        elif isinstance(message, Poll) and sender == self._head:
            self._polled = not self._waiting
        elif isinstance(message, Counterweight) and sender == self._head:
            self.correction, self._waiting = expect_size(message.vector, size), False
        else:
            raise ProtocolError(f"{message.tag} has no place in this cluster")

    def check(self, drift: Vector) -> bool:
        """Speak if need be, and say whether a balancing has just succeeded here."""
        if self.failed:
            return False
        if not self._waiting and (self._polled or self._drifts or self._exceeds(drift)):
            self._start(drift)
        if self._is_head and self._waiting and len(self._drifts) == len(self._others):
            self._conclude(drift)
            return not self.failed
        return False

    def _exceeds(self, drift: Vector) -> bool:
        # A drift that has been balanced fits, whatever rounding says: else this could loop.
        if np.array_equal(drift, self._balanced):
            return False
        return not self._fits(drift + self.correction, self.allowance)

    def _fits(self, drift: Vector, allowance: float) -> bool:
        return not drift.any() or bool(np.linalg.norm(drift, self._norm) < allowance)

    def _start(self, drift: Vector) -> None:
        self._polled, self._waiting, self._balanced = False, True, drift
        if not self._is_head:
            self._epoch.tell(self._head, MemberDrift(*self._epoch.stamp, drift))
            return
        for member in self._others:
            if member not in self._drifts:
                self._epoch.tell(member, Poll(*self._epoch.stamp))

    def _conclude(self, drift: Vector) -> None:
        total = sum(self._drifts.values(), drift)
        allowance = self.allowance + sum(self._others.values())
        self.failed = not self._others or not self._fits(total, allowance)
        if self.failed:
            return
        per_allowance = total / allowance if allowance else total
        for member, its in self._others.items():
            vector = its * per_allowance - self._drifts[member]
            self._epoch.tell(member, Counterweight(*self._epoch.stamp, vector))
        self.correction, self._balanced = self.allowance * per_allowance - drift, drift
        self._drifts, self._waiting = {}, False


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
