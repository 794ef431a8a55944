"""`compare` beside Evidently's drift preset, which you must install. Times are processor times."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import eigenwatch

FEATURES = 50
SETTINGS = {
    "default": {},
    "PSI": {"method": "psi"},
    "tests": {"num_method": "ks", "cat_method": "chisquare", "threshold": 0.01 / FEATURES},
}
"""The last corrects its p-values for the number of features, as the preset itself does not."""

Change = Callable[[pd.DataFrame], pd.DataFrame]


def table(rows: int, seed: int) -> pd.DataFrame:
    """Generated: 20 normal features, 10 long-tailed, 10 counts and 10 categories."""
    random, columns = np.random.default_rng(seed), {}
    for at in range(10):
        columns[f"normal{at}"] = first = random.normal(size=rows)
        columns[f"partner{at}"] = 0.6 * first + 0.8 * random.normal(size=rows)
        columns[f"tail{at}"] = random.lognormal(size=rows)
        columns[f"count{at}"] = random.poisson(at + 1, rows)
        names, shares = np.array([f"v{n}" for n in range(4 + 4 * at)]), 1 / np.arange(1, 5 + 4 * at)
        columns[f"category{at}"] = (
            pd.Series(names).take(random.choice(len(names), rows, p=shares / shares.sum())).array
        )
    return pd.DataFrame(columns)


def _some(column: str, value: object, every: int) -> tuple[str, Change]:
    return column, lambda t: t.assign(**{column: t[column].mask(t.index % every == 0, value)})


CHANGES: dict[str, tuple[str, Change]] = {
    "A mean moves by 0.1 σ": ("normal0", lambda t: t.assign(normal0=t.normal0 + 0.1)),
    "A mean moves by 0.3 σ": ("normal1", lambda t: t.assign(normal1=t.normal1 + 0.3)),
    "A spread grows by 30%": ("normal2", lambda t: t.assign(normal2=t.normal2 * 1.3)),
    "A new category in 2% of rows": _some("category0", "new", 50),
    "Gaps in 2% of rows": _some("tail0", np.nan, 50),
    "−999 in 0.1% of rows": _some("normal3", -999, 1_000),
    "A correlation is lost": ("normal4", lambda t: t.assign(normal4=t.normal4.to_numpy()[::-1])),
    "A 5% segment moves by 1 σ": (
        "normal5",
        lambda t: t.assign(normal5=t.normal5 + (t.category2 == "v5")),
    ),
}
ACCOMPLICES = {"partner4", "partner5", "partner3"}
"""Their correlation with a changed feature has changed too, so to flag them is no error."""


def ours(reference: pd.DataFrame, current: pd.DataFrame, by: str | None = None) -> set[str]:
    report = eigenwatch.compare(reference, current, by=by)
    return {*report.drifted, *report.broken}


def theirs(setting: str, reference: pd.DataFrame, current: pd.DataFrame) -> set[str]:
    os.environ["DO_NOT_TRACK"] = "1"
    from evidently import Report
    from evidently.presets import DataDriftPreset

    found = set()
    for metric in (
        Report([DataDriftPreset(**SETTINGS[setting])]).run(current, reference).dict()["metrics"]
    ):
        if "column" in (config := metric["config"]):
            is_test = config["method"] in ("ks", "chisquare") or "p_value" in config["method"]
            if (metric["value"] < config["threshold"]) == is_test:
                found.add(config["column"])
    return found


TOOLS = {"compare": ours} | {name: partial(theirs, name) for name in SETTINGS}


def speed(options: argparse.Namespace) -> None:
    tables = table(1_000_000, 0), table(1_000_000, 1)
    for name in options.tools:
        TOOLS[name](*(each[:2_000] for each in tables))  # imports are not timed
        began = time.process_time()
        TOOLS[name](*tables)
        print(f"{name}: {time.process_time() - began:.1f} s", flush=True)


def catches(options: argparse.Namespace) -> None:
    """All the changes at once, each in a column of its own."""
    tools = TOOLS | {"compare": partial(ours, by="category2")}
    for rows in (1_000, 10_000):
        found: dict[str, list[set[str]]] = {name: [] for name in options.tools}
        for seed in range(options.runs or 5):
            reference, current = table(rows, 2 * seed), table(rows, 2 * seed + 1)
            for _, change in CHANGES.values():
                current = change(current)
            for name, runs in found.items():
                runs.append(tools[name](reference, current))
        print(f"| {rows:,} rows |", " | ".join(found))
        for title, (column, _) in CHANGES.items():
            print(f"| {title} |", *(sum(column in one for one in runs) for runs in found.values()))
        changed = ACCOMPLICES | {column for column, _ in CHANGES.values()}
        print("| False flags |", *(sum(len(one - changed) for one in r) for r in found.values()))


def false_alarms(options: argparse.Namespace) -> None:
    """How many comparisons of unchanged rows flag anything."""
    runs, random = options.runs or 200, np.random.default_rng(0)
    sources = {"generated": (table(200_000, 0), "category2")}
    if folder := os.environ.get("EIGENWATCH_DATA"):
        files = sorted(Path(folder, "beijing").glob("*.csv.gz"))
        sources["Beijing's air"] = pd.concat(map(pd.read_csv, files)), "station"
    for name, (rows, by) in sources.items():
        for sizes, split in (((200, 100), None), ((2_000, 2_000), by), ((2_000, 10_000), by)):
            draws = (rows.take(random.choice(len(rows), sum(sizes), False)) for _ in range(runs))
            flagged = [ours(some[: sizes[0]], some[sizes[0] :], split) for some in draws]
            print(f"{name}, {sizes} rows: {sum(map(bool, flagged))} of {runs}", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (speed, catches, false_alarms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--runs", type=int)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
