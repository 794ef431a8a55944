"""Collections: a request goes down the tree, snapshots pool on the way up, terms come down."""

import heapq
import math
from collections.abc import Callable, Iterable

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import EmptyZone, Zone
from eigenwatch.protocol.monitor.strategy import Guard
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.codec import WatchMessage, WatchState
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect_size

_TOP_MOVERS = 8


class EpochModel(Record, tag="basis"):
    """A model, and the collection that it was built from."""

    session: int
    epoch: int
    vector: Vector


class Collect(WatchMessage, tag="collect"):
    """Opens an epoch. `regroup` says that the members may have changed, and brings the model."""

    regroup: bool = False
    model: EpochModel | None = None


class Mover(Record, tag="mover"):
    name: str
    score: float


def top_movers(nodes: Iterable[Mover]) -> tuple[Mover, ...]:
    """The nodes that changed most. Applied at each level of a tree, it gives the overall top."""
    moved = (node for node in nodes if node.score > 0)
    return tuple(heapq.nsmallest(_TOP_MOVERS, moved, key=lambda node: (-node.score, node.name)))


def shares_of(movers: Iterable[Mover], total: float) -> dict[str, float]:
    return {mover.name: mover.score / max(total, mover.score) for mover in top_movers(movers)}


class Pool(Record, tag="pool"):
    """The snapshots of a subtree."""

    total: Vector
    nodes: int = 1
    levels: int = 1
    """A leaf has one."""
    claim: Record | None = None
    """From the guard at its top."""
    newcomers: int = 0
    """How many nodes count in `total` and have no part in the present model."""
    score: float = 0.0
    """The sum of every node's distance from its own contribution to the model."""
    movers: tuple[Mover, ...] = ()
    before: Vector | None = None
    """In a regrouping: what the nodes contributed to the last model that each was in."""
    after: Vector | None = None
    """And the same nodes' snapshots."""
    blocks: tuple[Vector, ...] = ()
    """In a regrouping: `total` cut into consecutive stretches of the windows."""
    digest: Record | None = None
    rough_blocks: tuple[bytes, ...] = ()
    """In place of `blocks`, if the strategy rounds them."""


class Snapshot(WatchMessage, tag="snapshot"):
    pool: Pool


class Offer(WatchState, tag="offer"):
    """A snapshot for the next epoch that nobody asked for, or without one, its withdrawal."""

    snapshot: Snapshot | None


class Violation(WatchMessage, tag="violation"):
    """Up the tree, once an epoch: only a collection can keep the promise."""


class Terms(WatchMessage, tag="terms"):
    """Closes a collection. An empty model means no rows."""

    grant: Record | None
    model: Vector
    model_epoch: int
    """The collection that the model was built from, if this coordinator built it."""
    depth: int = 1
    """Of the node that gets them."""


class Convergecast:
    """One process's wait for its children's snapshots."""

    def __init__(self, children: tuple[str, ...], watch: Watch) -> None:
        self._children = children
        self._watch = watch
        self._statistic = watch.statistic
        self._pools: dict[str, Pool] = {}

    @property
    def complete(self) -> bool:
        return len(self._pools) == len(self._children)

    def add(self, child: str, snapshot: Snapshot | None) -> None:
        """Take a child's snapshot in place of its last. None withdraws that."""
        if child not in self._children:
            raise ProtocolError("a snapshot from a node that was not asked")
        if snapshot is None:
            self._pools.pop(child, None)
            return
        pool = snapshot.pool
        for statistic in (pool.total, pool.before, pool.after, *pool.blocks):
            if statistic is not None and expect_size(statistic, self._statistic.size)[0] < 0:
                raise ProtocolError("a snapshot with a negative weight")
        if pool.rough_blocks:
            blocks = self._watch.strategy.restore_blocks(self._watch, pool.total, pool.rough_blocks)
            pool = pool.replace(blocks=blocks)
        self._pools[child] = pool

    @property
    def children(self) -> dict[str, Pool]:
        """In the tree's order, so that sums do not depend on who answered first."""
        empty = Pool(np.zeros(self._statistic.size))  # for an offer that has been withdrawn
        return {child: self._pools.get(child, empty) for child in self._children}

    def pool(self, *own: Pool) -> Pool:
        below = self.children.values()
        pools = [*own, *below]
        total = self._merge(pool.total for pool in pools)
        digests = [pool.digest for pool in pools if pool.digest]
        return Pool(
            total=np.zeros(self._statistic.size) if total is None else total,
            nodes=sum(pool.nodes for pool in pools),
            levels=len(own) + max((pool.levels for pool in below), default=0),
            newcomers=sum(pool.newcomers for pool in pools),
            score=sum(pool.score for pool in pools),
            movers=top_movers(mover for pool in pools for mover in pool.movers),
            before=self._merge(pool.before for pool in pools),
            after=self._merge(pool.after for pool in pools),
            blocks=tuple(
                self._statistic.merge(stretch)
                for stretch in zip(*(pool.blocks for pool in pools if pool.blocks), strict=False)
            ),
            digest=self._watch.merge_digests(digests) if digests else None,
        )

    def _merge(self, statistics: Iterable[Vector | None]) -> Vector | None:
        present = [statistic for statistic in statistics if statistic is not None]
        return self._statistic.merge(present) if present else None


class Monitor:
    """One watch at one process, as it stands towards its children."""

    guard: Guard

    def __init__(
        self, number: int, watch: Watch, tell: Callable[[str, WatchMessage], None]
    ) -> None:
        self.number, self.watch, self._tell = number, watch, tell
        self.epoch = 0
        self._zone: Zone = EmptyZone()
        self._children: tuple[str, ...] = ()
        self._below = Convergecast((), watch)
        self._guarding = self._check_due = False

    @property
    def deadline_s(self) -> float:
        return self.guard.deadline_s if self._guarding else math.inf

    def _receive_while_guarding(self, sender: str, message: WatchMessage) -> None:
        self._check_due = True  # even if the guard refuses the message
        if isinstance(message, Offer):
            self._below.add(sender, message.snapshot)
        elif isinstance(message, Violation) and sender in self._children:
            self.guard.must_collect = True
        else:
            self.guard.receive(sender, message)

    def _broadcast(self, message: Collect | Terms) -> None:
        """Either begins a new wait for snapshots: asked for, or offered."""
        self._below = Convergecast(self._children, self.watch)
        for child in self._children:
            self._tell(child, message)
