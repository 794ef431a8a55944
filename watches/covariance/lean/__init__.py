"""Lean: each link keeps a rough copy of the subtree below it, corrected only where it has moved.

The root publishes the sum of its copies as the model, and does not collect.
docs/reference/strategies.md has the rules and the proof.
"""

from collections.abc import Sequence

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.monitor.strategy import Introduce, NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.records import Local, ProtocolError
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.lean.corrections.copies import Copy
from eigenwatch.watches.covariance.lean.links import as_covariance_watch
from eigenwatch.watches.covariance.lean.node import LeanNode
from eigenwatch.watches.covariance.lean.root import LeanRoot
from eigenwatch.watches.covariance.lean.slack import SlackOf, fraction_of

_BLOCK_SLACK = 0.1
_FEWEST_COLUMNS = 5
"""Narrower blocks are short as they are, and rounding them would only slow a change of members."""
_MOST_COLUMNS = 128
"""Wider blocks would take a parent too long to read, so there is then no estimate of noise."""
_MOST_BLOCKS = 16
_STEP_HOP_S = 0.005
"""Longer than a simulated frame takes to go down one link and back."""


class Lean(Strategy, tag="lean"):
    gather_s: Local[float] = 0.0
    """How long the root waits for more corrections after one, for each level of the tree."""

    def accept(self, watch: Watch) -> None:
        if (check := as_covariance_watch(watch).check) != "covariance":
            raise InputError(f"--strategy lean needs --check covariance, not {check}")

    def round_blocks(
        self, watch: Watch, total: Vector, blocks: Sequence[Vector]
    ) -> tuple[bytes, ...] | None:
        """Only their spread matters, unless the tolerance is set from it."""
        watch = as_covariance_watch(watch)
        if len(watch.columns) < _FEWEST_COLUMNS or watch.tolerance is None:
            return None
        if len(watch.columns) > _MOST_COLUMNS:
            return ()
        typical, slack_of = _typical_block(watch, total, len(blocks))
        copy = Copy(typical)
        return tuple(copy.at(typical).correct(watch.moments(block), slack_of) for block in blocks)

    def restore_blocks(
        self, watch: Watch, total: Vector, rough: Sequence[bytes]
    ) -> tuple[Vector, ...]:
        if len(rough) > _MOST_BLOCKS:
            raise ProtocolError("too many blocks")
        typical, slack_of = _typical_block(watch, total, len(rough))
        copy = Copy(typical)
        return tuple(copy.at(typical).take(correction, slack_of).pack() for correction in rough)

    def in_steps(self) -> Strategy:
        return self.replace(gather_s=_STEP_HOP_S)

    def node_guard(self, name: str) -> NodeGuard:
        return LeanNode(name)

    def root_guard(self, introduce: Introduce) -> RootGuard:
        return LeanRoot(self.gather_s)


def _typical_block(watch: Watch, total: Vector, blocks: int) -> tuple[Moments, SlackOf]:
    watch = as_covariance_watch(watch)
    whole = watch.moments(total)
    rows = max(whole.count // blocks, 1.0)
    typical = Moments(rows, whole.mean, whole.scatter * (rows / max(whole.count, 1.0)))
    slack = fraction_of(typical, _BLOCK_SLACK, watch.floors)
    return typical, lambda _: slack
