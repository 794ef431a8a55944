"""Lean: each link keeps a rough copy of the subtree below it, corrected only where it has moved.

The root publishes the sum of its copies as the model, and does not collect.
docs/reference/strategies.md has the rules and the proof.
"""

from collections.abc import Sequence

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.monitor.strategy import Introduce, NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.records import Local, Record, expect
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.lean.blocks import RoughBlocks, restored, rounded
from eigenwatch.watches.covariance.lean.links import as_covariance_watch
from eigenwatch.watches.covariance.lean.node import LeanNode
from eigenwatch.watches.covariance.lean.root import LeanRoot

_STEP_HOP_S = 0.005
"""Longer than a simulated frame takes to go down one link and back."""


class Lean(Strategy, tag="lean"):
    gather_s: Local[float] = 0.0
    """How long the root waits for more corrections after one, for each level of the tree."""

    def accept(self, watch: Watch) -> None:
        if (check := as_covariance_watch(watch).check) != "covariance":
            raise InputError(f"--strategy lean needs --check covariance, not {check}")

    def round_blocks(self, watch: Watch, total: Vector, blocks: Sequence[Vector]) -> Record | None:
        return rounded(as_covariance_watch(watch), total, blocks)

    def restore_blocks(self, watch: Watch, total: Vector, rough: Record) -> tuple[Vector, ...]:
        return restored(as_covariance_watch(watch), total, expect(RoughBlocks, rough))

    def in_steps(self) -> Strategy:
        return self.replace(gather_s=_STEP_HOP_S)

    def node_guard(self, name: str) -> NodeGuard:
        return LeanNode(name)

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return LeanRoot(self.gather_s)
