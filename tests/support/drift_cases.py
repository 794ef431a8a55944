"""Generated features whose bins are known, and their distances worked out afresh."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import jensenshannon

from eigenwatch.watches.drift.bins.reference import Reference
from eigenwatch.watches.drift.watch import DriftWatch

CALM = np.array([[0.6, 0.3, 0.1, 0], [0.25, 0.25, 0.25, 0.25], [0.97, 0.03, 0, 0]])
HOT = np.array([[0.1, 0.1, 0.5, 0.3], [0, 0, 0.1, 0.9], [0.3, 0.7, 0, 0]])
NAMES = "a", "b", "c"


def objects(cells):
    return np.fromiter(cells, object)


def requests(count, seed, rare=0.05):
    random = np.random.default_rng(seed)
    topics = np.where(random.random(count) < rare, 3, random.integers(3, size=count))
    return pd.DataFrame(
        {
            "id": np.arange(count) + 10_000 * topics,
            "embedding": (random.normal(size=(count, 8)) + 6 * np.eye(8)[topics]).round(2).tolist(),
            "predicted": np.array(["earn", "acq", "trade", "commodity"])[topics],
            "latency": random.lognormal(size=count).round(3),
            "cached": random.random(count) < 0.3,
            "region": random.choice(["north", "south"], count),
        }
    )


def fitted(table, window=500, types=None, by=None, **settings):
    """A drift watch whose reference is this table."""
    reference = Reference({name: "" for name in table if name != by} | (types or {}), by)
    reference.add(table)
    features, split = reference.fit()
    return DriftWatch(features, window, source="reference", split=split, **settings)


def rows(random, count, heats=0.0):
    """Each feature takes the values 0 to 3. Heat runs from 0, as the reference, to 1."""
    shares = CALM + np.broadcast_to(heats, 3)[:, None] * (HOT - CALM)
    return np.column_stack([random.choice(4, count, p=p) for p in shares]).astype(float)


REFERENCE = rows(np.random.default_rng(99), 2_000)


def watch(window, **settings):
    table = dict(zip(NAMES, REFERENCE.T, strict=True))
    return fitted(table, window, dict.fromkeys(NAMES, "category"), **settings)


def distances(pooled):
    counts = [[np.bincount(c.astype(int), minlength=4) for c in t.T] for t in (pooled, REFERENCE)]
    return jensenshannon(*counts, base=2, axis=1) ** 2


class DriftStory:
    """For the fault runs: features that wander about their levels, and the promise about them."""

    def __init__(self, window, seed):
        self.watch, self._random = watch(window), np.random.default_rng(seed)
        self.change()

    def change(self):
        self._heats = self._random.random(3) * (self._random.random(3) < 0.6)

    def rows(self, count):
        return rows(self._random, count, self._heats)

    def check(self, answer, pooled):
        for told, distance in zip(answer["features"], distances(pooled), strict=True):
            if answer["rows"] == len(pooled):
                level, clearing = told["level"], told["clearing"]
            else:  # the windows have filled since, and by less than double
                level, clearing = told["level"], told["clearing"] / 2
            assert distance > clearing if told["drifted"] else distance <= level, "a wrong verdict"
