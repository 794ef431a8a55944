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

    @classmethod
    def of(cls, means: Matrix) -> "Signals":
        """For all but the first `REACH` buckets."""
        means = np.ascontiguousarray(means)
        count, missing = len(means) - REACH, np.isnan(means)
        latest, previous = means[REACH:], means[REACH - 1 : -1]
        last = np.ascontiguousarray(_windows(means[-count - LASTING + 1 :], LASTING, axis=2))
        last = np.sort(last)
        if not missing.any():
            lately = _windows(means[:-2], LATELY).sum(axis=0) / LATELY
            return cls((latest + previous) / 2, lately, last[..., LASTING // 2])
        sums = _windows(np.where(missing, 0, means)[:-2], LATELY).sum(axis=0)
        known = _windows(~missing[:-2], LATELY).sum(axis=0)
        level, values = middles(np.moveaxis(last, 2, 0))[::2]
        return cls(
            (latest + np.where(np.isnan(previous), latest, previous)) / 2,
            sums / np.where(known, known, np.nan),
            np.where((values >= _FEWEST) & ~missing[REACH:], level, np.nan),
        )


def middles(ordered: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Along an axis that is sorted, with NaN last: the lower and upper median, and the count."""
    count = (~np.isnan(ordered)).sum(axis=0, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, at // 2, 0)[0] for at in (count - 1, count))
    return lower, upper, count[0]


def median(values: Matrix, axis: int = 0) -> Matrix:
    """The lower one, of those that are known."""
    return middles(np.sort(np.moveaxis(values, axis, 0), axis=0))[0]


def _windows(rows: np.ndarray, length: int, axis: int = 0) -> np.ndarray:
    """As sliding_window_view, which takes longer than all else for a single row."""
    shape, strides = [len(rows) - length + 1, rows.shape[1]], list(rows.strides)
    shape.insert(axis, length)
    strides.insert(axis, rows.strides[0])
    return np.ndarray(shape, rows.dtype, rows.data, strides=strides)
