"""How far a 2x2 table is from a level of information gain: a bound, by branch and bound.

Give the gain the sign of the association, and extend it to tables of any total by scaling. Its
slope in a cell is then ± that cell's pointwise mutual information, so it rises with both diagonal
cells and falls with the other two, everywhere. Its range over a box lies between two corners, and
a box that cannot reach the level is ruled out for certain.
"""

import itertools
import math
from functools import lru_cache

import numpy as np

from eigenwatch.models.arrays import Mask, Matrix, Vector

PRECISION = 0.01
"""The search ends once its bound is this close to a table on the other side."""
_MOST_BOXES = 1_500
_MOST_ROUNDS = 40
_ROUNDING = 1e-14
_RISES = np.array([[1.0], [-1.0], [-1.0], [1.0]])
_OCTANTS = np.array(list(itertools.product((-1.0, 1.0), repeat=3))).T
_FIRST_GRID = np.array(list(itertools.product((-0.75, -0.25, 0.25, 0.75), repeat=3))).T
_MOVES = np.array([m for m in itertools.product((-1.0, 0.0, 1.0), repeat=4) if not sum(m)]).T
_PROBES = np.hstack([_MOVES * 2.0**-power for power in range(1, 24)])


@lru_cache(maxsize=16_384)
def distance_to_level(table: tuple[float, ...], level: float, above: bool, norm: float) -> float:
    """Never more than the distance to the nearest table with `(gain > level) != above`."""
    # Tables and offsets are columns. Boxes span three cells; the largest takes up the rest.
    start, spread = np.array(table)[:, None], np.insert(np.eye(3), np.argmax(table), -1.0, axis=0)
    sign = math.copysign(1, table[0] * table[3] - table[1] * table[2])

    def may_cross(offsets: Matrix, halves: Matrix, doubt: float) -> Mask:
        middles, reach = start + offsets, halves * _RISES
        if above:
            crosses = sign * _signed_gain(middles - sign * reach) <= level + doubt
        else:
            most = _signed_gain(middles + reach)
            least = _signed_gain(middles - reach) if halves.any() else most
            crosses = np.maximum(most, -least) > level - doubt
        return np.asarray(crosses & ((middles + halves).min(axis=0) >= 0))

    def nearest_crossing(offsets: Matrix) -> float:
        crossing = offsets[:, may_cross(offsets, np.zeros((4, 1)), 0.0)]
        return float(np.linalg.norm(crossing, norm, axis=0).min(initial=math.inf))

    # No two tables differ by more than 1 in a cell, or by more than 2 in any norm.
    reached = min(nearest_crossing(_PROBES), 2.0)
    boxes, half, bound = _FIRST_GRID * min(reached, 1.0), min(reached, 1.0) / 4, 0.0
    for _ in range(_MOST_ROUNDS):
        offsets, halves = spread @ boxes, half * np.abs(spread).sum(axis=1, keepdims=True)
        nearest = np.linalg.norm(np.maximum(np.abs(offsets) - halves, 0), norm, axis=0)
        is_open = (nearest < reached) & may_cross(offsets, halves, _ROUNDING)
        if not is_open.any():
            return reached * (1 - _ROUNDING)
        bound = float(nearest[is_open].min())
        reached = min(reached, nearest_crossing(offsets[:, is_open]))
        boxes = boxes[:, is_open & (nearest < reached)]
        if bound >= (1 - PRECISION) * reached or boxes.shape[1] > _MOST_BOXES:
            break
        half /= 2
        boxes = (boxes[:, :, None] + half * _OCTANTS[:, None, :]).reshape(3, -1)
    return bound


def _signed_gain(tables: Matrix) -> Vector:
    neither, label, term, both = cells = np.maximum(tables, 1e-150)
    margins = np.array((neither + label, term + both, neither + term, label + both))
    whole = margins[0] + margins[1]
    gain = (cells * np.log2(cells) - margins * np.log2(margins)).sum(axis=0)
    signed: Vector = np.copysign(gain + whole * np.log2(whole), neither * both - label * term)
    return signed
