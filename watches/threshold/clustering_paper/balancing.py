"""The balancing process inside one cluster, over side links to the cluster's coordinator.

The coordinator gathers every member's drift. If their sum fits the sum of their allowances, it
hands each a correction, so that each holds its fair part of that sum. Corrections sum to zero.
"""

from collections.abc import Mapping

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.monitor.strategy import Epoch
from eigenwatch.protocol.transport.switchboard import beside
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, expect_size


class Poll(WatchMessage, tag="poll"):
    """Coordinator to member: send your drift, unless it is on its way."""


class MemberDrift(WatchMessage, tag="drift"):
    """Member to coordinator, asked or not. The member then waits for a correction."""

    vector: Vector


class Counterweight(WatchMessage, tag="correction"):
    """Coordinator to member: add this to your drift, in place of the last correction."""

    vector: Vector


class Balancer:
    """One node's part in its cluster, for one epoch. A node on its own is a cluster of one."""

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
