"""The information gain of a term for a label, in bits.

A table holds the shares of documents with (neither, the label only, the term only, both).
"""

import math

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.threshold.maths.function import Contains, Function
from eigenwatch.watches.threshold.maths.gain_distance import distance_to_level

_SMOOTHING = 1e-9
"""Keeps a tangent finite at an empty cell. A tangent anywhere is still a bound."""
_INDEPENDENT = 8 * np.finfo(np.float64).eps


def count_cells(rows: Matrix) -> Vector:
    """The table of rows `(has the term, has the label)`, as counts."""
    cells = 2 * (rows[:, 0] > 0) + (rows[:, 1] > 0)
    return np.bincount(cells, minlength=4).astype(np.float64)


class InformationGain(Function):
    """`H(label) - H(label | term)`. Both are concave, so a tangent to either gives a convex zone.

    >>> InformationGain().value(np.array([0.5, 0.0, 0.0, 0.5]))
    1.0
    """

    def value(self, average: Vector) -> float:
        neither, label, term, both = average.tolist()
        if math.isclose(neither * both, label * term, rel_tol=_INDEPENDENT):
            return 0.0
        within = _entropy(neither, label) + _entropy(term, both)
        return max(_entropy(neither + term, label + both) - within, 0.0)

    def zone(self, centre: Vector, level: float, above: bool) -> Contains:
        return _zone_above(centre, level) if above else _zone_below(centre, level)

    def radius(self, centre: Vector, level: float, above: bool, norm: float) -> float:
        return distance_to_level(tuple(centre.tolist()), level, above, norm)


def _zone_above(centre: Vector, level: float) -> Contains:
    """With the tangent for `H(label | term)`, the gain is underestimated and concave."""
    slopes = (*_tangent(centre[0], centre[1]), *_tangent(centre[2], centre[3]))

    def contains(table: Vector) -> bool:
        neither, label, term, both = table.tolist()
        if min(neither + term, label + both) < 0:
            return False
        within = neither * slopes[0] + label * slopes[1] + term * slopes[2] + both * slopes[3]
        return bool(_entropy(neither + term, label + both) - within > level)

    return contains


def _zone_below(centre: Vector, level: float) -> Contains:
    """With the tangent for `H(label)`, the gain is overestimated and convex."""
    without, with_label = _tangent(centre[0] + centre[2], centre[1] + centre[3])

    def contains(table: Vector) -> bool:
        neither, label, term, both = table.tolist()
        if min(neither, label, term, both) < 0:
            return False
        overall = (neither + term) * without + (label + both) * with_label
        return bool(overall - _entropy(neither, label) - _entropy(term, both) <= level)

    return contains


def _entropy(first: float, second: float) -> float:
    """The entropy of a split in two, times the mass that is split."""
    if first <= 0 or second <= 0:
        return 0.0
    whole = first + second
    return first * math.log2(whole / first) + second * math.log2(whole / second)


def _tangent(first: float, second: float) -> tuple[float, float]:
    """The slopes of a plane through the origin that lies over `_entropy`, and touches it here."""
    first, second = first + _SMOOTHING, second + _SMOOTHING
    return math.log2((first + second) / first), math.log2((first + second) / second)
