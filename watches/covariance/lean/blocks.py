"""The stretches of the windows from which noise is measured, rounded: only their spread matters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.wire.records import ProtocolError, Record
from eigenwatch.watches.covariance.lean.corrections.copies import (
    SlackOf,
    Update,
    update_for,
    updated,
)
from eigenwatch.watches.covariance.lean.slack import fraction_of, scaled

if TYPE_CHECKING:
    from eigenwatch.watches.covariance.watch import CovarianceWatch

_SLACK = 0.1
_FEWEST_COLUMNS = 5
"""Narrower blocks are short as they are, and rounding them would only slow a change of members."""
_MOST_COLUMNS = 128
"""Wider blocks would take a parent seconds to read, so there is then no estimate of noise."""
_MOST_BLOCKS = 16


class RoughBlocks(Record, tag="blocks"):
    each: tuple[Update, ...]
    """To a typical block."""


def rounded(
    watch: "CovarianceWatch", total: Vector, blocks: Sequence[Vector]
) -> RoughBlocks | None:
    """A tolerance that is set from them gets them exactly."""
    if len(watch.columns) < _FEWEST_COLUMNS or watch.tolerance is None:
        return None
    if len(watch.columns) > _MOST_COLUMNS:
        return RoughBlocks(())
    typical, slack_of = _typical(watch, total, len(blocks))
    return RoughBlocks(tuple(update_for(typical, watch.moments(b), slack_of)[0] for b in blocks))


def restored(watch: "CovarianceWatch", total: Vector, rough: RoughBlocks) -> tuple[Vector, ...]:
    if len(rough.each) > _MOST_BLOCKS:
        raise ProtocolError("too many blocks")
    typical, slack_of = _typical(watch, total, len(rough.each) or 1)
    return tuple(updated(typical, update, slack_of).pack() for update in rough.each)


def _typical(watch: "CovarianceWatch", total: Vector, blocks: int) -> tuple[Moments, SlackOf]:
    whole = watch.moments(total)
    rows = max(whole.count // blocks, 1.0)
    typical = Moments(rows, whole.mean, scaled(whole, rows / max(whole.count, 1.0)).scatter)
    slack = fraction_of(typical, _SLACK, watch.floors)
    return typical, lambda _: slack
