"""Bootstrap and permutation draws of covariances, at a cost that does not grow with the sample.

Galaxies are dealt at random into a few hundred packets, and the packets are resampled. Packets of
independent galaxies are independent and, if the bins do not differ, exchangeable, so both methods
keep their meaning. In a small bin each packet is one galaxy.
"""

from collections.abc import Sequence

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector

BOOTSTRAPS = 400
PERMUTATIONS = 999
_MOST_PACKETS = 200


def deal(groups: Sequence[Matrix], random: np.random.Generator) -> Matrix:
    """Sums of (1, x)(1, x)' with axes (group, packet, sum)."""
    packets = min(_MOST_PACKETS, *map(len, groups))
    origin = groups[0].mean(axis=0)
    dealt = []
    for rows in groups:
        padded = np.column_stack((np.ones(len(rows)), random.permutation(rows) - origin))
        starts = np.arange(packets) * len(rows) // packets
        dealt.append(np.add.reduceat(padded.repeat(4, axis=1) * np.tile(padded, 4), starts))
    return np.array(dealt)


def bootstrap(packets: Matrix, random: np.random.Generator) -> Matrix:
    """Covariances with axes (draw, group), each group redrawn from itself."""
    groups, count, _ = packets.shape
    picks = random.multinomial(count, np.full(count, 1 / count), (groups, BOOTSTRAPS))
    return _covariances((picks @ packets).swapaxes(0, 1))


def permute(packets: Matrix, random: np.random.Generator) -> Matrix:
    """Covariances with axes (draw, group), the packets shuffled across the groups."""
    pool, each = np.concatenate(packets), np.ones(packets.shape[1])
    orders = (random.permutation(len(pool)) for _ in range(PERMUTATIONS))
    sums = [each @ pool.take(order, axis=0).reshape(packets.shape) for order in orders]
    return _covariances(np.array(sums))


def trend(positions: Vector, observed: Vector, permuted: Matrix) -> tuple[float | None, ...]:
    """The least-squares slope across the bins, and its two-sided permutation p-value.

    >>> trend(np.array([0.0, 2.0]), np.array([1.0, 2.0]), np.array([[0, 0.5], [3, 1], [1, 1]]))
    (0.5, 0.5)
    """
    if not np.ptp(positions):
        return None, None
    centred = positions - positions.mean()
    weights = centred / (centred @ centred)
    slope = float(observed @ weights)
    as_steep = int((np.abs(permuted @ weights) >= abs(slope)).sum())
    return slope, (1 + as_steep) / (1 + len(permuted))


def _covariances(sums: Matrix) -> Matrix:
    second = sums.reshape(*sums.shape[:-1], 4, 4) / sums[..., :1, None]
    covariances: Matrix = second[..., 1:, 1:] - second[..., 1:, :1] * second[..., :1, 1:]
    return covariances
