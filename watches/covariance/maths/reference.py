"""A reference that models are held against, and how far its own windows stray from it."""

from collections.abc import Iterable

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.maths.floor import Floor
from eigenwatch.watches.covariance.maths.severity import log_ratio

_MOST_BLOCKS = 512
_BLOCK_VALUES = 1 << 23


def blocks_of(batches: Iterable[Matrix], columns: int) -> list[Moments]:
    """Consecutive rows as a bounded number of blocks, all but the last of equal size."""
    most = max(16, min(_MOST_BLOCKS, _BLOCK_VALUES // columns**2)) // 2 * 2
    blocks, size = [Moments.empty(columns)], 1
    for rows in batches:
        while len(rows):
            if blocks[-1].count == size and len(blocks) == most:
                blocks, size = (
                    [a + b for a, b in zip(blocks[::2], blocks[1::2], strict=True)],
                    2 * size,
                )
            if blocks[-1].count == size:
                blocks.append(Moments.empty(columns))
            room = size - int(blocks[-1].count)
            blocks[-1], rows = blocks[-1] + Moments.of(rows[:room]), rows[room:]
    return blocks


def pooled(blocks: Iterable[Moments]) -> Moments:
    first, *rest = blocks
    return sum(rest, first)


def widest_stray(blocks: list[Moments], window_rows: float, floor: Floor) -> float:
    """The largest severity of any window of the reference against the whole of it."""
    whole = pooled(blocks)
    length = max(1, min(round(window_rows / blocks[0].count), len(blocks) // 2))
    starts = range(0, len(blocks) - length, max(1, length // 8))
    return max(log_ratio(whole, pooled(blocks[at : at + length]), floor) for at in starts)
