"""How many more rows may come and go before a window must be tested against its slack again."""

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.covariance.lean.slack import Whitening, extremes
from eigenwatch.watches.covariance.window import MomentsWindow

_FEWEST_ROWS = 128
_ROWS_PER_COLUMN = 2
"""Following more rows than this costs more than a test."""
_WORTH_A_TEST = 4
_FURTHER = 8, 3
"""Rows seldom all point one way, so a window mostly lasts several times as long as is sure."""


class Headroom:
    """A row that enters raises no eigenvalue by more than its squared whitened length, and
    lowers none. One that leaves does the reverse (Weyl's inequalities).
    """

    def __init__(self, window: MomentsWindow, slack: Whitening, drift: Matrix) -> None:
        """Once whitened, the drift's extreme eigenvalues must stay within ±1."""
        self._window, self._slack, self._strain = window, slack, slack.of(drift)
        self._most_rows = max(_FEWEST_ROWS, _ROWS_PER_COLUMN * len(drift))
        low, high = extremes(self._strain)
        self._to_rise = 1 - high
        self._seen = self._tested_at = window.entered
        # The rows that will leave are known already.
        falls = self._lengths(self._oldest(self._most_rows))
        self._may_leave = window.entered - len(window) + int(falls.searchsorted(1 + low))

    def outlasts(self, coming: Matrix) -> int:
        """How many of these rows the window can take, and surely still fit after each."""
        may_leave = self._may_leave - (self._seen - len(self._window))
        sure = int(self._lengths(coming[:may_leave]).searchsorted(self._to_rise))
        if self._seen == self._tested_at and _WORTH_A_TEST <= sure < len(coming):
            tries = (min(factor * sure, len(coming), len(self._window)) for factor in _FURTHER)
            return next((n for n in tries if n > sure and self._fits_with(coming[:n])), sure)
        return sure

    def lasts(self) -> bool:
        """Take in the rows since the last call. After False, it is spent."""
        held, entered = len(self._window), self._window.entered
        new, self._seen = entered - self._seen, entered
        if entered - held > self._may_leave or new > self._most_rows:
            return False
        for rows in map(self._slack.of_rows, self._window.newest(new) if new else ()):
            self._to_rise -= float(np.vdot(rows, rows))
        return self._to_rise > 0

    def _fits_with(self, coming: Matrix) -> bool:
        """At its highest all have entered and none has left, and at its lowest the reverse."""
        entering, leaving = map(self._slack.of_rows, (coming, self._oldest(len(coming))))
        return (
            extremes(self._strain + entering.T @ entering)[1] < 1
            and extremes(self._strain - leaving.T @ leaving)[0] > -1
        )

    def _oldest(self, count: int) -> Matrix:
        none = np.empty((0, len(self._strain) - 1))
        return np.concatenate([none, *self._window.pieces(count, 0)])

    def _lengths(self, rows: Matrix) -> Vector:
        """Squared, and summed row by row."""
        whitened = self._slack.of_rows(rows)
        lengths: Vector = np.vecdot(whitened, whitened).cumsum()
        return lengths
