"""Plain detectors, and their F1 on each set at every one of their settings."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd
from scoring import SETS, Labelled, f1, load
from sklearn.ensemble import IsolationForest

CALM_ROWS = 12, 60, 240
"""It pages again only after so many rows below its threshold."""
WARM_UP = 200

Baseline = Callable[[Labelled], Iterator[np.ndarray]]
"""Gives a score for each row, in each of its variants."""


def z_score(host: Labelled) -> Iterator[np.ndarray]:
    """The largest of any column: against the training rows, or as many of the latest."""
    table = pd.DataFrame(host.rows)
    train, latest = table[: host.start], table.shift().rolling(host.start, min_periods=2)
    for past, rows in product((train, latest), (1, 3)):
        deviations = (table.rolling(rows, min_periods=1).mean() - past.mean()).abs()
        yield (deviations / (past.std() + 1e-9)).max(axis=1).fillna(0).to_numpy()


def beyond_the_range(host: Labelled) -> Iterator[np.ndarray]:
    """How far any column is beyond all of its earlier values, as a share of their range."""
    table = pd.DataFrame(host.rows)
    for rows in (1, 3):
        recent = table.rolling(rows, min_periods=1).mean()
        low, high = recent.cummin().shift(rows), recent.cummax().shift(rows)
        beyond = np.maximum(recent - high, low - recent) / (high - low + 1e-9)
        yield beyond.max(axis=1).fillna(0).to_numpy()


def isolation_forest(host: Labelled) -> Iterator[np.ndarray]:
    """Its score, as a multiple of the training rows' 99th percentile."""
    forest = IsolationForest(max_samples=min(256, host.start), random_state=0)
    scores = -forest.fit(host.rows[: host.start]).score_samples(host.rows)
    yield scores / np.quantile(scores[: host.start], 0.99)


BASELINES: dict[str, tuple[Baseline, np.ndarray]] = {
    "Largest z-score of any column": (z_score, np.geomspace(2, 200, 30)),
    "Beyond the range of all earlier values": (beyond_the_range, np.geomspace(0.01, 5, 30)),
    "scikit-learn's IsolationForest": (isolation_forest, np.linspace(0.9, 1.5, 30)),
}


def by_setting(baseline: Baseline, thresholds: np.ndarray) -> np.ndarray:
    """A row for each variant, threshold and calm, with a column for each set."""
    tallies = [sum(_tallies(host, baseline, thresholds) for host in load(name)) for name in SETS]
    return np.array([list(map(f1, by_set)) for by_set in tallies]).T


def _tallies(host: Labelled, baseline: Baseline, thresholds: np.ndarray) -> np.ndarray:
    tallies = []
    for scores, threshold, calm in product(baseline(host), thresholds, CALM_ROWS):
        high = WARM_UP + np.flatnonzero(scores[WARM_UP:] >= threshold)
        tallies.append(host.score(high[np.diff(high, prepend=-calm - 1) > calm]))
    return np.array(tallies)
