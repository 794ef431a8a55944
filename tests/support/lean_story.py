"""A story for the storms that is hard on lean's copies."""

import numpy as np

from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.watch import CovarianceWatch
from support.truth import gap


class LeanStory:
    """A drifting Gaussian, perhaps near 1e9, with spikes, and a column that is at times flat."""

    def __init__(self, window, seed):
        self._random = random = np.random.default_rng(seed)
        tolerance = float(random.choice([0.25, 0.4, 0.6, 0.9]))
        self._level = random.choice([0, 1e9])
        floor = float(random.choice([1e-3, 1e-3, 1e-6, 0.3]))
        self.watch = CovarianceWatch(("a", "b"), window, tolerance, strategy=Lean(), floor=floor)
        self.change()

    def change(self):
        self._mixing = np.eye(2) + self._random.normal(size=(2, 2)) * 0.4
        self._mixing[:, 1] *= self._random.random() > 0.2

    def rows(self, count):
        rows = self._level + self._random.normal(size=(count, 2)) @ self._mixing
        if self._random.random() < 0.02:
            rows[0] += 10 ** self._random.uniform(1, 12) * self._random.normal(size=2)
        return rows

    def check(self, answer, rows):
        assert gap(answer, rows) <= self.watch.tolerance, "the promise is broken"
