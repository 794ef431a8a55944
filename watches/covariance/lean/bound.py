"""What the root can prove from its copies. docs/reference/strategies.md has the proof."""

import math

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.slack import Whitening, extremes, scaled, widened

_WIDER, _NARROWED = 1.2, 0.7
"""Where a reference exceeds the fleet by the first factor, it is cut to the second."""


def fleet_slack(
    estimate: Moments, share: float, common: Moments, floor: float, relayed: bool
) -> Moments:
    """A bound on the sum of every link's slack.

    `share` is the most that the links from a leaf to the root take together, and `common` is the
    sum of their common parts. A relay's copies are not the root's, and may exceed them by the
    very slack that is being bounded.
    """
    slack, excess = scaled(estimate, share) + common, share * relayed
    variances = slack.scatter.diagonal() / (1 - excess * (1 + floor))
    return scaled(widened(slack, floor * variances), 1 / (1 - excess))


class Yardstick:
    """Measures divergence from a model. Raises LinAlgError if the model is no covariance."""

    def __init__(self, model: Moments, floor: Vector) -> None:
        average = scaled(model, 1 / model.count)
        self.whitening = Whitening(widened(average, floor))
        self._centre = self.whitening.of(average)

    def bound(self, estimate: Moments, slack: Moments, fewest: float, most: float) -> float:
        """The greatest divergence of any `fewest` to `most` rows within `slack` of `estimate`."""
        if fewest <= 0:
            return math.inf
        known, unknown = self.whitening.of(estimate), self.whitening.of(slack)
        rise = extremes((known + unknown) / fewest - self._centre)[1]
        fall = extremes((known - unknown) / most - self._centre)[0]
        return max(rise, -fall)


def as_covariance(estimate: Moments) -> Moments:
    """An estimate, less any negative variance that rounding left in it. Flat columns stay flat."""
    variances = estimate.scatter.diagonal()
    varying = np.flatnonzero(variances > 0)
    spread, block = np.sqrt(variances[varying]), (varying[:, None], varying)
    correlation = estimate.scatter[block] / spread / spread[:, None]
    scatter = np.diag(np.abs(variances))
    try:
        np.linalg.cholesky(correlation)
        scatter[block] = estimate.scatter[block]
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlation)
        root = spread[:, None] * vectors * np.sqrt(values.clip(min=0))
        scatter[block] = root @ root.T
    return Moments(estimate.count, estimate.mean, scatter)


def narrowed(reference: Moments, fleet: Moments, yardstick: Yardstick) -> Moments:
    """The fleet's moments, but along no direction wider than the reference already is."""
    whiten, unwhiten = yardstick.whitening.matrix, yardstick.whitening.inverse
    values, vectors = np.linalg.eigh(whiten @ reference.covariance @ whiten.T)
    root = unwhiten @ vectors * np.sqrt(np.where(values > _WIDER, _NARROWED, values.clip(min=0)))
    root[fleet.scatter.diagonal() == 0] = 0
    return Moments(fleet.count, fleet.mean, fleet.count * (root @ root.T))
