"""What the root can prove from its copies. docs/reference/strategies.md has the proof."""

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, is_positive
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.slack import Whitening, extremes, widened

_WIDER, _NARROWED = 1.2, 0.7
"""Where a reference exceeds the fleet by the first factor, it is cut to the second."""
_ROUNDING, _TINY = 1e-9, 1e-300

Extents = tuple[Matrix, ...]
"""How far the fleet's average may lie above the model's, and how far below."""


def fleet_slack(
    estimate: Moments, share: float, common: Moments, floor: float, relayed: bool
) -> Moments:
    """A bound on the sum of every link's slack.

    `share` is the most that the links from a leaf to the root take together, and `common` is the
    sum of their common parts. A relay's copies are not the root's, and may exceed them by the
    very slack that is being bounded.
    """
    slack, excess = estimate * share + common, share * relayed
    variances = slack.scatter.diagonal() / (1 - excess * (1 + floor))
    return widened(slack, floor * variances) * (1 / (1 - excess))


class Yardstick:
    """Measures divergence from a model. Raises LinAlgError if the model is no covariance."""

    def __init__(self, model: Moments, floor: Vector) -> None:
        average, self._mean = model * (1 / model.count), model.mean
        self.whitening = Whitening(unit := widened(average, floor))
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


def narrowed(reference: Moments, fleet: Moments, yardstick: Yardstick) -> Moments:
    """The fleet's moments, but along no direction wider than the reference already is."""
    whiten, unwhiten = yardstick.whitening.matrix[1:, 1:], yardstick.whitening.inverse[1:, 1:]
    values, vectors = np.linalg.eigh(whiten @ reference.covariance @ whiten.T)
    root = unwhiten @ vectors * np.sqrt(np.where(values > _WIDER, _NARROWED, values.clip(min=0)))
    root[fleet.scatter.diagonal() == 0] = 0
    return Moments(fleet.count, fleet.mean, fleet.count * (root @ root.T))
