"""The stretches of the windows from which noise is measured, rounded: only their spread matters."""

from collections.abc import Sequence

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.watches.covariance.lean.corrections.copies import SlackOf, corrected, corrections
from eigenwatch.watches.covariance.lean.messages import RoughBlock, RoughBlocks
from eigenwatch.watches.covariance.lean.slack import scaled
from eigenwatch.watches.covariance.lean.watched import WatchedMoments

_SLACK = 0.1
_FEWEST_COLUMNS = 5
"""Narrower blocks are short as they are, and rounding them would only slow a change of members."""
_MOST_COLUMNS = 128
"""Wider blocks would take a parent seconds to read, so there is then no estimate of noise."""
_MOST_BLOCKS = 16


def rounded(watched: WatchedMoments, total: Vector, blocks: Sequence[Vector]) -> RoughBlocks | None:
    if watched.columns < _FEWEST_COLUMNS:
        return None
    if watched.columns > _MOST_COLUMNS:
        return RoughBlocks(())
    typical, slack_of = _typical(watched, total, len(blocks))
    rough = [corrections(typical, watched.unpack(block), slack_of) for block in blocks]
    pairs = zip(rough, blocks, strict=True)
    return RoughBlocks(tuple(RoughBlock(m[0]) if m else RoughBlock((), b) for m, b in pairs))


def restored(watched: WatchedMoments, total: Vector, rough: RoughBlocks) -> tuple[Vector, ...]:
    if len(rough.each) > _MOST_BLOCKS:
        raise ProtocolError("too many blocks")
    typical, slack_of = _typical(watched, total, len(rough.each) or 1)
    try:
        return tuple(
            corrected(typical, block.steps, slack_of).pack() if block.whole is None else block.whole
            for block in rough.each
        )
    except (ValueError, ArithmeticError) as error:
        raise ProtocolError(f"a block that cannot be read: {error}") from error


def _typical(watched: WatchedMoments, total: Vector, blocks: int) -> tuple[Moments, SlackOf]:
    whole = watched.unpack(total)
    rows = max(whole.count // blocks, 1.0)
    typical = Moments(rows, whole.mean, scaled(whole, rows / max(whole.count, 1.0)).scatter)
    slack = watched.fraction_of(typical, _SLACK)
    return typical, lambda _: slack
