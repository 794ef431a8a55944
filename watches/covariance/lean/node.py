"""A node's guard: it is silent while its parent's copy of its subtree is within the slack."""

from collections.abc import Callable

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.monitor.strategy import Epoch, NodeGuard
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.watches.covariance.lean.corrections.copies import update_for
from eigenwatch.watches.covariance.lean.headroom import Headroom
from eigenwatch.watches.covariance.lean.links import CopyCorrection, Links, ReferenceCorrection
from eigenwatch.watches.covariance.lean.slack import Whitening, extremes
from eigenwatch.watches.covariance.window import MomentsWindow

_LEAST_NAMED_SHARE = 0.05


class LeanNode(Links, NodeGuard):
    def __init__(self, name: str) -> None:
        self._name = name

    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        assert isinstance(epoch.window, MomentsWindow)
        self._window = epoch.window
        self._copy = self._watch.moments(epoch.subtree.total)
        self._own_accounted = self._window.value()
        self._slack: Whitening | None = None
        self._headroom: Headroom | None = None
        self._rows_below = sum(branch.copy.count for branch in self._branches.values())

    def receive(self, sender: str, message: WatchMessage) -> None:
        self._headroom = None
        if sender == PARENT and isinstance(message, ReferenceCorrection) and not self._empty:
            self._take_reference(
                self._updated(self._reference, message.update, self._reference_slack)
            )
            self._slack = None
            self._epoch.broadcast(message)
        else:
            super().receive(sender, message)
            self._rows_below = sum(branch.copy.count for branch in self._branches.values())

    def check(self, part: Callable[[], Vector], rows_moved: bool, now_s: float) -> None:
        if self.must_collect or self._empty:
            self.must_collect |= len(self._window) > 0
        elif not (self._headroom and self._headroom.lasts() and self._count_headroom() >= 0):
            own = self._window.value()
            truth = self._pooled(own)
            if not self._fits(truth):
                self._correct(own, truth)

    def silent_for(self, coming: Matrix) -> int:
        if self._headroom is None:
            return 0
        if room := self._watch.window - len(self._window):
            coming = coming[: min(room - 1, int(self._count_headroom()))]
        return self._headroom.outlasts(coming)

    def _count_headroom(self) -> float:
        assert self._slack is not None
        rows = len(self._window) + self._rows_below
        full = rows == self._epoch.subtree.nodes * self._watch.window
        allowed = (not full) * self._shares.count * self._slack.unit.count
        return allowed - abs(rows - self._copy.count)

    def _fits(self, truth: Moments) -> bool:
        self._headroom = None
        try:
            with np.errstate(over="raise", invalid="raise"):
                slack = self._metric()
                strain = slack.of(truth) - self._whitened_copy
                low, high = extremes(strain)
        except (np.linalg.LinAlgError, FloatingPointError):
            return np.array_equal(truth.pack(), self._copy.pack())
        if not (low >= -1 and high <= 1 and self._count_headroom() >= 0):
            return False
        self._headroom = Headroom(self._window, slack, strain, low, high)
        return True

    def _metric(self) -> Whitening:
        if self._slack is None:
            slack = Whitening(self._slack_of(self._copy))
            self._slack, self._whitened_copy = slack, slack.of(self._copy)
        return self._slack

    def _slack_of(self, copy: Moments) -> Moments:
        return self._allowance(bool(self._branches), self._version).around(copy)

    def _correct(self, own: Vector, truth: Moments) -> None:
        movers = self._named_movers(own) if self._branches else {}
        update, self._copy = update_for(self._copy, truth, self._slack_of)
        named = tuple(movers), bytes(movers.values())
        self._epoch.tell(PARENT, CopyCorrection(*self._epoch.stamp, self._version, update, *named))
        self.spoken = self._own_accounted = own
        self._slack = None

    def _named_movers(self, own: Vector) -> dict[str, int]:
        before, now = map(self._watch.moments, (self._own_accounted, own))
        movers = self._movers({self._name: self._change_size(before, now)})
        return {name: int(255 * x) for name, x in movers.items() if x >= _LEAST_NAMED_SHARE}
