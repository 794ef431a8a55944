"""The three figures by which a column is followed. Each passes over gaps."""

from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.watches.host.constants import LASTING, LATELY

REACH = LATELY + 1
"""How many earlier buckets they read."""
_FEWEST = LASTING // 2
"""The values that make a level, or else one reading could pass for one."""


class Signals(NamedTuple):
    """By bucket and column. NaN where there is too little to tell."""

    recent: Matrix
    """The mean of the last two buckets."""
    lately: Matrix
    """The mean of those before."""
    level: Matrix
    """The median of the last few."""

    @classmethod
    def of(cls, means: Matrix, levels: Matrix) -> "Signals":
        """For all but the first `REACH` of the means."""
        latest, previous, before = means[REACH:], means[REACH - 1 : -1], means[:-2].copy()
        if not (missing := np.isnan(means)).any():
            return cls((latest + previous) / 2, _windows(before, LATELY).sum(0) / LATELY, levels)
        before[missing[:-2]] = 0
        known = _windows((~missing[:-2]).view(np.uint8), LATELY).sum(0, np.uint8)
        lately = _windows(before, LATELY).sum(0) / np.where(known, known, np.nan)
        return cls((latest + np.where(np.isnan(previous), latest, previous)) / 2, lately, levels)


def levels_of(means: Matrix) -> Matrix:
    """For all but the first `LASTING - 1` buckets."""
    last = _windows(means.copy(), LASTING, axis=2).copy()
    last.sort()
    levels: Matrix = last[..., LASTING // 2].copy()
    if (gaps := np.isnan(last[..., -1])).any():
        middle, _, known = middles(last[gaps].T)
        levels[gaps] = np.where(known >= _FEWEST, middle, np.nan)
        levels[np.isnan(means[LASTING - 1 :])] = np.nan
    return levels


def middles(ordered: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Along an axis that is sorted, with NaN last: the lower and upper median, and the count."""
    if not np.isnan(ordered[-1]).any():
        count = np.full(ordered.shape[1:], len(ordered))
        return ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2], count
    count = (~np.isnan(ordered)).sum(axis=0, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, at // 2, 0)[0] for at in (count - 1, count))
    return lower, upper, count[0]


def median(values: Matrix) -> Matrix:
    """The lower one, along the first axis, of those that are known."""
    return middles(np.sort(values, axis=0))[0]


def _windows(rows: np.ndarray, length: int, axis: int = 0) -> np.ndarray:
    """As sliding_window_view, which takes longer than all else for a single row."""
    shape, strides = [len(rows) - length + 1, rows.shape[1]], list(rows.strides)
    shape.insert(axis, length)
    strides.insert(axis, rows.strides[0])
    return np.ndarray(shape, rows.dtype, rows.data, strides=strides)
