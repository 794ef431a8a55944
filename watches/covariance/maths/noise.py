"""Sampling noise: how far a window strays from another when nothing has changed."""

import itertools
from collections.abc import Sequence

import numpy as np

from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.maths.floor import Floor
from eigenwatch.watches.covariance.maths.reference import pooled
from eigenwatch.watches.covariance.maths.whitened import WhitenedZone

_SIGN_PATTERNS = 16
_STRONGEST_MEMORY = 0.8
_NOISES_PER_TOLERANCE = 4
"""Escrow collects near half the tolerance, which is then twice the typical noise."""
_AUTOMATIC_RANGE = 0.1, 0.9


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
