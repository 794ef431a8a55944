"""Pages on labelled hosts, beside a z-score and an isolation forest. It needs EIGENWATCH_DATA."""

import argparse
import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from baselines import best_tally, isolation_forest, z_score
from scoring import SLACK_ROWS, START_S, Labelled, f1, load, simulated_pages

from eigenwatch.protocol.monitor.host_check import Host
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.host.self_check import SelfCheck

STEP_ROWS = 2
ROWS_TO_DISMISS = 60
"""The person on call looks this often."""
SENSITIVITIES = 0.8, 0.9, 1.0, 1.1, 1.25


class DataSet(NamedTuple):
    folder: str
    period_s: int
    window: int
    averaged: int = 1
    within: float = math.inf
    """A catch must come so many rows from the onset."""
    one_fleet: bool = True


SETS = {
    "smd": DataSet("smd", 60, 1_440),
    "smd-5m": DataSet("smd", 300, 288, averaged=5),
    "skab": DataSet("skab", 1, 200, within=60, one_fleet=False),
}
Tallies = Iterator[tuple[str, np.ndarray]]


def product(data: DataSet, hosts: dict[str, Labelled]) -> Tallies:
    tables, pages = {name: host.rows for name, host in hosts.items()}, {}
    for fleet in [tables] if data.one_fleet else [dict([pair]) for pair in tables.items()]:
        pages |= simulated_pages(fleet, data.period_s, data.window, STEP_ROWS)
    yield "Eigenwatch", sum(host.score(pages[name], data.within) for name, host in hosts.items())


def detectors(data: DataSet, hosts: dict[str, Labelled]) -> Tallies:
    for name, dismisses in ("The hosts' detectors alone", False), ("With dismissals", True):
        yield name, sum(_alone(data, host, 1.0, dismisses) for host in hosts.values())


def left_out(data: DataSet, hosts: dict[str, Labelled]) -> Tallies:
    """Each host is scored at the sensitivity that was best on all the others."""
    tallies = np.array([[_alone(data, host, s) for s in SENSITIVITIES] for host in hosts.values()])
    for sensitivity, tally in zip(SENSITIVITIES, tallies.sum(axis=0), strict=True):
        yield f"Detectors at sensitivity {sensitivity}", tally
    chosen = (own[np.argmax(list(map(f1, tallies.sum(axis=0) - own)))] for own in tallies)
    yield "Detectors at the other hosts' best sensitivity", sum(chosen)


def baselines(data: DataSet, hosts: dict[str, Labelled]) -> Tallies:
    yield "z-score", best_tally(z_score, list(hosts.values()), data.within)
    floored = partial(z_score, least=0.01)  # it suits SMD, whose columns were scaled to 0 to 1
    yield (
        "z-score, 0.01 added to each deviation",
        best_tally(floored, [*hosts.values()], data.within),
    )
    yield "IsolationForest", best_tally(isolation_forest, list(hosts.values()), data.within)


def _alone(
    data: DataSet, host: Labelled, sensitivity: float, dismisses: bool = False
) -> np.ndarray:
    """Only a page outside every anomaly is dismissed, and none before the labels begin."""
    columns = tuple(map(str, range(host.rows.shape[1])))
    check = SelfCheck(CovarianceWatch(columns, data.window, sensitivity=sensitivity), Host())
    times_s, pages = START_S + data.period_s * np.arange(float(len(host.rows))), {}
    for start in range(0, len(host.rows), ROWS_TO_DISMISS):
        part = slice(start, start + ROWS_TO_DISMISS)
        check.see(host.rows[part], times_s[part], complete=True)
        for episode in check.outbox.findings.keys() - pages.keys():
            page = pages[episode] = check.outbox.findings[episode].found.row - 1
            true = any(first <= page < end + SLACK_ROWS for first, end in host.anomalies())
            if dismisses and page >= host.start and not true:
                check.dismiss(episode)
    return host.score(np.array(list(pages.values())), data.within)


def main() -> None:
    parts = {part.__name__: part for part in (product, detectors, left_out, baselines)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    print("| Data | Detector | F1 | Pages | Anomalies caught |\n|---|---|---:|---:|---:|")
    for name in options.sets:
        data = SETS[name]
        hosts = {host: rows.averaged(data.averaged) for host, rows in load(data.folder).items()}
        for what, tally in (row for part in options.parts for row in parts[part](data, hosts)):
            counts = "{} | {} of {}".format(*tally)
            print(f"| {name} | {what} | {f1(tally):.2f} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
