"""Peer: Algorithms 6.1 and 6.2 of Das, Bhaduri et al., in which every node reaches the verdict.

For the edge from i to j, with S(i, j) the last part that i sent along it:

    knowledge = own part + every S(k, i)
    agreement = S(i, j) + S(j, i)
    held      = knowledge - agreement

A node is silent while each agreement, and each held part that is not empty, lies in the same
convex region as its knowledge. The coordinator is a peer whose own part is empty.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.convergecast import Pool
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
from eigenwatch.system.errors import InputError

SHARED_FRACTION = 0.25
"""Of the weight that a neighbour has not given, the part put into the agreement."""
_MOST_DOUBLINGS = 16
_PATIENCE = 12
"""After this many tries with no new rows, a node sends everything. That bounds the exchange."""


class Gossip(WatchState, tag="gossip"):
    """S(i, j), which replaces the last one."""

    part: Vector


class Opening(Record, tag="opening"):
    """Both ends of every edge start as if they had sent this weight at the model itself."""

    weight: float
    extra_wait_s: float = 0.0
    """Added to the mitigation time."""


class _Peer(Guard):
    above: tuple[str, ...] = ()

    def __init__(self, settings: "Peer") -> None:
        self._settings = settings
        self._may_send_s = -math.inf
        self.flagged = False
        """This peer's own verdict: the model no longer fits."""

    def begin(self, epoch: Epoch) -> None:
        self._epoch = epoch
        self.neighbours = (*self.above, *epoch.children)
        self.sent: Matrix = np.zeros((len(self.neighbours), epoch.zone.size))
        opening = expect(Opening, epoch.grant)
        self.sent[:, 0] = opening.weight
        self._mitigation_s = self._settings.mitigation_s + max(opening.extra_wait_s, 0.0)
        self.received: Matrix = self.sent.copy()
        self.own = np.zeros(epoch.zone.size)
        self._tries = 0
        self._flagged_since_s = self.deadline_s = math.inf
        self.flagged = self.volunteers = False

    def receive(self, sender: str, message: WatchMessage) -> None:
        if sender not in self.neighbours:
            raise ProtocolError("gossip from a stranger")
        part = expect_size(expect(Gossip, message).part, self._epoch.zone.size)
        self.received[self.neighbours.index(sender)] = part

    def _react(self, now_s: float) -> None:
        knowledge = self.own + self.received.sum(axis=0)
        self.deadline_s = math.inf
        self._judge(knowledge, now_s)
        if now_s < self._may_send_s:
            self.deadline_s = min(self.deadline_s, self._may_send_s)
            return
        corrections = self._corrections(knowledge)
        if not corrections:
            return
        self._may_send_s, self._tries = now_s + self._settings.bucket_s, self._tries + 1
        for edge, part in corrections.items():
            self.sent[edge] = part
            gossip = Gossip(*self._epoch.stamp, part)
            self._epoch.tell(self.neighbours[edge], gossip)

    def _judge(self, knowledge: Vector, now_s: float) -> None:
        """A flag that has stood for the mitigation time starts the convergecast."""
        self.flagged = not self._epoch.zone.fits(knowledge)
        self._flagged_since_s = min(self._flagged_since_s, now_s) if self.flagged else math.inf
        ripe_s = self._flagged_since_s + self._mitigation_s
        self.volunteers = now_s >= ripe_s
        if not self.volunteers:
            self.deadline_s = ripe_s

    def _corrections(self, knowledge: Vector) -> dict[int, Vector]:
        region = self._region(knowledge)
        corrections = {}
        for edge, unshared in enumerate(self._knowledge_without_each()):
            sent, received = self.sent[edge], self.received[edge]
            held = unshared - sent
            if (
                region is not None
                and self._region(sent + received) == region
                and (not held.any() or self._region(held) == region)
            ):
                continue
            if region is None or unshared[0] <= 0 or self._tries >= _PATIENCE:
                part = unshared
            else:
                # Agreement and held both come to average exactly what the knowledge does.
                agreed = received[0] + SHARED_FRACTION * unshared[0]
                part = knowledge * (agreed / knowledge[0]) - received
            if not np.array_equal(part, sent):
                corrections[edge] = part
        return corrections

    def _knowledge_without_each(self) -> Matrix:
        """Summed around each edge, not subtracted, so that held can be exactly empty."""
        others: Matrix = self.own[None].repeat(len(self.received), axis=0)
        others[1:] += self.received[:-1].cumsum(axis=0)
        others[:-1] += self.received[:0:-1].cumsum(axis=0)[::-1]
        return others

    def _region(self, part: Vector) -> int | None:
        return self._epoch.zone.region(part[1:] / part[0]) if part[0] > 0 else None


class PeerNode(_Peer, NodeGuard):
    above = (PARENT,)

    def check(self, part: Callable[[], Vector], rows_moved: bool, now_s: float) -> None:
        if not np.array_equal(own := part(), self.own):
            self.own, self._tries = own, 0
        self._react(now_s)


class PeerRoot(_Peer, RootGuard):
    _false_alarms = 0

    def grant(self, zone: Zone, fleet: Pool, children: Sequence[Pool]) -> Opening:
        """A new epoch starts the exchange over. If that takes longer than τ, it would never end."""
        if self.model_stayed and self.volunteers:
            self._false_alarms = min(self._false_alarms + 1, _MOST_DOUBLINGS)
        elif not self.model_stayed:
            self._false_alarms = max(self._false_alarms - 1, 0)
        extra_wait_s = (2**self._false_alarms - 1) * max(self._settings.bucket_s, 0.01)
        return Opening(SHARED_FRACTION * fleet.total[0] / max(fleet.nodes, 1), extra_wait_s)

    def check(self, now_s: float) -> bool:
        self._tries = 0  # it has no rows to renew its patience, and the nodes' bounds it too
        self._react(now_s)
        return False


class Peer(Strategy, tag="peer"):
    bucket_s: float = 0.5
    """The leaky bucket L: the least time between a peer's bursts of messages."""
    mitigation_s: float = 0.5
    """τ: how long a flag must stand before it starts a convergecast."""

    def __post_init__(self) -> None:
        if not all(0 <= wait <= limits.MAX_WAIT_S for wait in (self.bucket_s, self.mitigation_s)):
            raise InputError(f"--bucket and --mitigation take 0 to {limits.MAX_WAIT_S:,} seconds")

    def node_guard(self, name: str) -> NodeGuard:
        return PeerNode(self)

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return PeerRoot(self)
