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
_UPPER = np.triu_indices(4)
_SQUARE = np.zeros((4, 4), np.intp)
_SQUARE[_UPPER] = _SQUARE.T[_UPPER] = np.arange(len(_UPPER[0]))


def deal(groups: Sequence[Matrix], random: np.random.Generator) -> Matrix:
    """Sums of (1, x)(1, x)' as upper triangles, with axes (group, packet, sum)."""
    packets = min(_MOST_PACKETS, *map(len, groups))
    origin = groups[0].mean(axis=0)
    dealt = []
    for rows in groups:
        padded = np.column_stack((np.ones(len(rows)), random.permutation(rows) - origin))
        starts = np.arange(packets) * len(rows) // packets
        dealt.append(np.add.reduceat(padded[:, _UPPER[0]] * padded[:, _UPPER[1]], starts))
    return np.array(dealt)


def bootstrap(packets: Matrix, random: np.random.Generator) -> Matrix:
    """Covariances with axes (draw, group), each group redrawn from itself."""
    count = packets.shape[1]
    sums = [
        random.multinomial(count, np.full(count, 1 / count), BOOTSTRAPS) @ group
        for group in packets
    ]
    return _covariances(np.stack(sums, axis=1))


def permute(packets: Matrix, random: np.random.Generator) -> Matrix:
    """Covariances with axes (draw, group), the packets shuffled across the groups."""
    pool = packets.reshape(-1, packets.shape[-1])
    each = np.ones(packets.shape[1])
    sums = [
        each @ pool.take(random.permutation(len(pool)), axis=0).reshape(packets.shape)
        for _ in range(PERMUTATIONS)
    ]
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
    second = sums[..., _SQUARE] / sums[..., :1, None]
    covariances: Matrix = second[..., 1:, 1:] - second[..., 1:, :1] * second[..., :1, 1:]
    return covariances
