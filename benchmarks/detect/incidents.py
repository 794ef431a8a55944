"""Pages on four sets of labelled hosts, beside plain baselines. It needs EIGENWATCH_DATA."""

import argparse

import numpy as np
from baselines import BASELINES, by_setting
from scoring import (
    SETS,
    detected_pages,
    f1,
    left_out,
    load,
    print_heading,
    print_row,
    simulated_pages,
)

STEP_ROWS = 2


def product() -> None:
    tallies = []
    for name, data in SETS.items():
        hosts = load(name)
        fleets = [hosts] if data.one_fleet else [[host] for host in hosts]
        pages = [
            rows for fleet in fleets for rows in simulated_pages(fleet, data.window, STEP_ROWS)
        ]
        tallies.append(sum(host.score(rows) for host, rows in zip(hosts, pages, strict=True)))
    _report("Eigenwatch", tallies)


def detectors() -> None:
    tallies = [sum(host.score(detected_pages(host)) for host in load(name)) for name in SETS]
    _report("Its hosts' detectors alone", tallies)


def baselines() -> None:
    for name, (baseline, thresholds) in BASELINES.items():
        scores = by_setting(baseline, thresholds)
        print_row(f"{name}, each set left out", left_out(scores))
        print_row(f"{name}, at its best for each set", scores.max(axis=0))


def _report(what: str, tallies: list[np.ndarray]) -> None:
    print_row(what, list(map(f1, tallies)))
    print("| Pages, and anomalies caught |", *("{}, {} of {} |".format(*t) for t in tallies), "|")


def main() -> None:
    parts = {part.__name__: part for part in (product, detectors, baselines)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args().parts
    print_heading()
    for part in chosen:
        parts[part]()


if __name__ == "__main__":
    main()
