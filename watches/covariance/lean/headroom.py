"""How many more rows may come and go before a window must be tested against its slack again."""

from eigenwatch.models.arrays import Matrix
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

    def __init__(
        self, window: MomentsWindow, slack: Whitening, strain: Matrix, low: float, high: float
    ) -> None:
        """`strain` is the whitened drift now, whose extreme eigenvalues must stay within ±1."""
        self._window, self._slack, self._strain = window, slack, strain
        self._most_rows = max(_FEWEST_ROWS, _ROWS_PER_COLUMN * len(slack.matrix))
        self._to_rise = 1 - high
        self._seen = self._tested_at = window.entered
        # The rows that will leave are known already.
        self._may_leave, to_fall = window.entered - len(window), 1 + low
        for rows in window.pieces(self._most_rows, 0):
            falls = slack.squared_lengths(rows).cumsum()
            self._may_leave += int(falls.searchsorted(to_fall))
            to_fall -= falls[-1]

    def outlasts(self, coming: Matrix) -> int:
        """How many of these rows the window can take, and surely still fit after each."""
        may_leave = self._may_leave - (self._seen - len(self._window))
        rises = self._slack.squared_lengths(coming[:may_leave]).cumsum()
        sure = int(rises.searchsorted(self._to_rise))
        if self._seen == self._tested_at and _WORTH_A_TEST <= sure < len(coming):
            tries = (min(factor * sure, len(coming)) for factor in _FURTHER)
            return next((count for count in tries if self._fits_with(coming[:count])), sure)
        return sure

    def _fits_with(self, coming: Matrix) -> bool:
        """At its highest all have entered and none has left, and at its lowest the reverse."""
        if extremes(self._strain + self._slack.of_rows(coming))[1] >= 1:
            return False
        leaving = map(self._slack.of_rows, self._window.pieces(len(coming), 0))
        return len(coming) <= len(self._window) and extremes(self._strain - sum(leaving))[0] > -1

    def lasts(self) -> bool:
        """Take in the rows since the last call. After False, it is spent."""
        held, entered = len(self._window), self._window.entered
        new, self._seen = entered - self._seen, entered
        if entered - held > self._may_leave or new > self._most_rows:
            return False
        for rows in self._window.newest(new) if new else ():
            self._to_rise -= self._slack.summed_lengths(rows)
        return self._to_rise > 0
