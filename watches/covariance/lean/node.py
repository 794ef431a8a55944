"""A node's guard: it is silent while its parent's copy of its subtree is within the slack."""

import contextlib
from collections.abc import Callable

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.monitor.strategy import Epoch, NodeGuard
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.watches.covariance.lean.corrections.copies import Copy
from eigenwatch.watches.covariance.lean.links import CopyCorrection, Links, ReferenceCorrection
from eigenwatch.watches.covariance.lean.slack import SlackBand, SlackOf, Whitening, extremes
from eigenwatch.watches.covariance.window import MomentsWindow

_FEWEST_ROWS = 128
_ROWS_PER_COLUMN = 2
"""Following more rows than this costs more than a test."""
_WORTH_A_TEST = 4
_FURTHER = 8, 3
"""Rows seldom all point one way, so a window mostly lasts several times as long as is sure."""

_LEAST_NAMED_SHARE = 0.05


class Headroom:
    """How many more rows may come and go before a window must be tested against its slack again.

    A row that enters raises no eigenvalue by more than its squared whitened length, and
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


class LeanNode(Links, NodeGuard):
    def __init__(self, name: str) -> None:
        self._name = name

    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        assert isinstance(epoch.window, MomentsWindow)
        self._window, self._entered = epoch.window, epoch.window.entered
        self._copy = Copy(self._watch.moments(epoch.subtree.total))
        self._own_accounted = self._window.value()
        self._slack: Whitening | None = None
        self._headroom: Headroom | None = None
        self._rows_below = sum(b.copy.moments.count for b in self._branches.values())

    def receive(self, sender: str, message: WatchMessage) -> None:
        self._headroom = None
        if sender == PARENT and isinstance(message, ReferenceCorrection) and not self._empty:
            self._take(self._reference, message.correction, self._reference_slack)
            self._note_reference()
            self._copy.band = self._slack = None
            self._epoch.broadcast(message)
        else:
            super().receive(sender, message)
            self._rows_below = sum(b.copy.moments.count for b in self._branches.values())

    def check(self, part: Callable[[], Vector], rows_moved: bool, now_s: float) -> None:
        came, self._entered = self._window.entered - self._entered, self._window.entered
        if self.must_collect or self._empty:
            self.must_collect |= len(self._window) > 0
        elif not (self._headroom and self._headroom.lasts() and self._count_headroom() >= 0):
            own = self._window.value()
            truth = self._pooled(own) if self._branches else self._watch.moments(own)
            if not self._fits(truth, came):
                self._correct(own, truth)

    def silent_for(self, coming: Matrix) -> int:
        if self._headroom is None:
            return 0
        if room := self._watch.window - len(self._window):
            coming = coming[: min(room - 1, int(self._count_headroom()))]
        return self._headroom.outlasts(coming)

    def _count_headroom(self) -> float:
        rows = len(self._window) + self._rows_below
        full = rows == self._epoch.subtree.nodes * self._watch.window
        allowed = (not full) * self._shares.count * self._drawn().slack.count
        return allowed - abs(rows - self._copy.moments.count)

    def _fits(self, truth: Moments, came: int) -> bool:
        self._headroom = None
        with contextlib.suppress(ValueError, ArithmeticError), np.errstate(over="raise"):
            band = self._drawn()
            if self._count_headroom() >= 0 and band.holds(drift := band.drift(truth)):
                # Only for rows, and not if as many again would use it up at once.
                if 0 < came * len(drift) < band.slack.count:
                    self._headroom = Headroom(self._window, self._metric(), drift)
                return True
        copy = self._copy.moments  # an exact one needs no slack, and may have none
        return truth.mean[0] == copy.mean[0] and np.array_equal(truth.pack(), copy.pack())

    def _drawn(self) -> SlackBand:
        copy = self._copy
        copy.band = copy.band or SlackBand(copy.moments, self._slack_of(copy.moments))
        return copy.band

    def _metric(self) -> Whitening:
        self._slack = self._slack or Whitening(self._drawn().slack)
        return self._slack

    @property
    def _slack_of(self) -> SlackOf:
        return self._allowance(bool(self._branches), self._epoch.depth, self._version)

    def _correct(self, own: Vector, truth: Moments) -> None:
        movers = self._named_movers(own) if self._branches else {}
        correction, named = self._copy.correct(truth, self._slack_of), tuple(movers)
        stamp = *self._epoch.stamp, self._version
        self._epoch.tell(PARENT, CopyCorrection(*stamp, correction, named, bytes(movers.values())))
        self.spoken = self._own_accounted = own
        self._slack = None

    def _named_movers(self, own: Vector) -> dict[str, int]:
        before, now = map(self._watch.moments, (self._own_accounted, own))
        movers = self._movers({self._name: self._change_size(before, now)})
        return {name: int(255 * x) for name, x in movers.items() if x >= _LEAST_NAMED_SHARE}
