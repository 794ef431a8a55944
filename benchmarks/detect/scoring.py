"""Labelled hosts, and pages scored against their labels host by host."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

START_S = 1_704_067_200
SLACK_ROWS = 10
"""A page this soon after an anomaly's end still catches it."""
NAMED_SHARE = 0.2


class Labelled(NamedTuple):
    rows: np.ndarray
    start: int
    """Rows before this are only learnt from."""
    anomalous: np.ndarray
    """For each row from `start` on."""

    def anomalies(self) -> list[tuple[int, int]]:
        flips = self.start + np.flatnonzero(np.diff(self.anomalous, prepend=0, append=0))
        return list(zip(flips[::2], flips[1::2], strict=True))

    def averaged(self, rows: int) -> "Labelled":
        """As if each row were the mean of so many."""
        labels = self.anomalous[: len(self.anomalous) // rows * rows].reshape(-1, rows).max(axis=1)
        kept = self.rows[self.start % rows : self.start + rows * len(labels)]
        return Labelled(kept.reshape(-1, rows, kept.shape[1]).mean(1), self.start // rows, labels)

    def score(self, pages: np.ndarray, within: float) -> np.ndarray:
        """The pages, the anomalies caught, and the anomalies. A repeat is a false page."""
        spare = sorted(page for page in pages if self.start <= page < len(self.rows))
        count, anomalies = len(spare), self.anomalies()
        for first, end in anomalies:
            limit = min(end + SLACK_ROWS, first + within)
            if catches := [page for page in spare if first <= page < limit]:
                spare.remove(catches[0])
        return np.array([count, count - len(spare), len(anomalies)])


def f1(tally: np.ndarray) -> float:
    pages, caught, anomalies = tally
    return 2 * caught / (pages + anomalies)


def load(name: str) -> dict[str, Labelled]:
    folder, hosts = Path(os.environ["EIGENWATCH_DATA"]) / name, {}
    for path in sorted(folder.glob("test/*.csv.gz")):
        host = path.name.split(".")[0]
        parts = [pd.read_csv(folder / part / path.name, header=None) for part in ("train", "test")]
        labels = np.loadtxt(folder / "test_label" / f"{host}.txt.gz")
        hosts[host] = Labelled(np.vstack(parts).astype(float), len(parts[0]), labels)
    return hosts


def simulated_pages(
    tables: dict[str, np.ndarray], period_s: int, window: int, step: int
) -> dict[str, np.ndarray]:
    """By `eigenwatch simulate` with its defaults: the rows at which incidents first name a host."""
    with tempfile.TemporaryDirectory() as folder:
        for host, rows in tables.items():
            table = pd.DataFrame(rows).add_prefix("m")
            times = pd.to_datetime(START_S + period_s * table.index, unit="s")
            table.assign(time=times).to_parquet(f"{folder}/{host}.parquet")
        command = [sys.executable, "-m", "eigenwatch", "simulate", *sorted(Path(folder).iterdir())]
        command += ["--columns", ",".join(table), "--time", "time", "--json"]
        command += ["--window", str(window), "--step", str(step)]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    pages: dict[str, dict[int, int]] = {host: {} for host in tables}
    for event in map(json.loads, printed.splitlines()):
        if event["event"] == "incident" and event["change"] != "closed":
            for node in event["nodes"]:
                if node is event["nodes"][0] or node["share"] >= NAMED_SHARE:
                    pages[node["name"]].setdefault(event["incident"], event["step"] * step - 1)
    return {host: np.array(list(rows.values())) for host, rows in pages.items()}
