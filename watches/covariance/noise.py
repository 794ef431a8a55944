"""Sampling noise: how far a window strays from another when nothing has changed."""

import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.comparison import log_ratio
from eigenwatch.watches.covariance.whitened import Floor, WhitenedZone

_SIGN_PATTERNS = 16
_STRONGEST_MEMORY = 0.8
_NOISES_PER_TOLERANCE = 4
"""Escrow collects near half the tolerance, which is then twice the typical noise."""
_AUTOMATIC_RANGE = 0.1, 0.9
_MOST_BLOCKS = 512
_BLOCK_VALUES = 1 << 23


def automatic_tolerance(noise: float | None) -> float:
    least, most = _AUTOMATIC_RANGE
    return most if noise is None else round(min(max(_NOISES_PER_TOLERANCE * noise, least), most), 2)


def sampling_noise(blocks: Sequence[Moments], floor: Floor) -> float | None:
    """The typical divergence between two windows, from consecutive blocks of one.

    The blocks' deviations, added with random signs, mimic a window's. That keeps whatever
    correlation lies within a block; what reaches into the next is taken to decay geometrically.
    """
    blocks = [block for block in blocks if block.count]
    if len(blocks) < 3:
        return None
    whole = pooled(blocks)
    zone = WhitenedZone(whole, 1.0, floor)
    deviations = np.array([zone.embed(block.pack())[1:] for block in blocks]) / whole.count
    energy = float((deviations**2).sum())
    if not energy:
        return 0.0
    count = len(blocks)
    # Deviations from their own mean are short by one block, and correlated by -1/count.
    memory = sum(float(a @ b) for a, b in itertools.pairwise(deviations)) / energy + 1 / count
    memory = min(max(memory, 0.0), _STRONGEST_MEMORY)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_SIGN_PATTERNS, count))
    typical = np.sqrt(np.mean([zone.distance(offset) ** 2 for offset in signs @ deviations]))
    return float(typical * np.sqrt(2 * count / (count - 1) * (1 + memory) / (1 - memory)))


def blocks_of(batches: Iterable[Matrix], columns: int) -> list[Moments]:
    """Consecutive rows as a bounded number of blocks, all but the last of equal size."""
    most = max(16, min(_MOST_BLOCKS, _BLOCK_VALUES // columns**2)) // 2 * 2
    blocks, size = [Moments.empty(columns)], 1
    for rows in batches:
        while len(rows):
            if blocks[-1].count == size and len(blocks) == most:
                blocks, size = list(map(Moments.__add__, blocks[::2], blocks[1::2])), 2 * size
            if blocks[-1].count == size:
                blocks.append(Moments.empty(columns))
            room = size - int(blocks[-1].count)
            blocks[-1], rows = blocks[-1] + Moments.of(rows[:room]), rows[room:]
    return blocks


def pooled(blocks: Iterable[Moments]) -> Moments:
    return functools.reduce(Moments.__add__, blocks)


def widest_stray(blocks: list[Moments], window_rows: float, floor: Floor) -> float:
    """The largest severity of any window of the reference against the whole of it."""
    whole = pooled(blocks)
    length = max(1, min(round(window_rows / blocks[0].count), len(blocks) // 2))
    starts = range(0, len(blocks) - length, max(1, length // 8))
    return max(log_ratio(whole, pooled(blocks[at : at + length]), floor) for at in starts)
