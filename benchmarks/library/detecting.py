"""`Detector`'s F1 beside river's HalfSpaceTrees, which you must install, and an isolation forest.

It needs EIGENWATCH_DATA.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from eigenwatch import Detector

sys.path.append(str(Path(__file__).parents[1] / "detect"))
from baselines import CALM_ROWS, WARM_UP, isolation_forest
from scoring import Labelled, f1, load

TREES = (10, 8, 250), (25, 6, 1_000), (5, 6, 250)
"""Their number and height, and the window. The first is river's default."""


def half_space_trees(setting: tuple[int, int, int]) -> Callable[[dict], float]:
    """It needs columns between 0 and 1, as SMD's are."""
    from river.anomaly import HalfSpaceTrees

    model = HalfSpaceTrees(*setting, seed=0)

    def update(row: dict) -> float:
        score = model.score_one(row)
        model.learn_one(row)
        return score

    return update


def trees(host: Labelled) -> Iterator[np.ndarray]:
    """It is told each column's whole range in advance."""
    table = pd.DataFrame(host.rows)
    records = ((table - table.min()) / (table.max() - table.min())).fillna(0).to_dict("records")
    for setting in TREES:
        yield np.array(list(map(half_space_trees(setting), records)))


def ours(host: Labelled) -> Iterator[np.ndarray]:
    table = pd.DataFrame(host.rows, pd.to_datetime(host.times_s, unit="s"))
    yield np.nan_to_num(Detector().update(table))


def _f1(hosts: list[Labelled], scores: tuple[np.ndarray, ...], least: float, calm: int) -> float:
    highs = (WARM_UP + np.flatnonzero(own[WARM_UP:] >= least) for own in scores)
    pages = (high[np.diff(high, prepend=-calm - 1) > calm] for high in highs)
    return f1(sum(map(Labelled.score, hosts, pages)))


def accuracy() -> None:
    """Each tool's setting, threshold and pause between pages are the best for each set's labels."""
    for name, tool in product(("skab", "nab"), (ours, isolation_forest, trees)):
        hosts, found = load(name), []
        for scores in zip(*map(tool, hosts), strict=True):
            thresholds = np.quantile(np.concatenate(scores), 1 - np.geomspace(1e-4, 0.6, 40))
            found += (_f1(hosts, scores, *each) for each in product(thresholds, CALM_ROWS))
            if tool is ours:
                print(f"{name}, ours at 1, with a pause of 60: {_f1(hosts, scores, 1, 60):.2f}")
        print(f"{name}, {tool.__name__} at its best: {max(found):.2f}", flush=True)


if __name__ == "__main__":
    accuracy()
