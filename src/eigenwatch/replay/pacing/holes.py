"""The stretches of a replayed file in which a live node would have said that it had no rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.node.intake.flow import USUAL, Pauses
from eigenwatch.protocol import limits

_UNUSUAL = 1.5
"""Times the median pause. The shorter ones are too many to look at, and the median stands in."""


class Hole(NamedTuple):
    row: int
    """The first after it, in its table."""
    noticed_s: float
    waited_s: float


class Holes:
    def __init__(self) -> None:
        self._pauses, self._last_s, self._median_s = Pauses(), math.nan, math.inf

    def find(self, times_s: Vector) -> Iterator[Hole]:
        """In the next table of the file."""
        # A row with a wrong date makes no hole, since the rows around it fill that.
        before_s = np.fmax.accumulate(np.append(self._last_s, times_s[:-1]))
        pauses_s = np.fmin.accumulate(times_s[::-1])[::-1] - before_s
        self._last_s = float(times_s[-1])
        if len(forward_s := pauses_s[pauses_s > 0]) > 2 * USUAL:
            self._median_s = float(np.median(forward_s))
        for row in np.flatnonzero(pauses_s > _UNUSUAL * self._median_s).tolist():
            pauses, began_s = self._pauses, before_s.item(row)
            pauses.total_s = began_s
            pauses.add(self._median_s, 1)
            while len(pauses.longest) < USUAL:
                pauses.add(self._median_s, 1)
            if pauses_s[row] > (patience_s := pauses.patience_s(limits.NODE_TIMEOUT_S, 0)):
                yield Hole(row, began_s + patience_s, patience_s)
            pauses.add(pauses_s.item(row), 1)
