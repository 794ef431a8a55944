"""Plain detectors, each at the best of its settings, chosen in hindsight on the labels."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd
from scoring import Labelled, f1
from sklearn.ensemble import IsolationForest

CALM_ROWS = 12, 30, 60, 240
"""It pages again only after so many rows below its threshold."""
THRESHOLDS = 60

Baseline = Callable[[Labelled], Iterator[np.ndarray]]
"""Gives a score for each row, in each of its variants."""


def z_score(host: Labelled, least: float = 1e-9) -> Iterator[np.ndarray]:
    """The largest of any column: against the training rows, or as many of the latest."""
    table = pd.DataFrame(host.rows)
    train, latest = table[: host.start], table.shift().rolling(host.start, min_periods=2)
    for past, rows in product((train, latest), (1, 3)):
        deviations = (table.rolling(rows, min_periods=1).mean() - past.mean()).abs()
        yield (deviations / (past.std() + least)).max(axis=1).fillna(0).to_numpy()


def isolation_forest(host: Labelled) -> Iterator[np.ndarray]:
    """Its own score, and that as a multiple of the training rows' 99th percentile."""
    for samples in (256, 4_096):
        forest = IsolationForest(max_samples=min(samples, host.start), random_state=0)
        scores = -forest.fit(host.rows[: host.start]).score_samples(host.rows)
        yield scores
        yield scores / np.quantile(scores[: host.start], 0.99)


def best_tally(baseline: Baseline, hosts: list[Labelled], within: float) -> np.ndarray:
    tallies = []
    for variant in zip(*map(baseline, hosts), strict=True):
        scored = [(host, scores) for host, scores in zip(hosts, variant, strict=True)]
        tested = np.concatenate([scores[host.start :] for host, scores in scored])
        thresholds = np.quantile(tested, 1 - np.geomspace(1e-4, 0.6, THRESHOLDS))
        for threshold, calm in product(thresholds, CALM_ROWS):
            tallies.append(sum(h.score(_pages(s >= threshold, calm), within) for h, s in scored))
    return max(tallies, key=f1)


def _pages(high: np.ndarray, calm_rows: int) -> np.ndarray:
    rows = np.flatnonzero(high)
    return rows[np.diff(rows, prepend=-calm_rows - 1) > calm_rows]
