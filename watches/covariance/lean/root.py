"""The root's guard: it publishes the sum of its copies when the model can no longer stand."""

import math
from collections.abc import Sequence

import numpy as np

from eigenwatch.models.arrays import Matrix, is_positive
from eigenwatch.models.moments import Moments
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.monitor.convergecast import Pool
from eigenwatch.protocol.monitor.strategy import Epoch, RootGuard
from eigenwatch.protocol.monitor.watch import Collected
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.watches.covariance.lean.links import (
    CopyCorrection,
    Links,
    ReferenceCorrection,
    Shares,
    as_covariance_watch,
)
from eigenwatch.watches.covariance.lean.slack import Whitening, extremes, floored, widened
from eigenwatch.watches.covariance.whitened import Floor, WhitenedZone

# As fractions of the tolerance:
LENT = 0.75
"""The slack of all the links, while the reference is fresh."""
_WIDEST = 0.86
"""The most that the bound can then come to. So a fresh reference always lets a model be built."""
_LARGEST_ERROR = 0.94
"""Of a new model. Beyond it, the reference is renewed first."""
PROVEN = 0.999
"""The rest is left for the rounding of the windows' own sums."""

_OWN = 0.75
"""The part of the slack that follows each link's copy, and not the reference."""
_RELAYS = 0.3
"""The part of that which goes to the relays on a path."""
_COUNT = 0.15
_GROWTH = 3
_CORRECTIONS_PER_NODE = 30
"""A reference that the fleet has outgrown is renewed once there have been this many corrections."""
_MOST_RENEWALS = 3
_ANSWER_S = 0.05
"""How long, for each level of a live tree, corrections may take to answer a new reference."""
_WIDER, _NARROWED = 1.2, 0.7
"""Where a reference exceeds the fleet by the first factor, it is cut to the second."""
_ROUNDING, _TINY = 1e-9, 1e-300

Extents = tuple[Matrix, ...]
"""How far the fleet's average may lie above the model's, and how far below."""


class Metric:
    """Measures divergence from a model. Raises LinAlgError if the model is no covariance."""

    def __init__(self, model: Moments, floor: Floor) -> None:
        average, self._mean = model * (1 / model.count), model.mean
        self.whitening = Whitening(unit := widened(average, floor.of(model)))
        self._unit, self._model = unit.about(model.mean), average.about(model.mean)

    def extents(self, estimate: Moments, slack: Moments, fewest: float, most: float) -> Extents:
        """Of any `fewest` to `most` rows that lie within `slack` of `estimate`."""
        known, unknown = estimate.about(self._mean), slack.about(self._mean)
        return (known + unknown) / fewest - self._model, self._model - (known - unknown) / most

    def proves(self, extents: Extents, divergence: float) -> bool:
        return all(is_positive(divergence * self._unit - extent) for extent in extents)

    def bound(self, extents: Extents) -> float:
        """The greatest divergence. About a new model, the rise is seldom less than the fall."""
        rise = extremes(self.whitening.of(extents[0]))[1] + _ROUNDING
        if self.proves(extents[1:], rise):
            return rise
        return max(rise, extremes(self.whitening.of(extents[1]))[1])


def as_covariance(estimate: Moments) -> Moments:
    """An estimate, less any negative variance that rounding left in it. Flat columns stay flat."""
    variances = estimate.scatter.diagonal()
    if is_positive(widened(estimate, (variances == 0) * _TINY).scatter):
        return estimate
    spread = np.sqrt(np.where(variances > 0, variances, np.inf))
    values, vectors = np.linalg.eigh(estimate.scatter / spread / spread[:, None])
    root = np.sqrt(variances.clip(min=0))[:, None] * vectors * np.sqrt(values.clip(min=0))
    return widened(Moments(estimate.count, estimate.mean, root @ root.T), -variances.clip(max=0))


def narrowed(reference: Moments, fleet: Moments, metric: Metric) -> Moments:
    """The fleet's moments, but along no direction wider than the reference already is."""
    whiten, unwhiten = metric.whitening.matrix[1:, 1:], metric.whitening.inverse[1:, 1:]
    values, vectors = np.linalg.eigh(whiten @ reference.covariance @ whiten.T)
    root = unwhiten @ vectors * np.sqrt(np.where(values > _WIDER, _NARROWED, values.clip(min=0)))
    root[fleet.scatter.diagonal() == 0] = 0
    return Moments(fleet.count, fleet.mean, fleet.count * (root @ root.T))


