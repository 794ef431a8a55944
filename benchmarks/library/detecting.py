"""`Detector` beside river's HalfSpaceTrees, which you must install, and an isolation forest.

It needs EIGENWATCH_DATA. Times are processor times.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest

from eigenwatch import Detector

sys.path.append(str(Path(__file__).parents[1] / "detect"))
from baselines import CALM_ROWS, _pages, best_tally, isolation_forest
from scoring import START_S, Labelled, f1, load

TREES = (10, 8, 250), (25, 6, 1_000), (5, 6, 250)
"""Their number and height, and the window. The first is river's default."""
TIMED_ROWS = 4_000


def dated(rows: np.ndarray, period_s: int) -> pd.DataFrame:
    index = pd.to_datetime(START_S + period_s * np.arange(len(rows)), unit="s")
    return pd.DataFrame(rows, index).add_prefix("m")


def half_space_trees(setting: tuple[int, int, int]) -> Callable[[dict], float]:
    """The columns already lie between 0 and 1, as it needs."""
    from river.anomaly import HalfSpaceTrees

    model = HalfSpaceTrees(*setting, seed=0)

    def update(row: dict) -> float:
        score = model.score_one(row)
        model.learn_one(row)
        return score

    return update


def trees(host: Labelled) -> Iterator[np.ndarray]:
    records = pd.DataFrame(host.rows).to_dict("records")
    for setting in TREES:
        yield np.array(list(map(half_space_trees(setting), records)))


def ours(host: Labelled) -> Iterator[np.ndarray]:
    yield np.nan_to_num(Detector().update(dated(host.rows, 300)))


def accuracy() -> None:
    """On SMD's means of five minutes. Threshold, pause and setting are chosen in hindsight."""
    hosts = [host.averaged(5) for host in load("smd").values()]
    pages = (_pages(next(ours(host)) >= 1, CALM_ROWS[0]) for host in hosts)
    tally = sum(host.score(own, math.inf) for host, own in zip(hosts, pages, strict=True))
    print(f"Detector, at 1 with an hour's pause: F1 {f1(tally):.2f}", tally, flush=True)
    for tool in (ours, isolation_forest, trees):
        tally = best_tally(tool, hosts, math.inf)
        print(f"{tool.__name__}, at its best: F1 {f1(tally):.2f}", tally, flush=True)


def _timed(title: str, update: Callable, rows: list, count: int) -> None:
    began = time.process_time()
    for one in rows:
        update(one)
    print(f"{title}: {1e6 * (time.process_time() - began) / count:,.1f} µs a row", flush=True)


def speed() -> None:
    """On one SMD host's 38 columns. Every tool has first learnt the earlier rows."""
    rows = next(iter(load("smd").values())).rows[:28_000]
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
