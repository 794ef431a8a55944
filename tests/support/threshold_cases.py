"""Every function, with rows that push it across its threshold, and its value worked out afresh."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from eigenwatch.watches.threshold.clustering_paper import Cluster
from eigenwatch.watches.threshold.escrow import ThresholdEscrow
from eigenwatch.watches.threshold.gain import GainWatch
from eigenwatch.watches.threshold.histogram import HistogramWatch
from eigenwatch.watches.threshold.plugins import FunctionWatch, load_functions
from eigenwatch.watches.threshold.ratio import RatioWatch

EXAMPLES = Path(__file__).parents[2] / "examples" / "threshold_functions.py"
REFERENCE = (0.6, 0.3, 0.1)

STRATEGIES = {
    "escrow": ThresholdEscrow(),
    "cluster-l1": Cluster("l1", alpha=0.05),
    "cluster-l2": Cluster("l2", alpha=0.2, weights=False),
    "cluster-linf": Cluster("linf", clustering=False),
}


def entropy(shares):
    return -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=0)


def gain_of(tables):
    """For tables in columns."""
    terms, labels = tables[[0, 2]] + tables[[1, 3]], tables[[0, 1]] + tables[[2, 3]]
    return entropy(terms) + entropy(labels) - entropy(tables)


def shares(codes, size):
    return np.bincount(codes.astype(int), minlength=size) / len(codes)


def divergence(rows):
    seen = shares(rows[:, 0], 3)
    return -entropy(seen) - seen @ np.log2(REFERENCE)


def documents(random, count, heat):
    labelled = random.random(count) < 0.4
    return np.column_stack((random.random(count) < 0.1 + 0.6 * heat * labelled, labelled)) * 1.0


def requests(random, count, heat):
    served = random.poisson(3, count)
    return np.column_stack((random.binomial(served, 0.2 * heat), served)) * 1.0


def bins(random, count, heat):
    return random.choice(3, (count, 1), p=REFERENCE + heat * np.array([-0.5, 0, 0.5])) * 1.0


def pairs(random, count, heat):
    return random.normal((2 * heat, 0), 1, (count, 2))


def with_squares(random, count, heat):
    return random.normal(1, 0.5 + heat, (count, 1)) ** [1, 2]


def users(name):
    return lambda *rest, **more: FunctionWatch(
        *load_functions([f"{EXAMPLES}:{name}"]), ("a", "b"), *rest, **more
    )


@dataclass(frozen=True)
class Case:
    make_watch: Callable
    threshold: float
    rows: Callable
    """Takes a generator, a count, and a heat from 0 (well below) to 1 (well above)."""
    truth: Callable

    def watch(self, window, strategy=STRATEGIES["escrow"], band=0.0):
        return self.make_watch(window, self.threshold, band=band, strategy=strategy)


CASES = {
    "gain": Case(
        partial(GainWatch, "text", "labels", "earn", "profit"),
        0.1,
        documents,
        lambda rows: gain_of(shares(rows @ [2, 1], 4)),
    ),
    "ratio": Case(
        partial(RatioWatch, "errors", "requests"),
        0.1,
        requests,
        lambda rows: rows[:, 0].sum() / rows[:, 1].sum(),
    ),
    "histogram": Case(partial(HistogramWatch, "x", REFERENCE, (1, 2), ()), 0.3, bins, divergence),
    "lipschitz": Case(users("Imbalance"), 1.0, pairs, lambda rows: abs((rows @ [1, -1]).mean())),
    "zone": Case(users("Variance"), 1.0, with_squares, lambda rows: rows[:, 0].var()),
}
