"""`Detector` beside river's HalfSpaceTrees, which you must install, and an isolation forest.

It needs EIGENWATCH_DATA. Times are processor times.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest

from eigenwatch import Detector

sys.path.append(str(Path(__file__).parents[1] / "detect"))
from baselines import CALM_ROWS, WARM_UP, isolation_forest
from scoring import START_S, Labelled, f1, load

TREES = (10, 8, 250), (25, 6, 1_000), (5, 6, 250)
"""Their number and height, and the window. The first is river's default."""
TIMED_ROWS = 4_000


def dated(rows: np.ndarray, period_s: int) -> pd.DataFrame:
    index = pd.to_datetime(START_S + period_s * np.arange(len(rows)), unit="s")
    return pd.DataFrame(rows, index).add_prefix("m")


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


def _timed(title: str, update: Callable, rows: list, count: int) -> None:
    began = time.process_time()
    for one in rows:
        update(one)
    print(f"{title}: {1e6 * (time.process_time() - began) / count:,.1f} µs a row", flush=True)


def speed() -> None:
    """On one SMD host's 38 columns. Every tool has first learnt the earlier rows."""
    rows = load("smd")[0].rows[:28_000]
    past, later = rows[:-TIMED_ROWS], rows[-TIMED_ROWS:]
    for period_s in (60, 1):
        table = dated(rows, period_s)
        records = table[-TIMED_ROWS:].reset_index(names="at").to_dict("records")
        batches = [table[-TIMED_ROWS:][at : at + 100] for at in range(0, TIMED_ROWS, 100)]
        ways = {"one batch": [table[-TIMED_ROWS:]], "batches of 100": batches}
        for way, given in ways.items():
            update = Detector().fit(table[:-TIMED_ROWS]).update
            _timed(f"Detector, rows {period_s} s apart, {way}", update, given, TIMED_ROWS)
        update = Detector(time="at").fit(table[:-TIMED_ROWS].reset_index(names="at")).update
        _timed(f"Detector, rows {period_s} s apart, row by row", update, records, TIMED_ROWS)
    for setting in TREES:
        update, records = half_space_trees(setting), pd.DataFrame(rows).to_dict("records")
        for record in records[-2 * TIMED_ROWS : -TIMED_ROWS]:
            update(record)
        _timed(f"HalfSpaceTrees{setting}", update, records[-TIMED_ROWS:], TIMED_ROWS)
    score = IsolationForest(random_state=0).fit(past).score_samples
    _timed("IsolationForest, one batch", score, [later], TIMED_ROWS)
    _timed("IsolationForest, batches of 100", score, np.split(later, TIMED_ROWS // 100), TIMED_ROWS)
    _timed("IsolationForest, row by row", score, np.split(later[:200], 200), 200)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