class LeanRoot(Links, RootGuard):
    def __init__(self, gather_s: float) -> None:
        self._gather_s = gather_s

    def grant(self, zone: Zone, fleet: Pool, children: Sequence[Pool]) -> Shares:
        self._tolerance = zone.tolerance if isinstance(zone, WhitenedZone) else 0.5
        lent, relays = LENT * self._tolerance, fleet.levels - 1
        # An uncertain count, and relays, each make the bound wider than the slack.
        if self.watch.span_s:
            lent /= 1 + _COUNT * (1 + lent)
        if relays > 0:
            # Along a direction that only the floor resolves, they widen it twice over.
            widest = lent * _WIDEST / LENT
            twice = 2 + as_covariance_watch(self.watch).floor
            lent = min(lent / (1 + _OWN * lent), widest / (1 + twice * _OWN * widest))
        own = _OWN * lent
        for_relays = _RELAYS * own * (relays > 0)
        common = (lent - own) / max(fleet.nodes, 1)
        return Shares(own, for_relays / max(relays, 1), common, _COUNT)

    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        self._model = None if self._empty else Metric(self._reference.moments, self._floor)
        self._corrections = self._renewals = 0
        self._news, self.deadline_s = not self._empty, math.inf

    def receive(self, sender: str, message: WatchMessage) -> None:
        self._news = True
        self._corrections += isinstance(message, CopyCorrection)
        super().receive(sender, message)

    def check(self, now_s: float) -> bool:
        if not self._news:
            return False
        if self.deadline_s == math.inf:
            self.deadline_s = now_s + self._gather_s * self._epoch.subtree.levels
        if now_s < self.deadline_s:
            return False
        self._news, self.deadline_s = False, math.inf
        estimate = self._pooled()
        if self._model is None or not estimate.count:
            return True
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                return not self._keep_promise(self._model, estimate, now_s)
        except (np.linalg.LinAlgError, FloatingPointError):
            return True

    def _keep_promise(self, model: Metric, estimate: Moments, now_s: float) -> bool:
        """False if only a collection can."""
        unknown = self._unknown(estimate)
        if unknown[1] <= 0:  # the count is too uncertain for anything to be proved
            return self._renew(as_covariance(estimate), now_s)
        if model.proves(model.extents(estimate, *unknown), PROVEN * self._tolerance):
            self._renewals = 0
            return True
        candidate = as_covariance(estimate)
        metric = Metric(candidate, self._floor)
        error = metric.bound(metric.extents(estimate, *unknown))
        if error > _LARGEST_ERROR * self._tolerance:
            # Following a burst upwards would only call for another renewal when it ends.
            narrow = narrowed(self._reference.moments, candidate, metric)
            return self._renew(candidate if self._renewals else narrow, now_s)
        if self._outgrown(metric):
            return self._renew(candidate, now_s)
        self.estimate = Collected(candidate.pack(), movers=self._movers({}), error=error)
        self._model, self._renewals = metric, 0
        return True

    def _unknown(self, estimate: Moments) -> tuple[Moments, float, float]:
        """A bound on the sum of every link's slack, and the fewest and most rows in the fleet."""
        shares, nodes, floor = self._shares, self._epoch.subtree.nodes, self._watch.floor
        slack = estimate * shares.path + self._commons[self._version] * nodes
        # A relay's copies are not the root's, and may exceed them by the very slack in question.
        excess = shares.path * (self._epoch.subtree.levels > 1)
        slack = floored(slack, floor / (1 - excess * (1 + floor))) * (1 / (1 - excess))
        rows, doubt = estimate.count, shares.count * slack.count
        # A window of rows never shrinks.
        fewest = rows - doubt if self.watch.span_s else rows
        return slack, fewest, min(rows + doubt, nodes * self._watch.window)

    def _outgrown(self, candidate: Metric) -> bool:
        """Whether a reference more like the fleet would spare the nodes enough corrections."""
        if self._corrections < _CORRECTIONS_PER_NODE * len(self._branches):
            return False
        self._corrections = 0
        reference, whitening = self._reference_slack(self._reference.moments), candidate.whitening
        narrowest = extremes(whitening.of(reference.about(whitening.unit.mean)))[0]
        return _GROWTH * narrowest < reference.count

    def _renew(self, reference: Moments, now_s: float) -> bool:
        self._renewals += 1
        if self._renewals > _MOST_RENEWALS:
            return False
        if self._renewals < _MOST_RENEWALS:
            correction = self._reference.correct(reference, self._reference_slack)
        else:  # in case rounding is to blame
            correction = self._reference.set(reference)
        self._epoch.broadcast(ReferenceCorrection(*self._epoch.stamp, correction))
        self._note_reference()
        self._news, self._corrections = True, 0
        self.deadline_s = now_s + (self._gather_s or _ANSWER_S) * self._epoch.subtree.levels
        return True

    def _metric(self) -> Whitening:
        assert self._model is not None
        return self._model.whitening
