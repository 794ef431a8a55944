"""Labelled hosts, and pages scored against their labels host by host."""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenwatch.protocol.monitor.watch import Host
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.host.detector import News
from eigenwatch.watches.host.messages import Finding
from eigenwatch.watches.host.self_check import SelfCheck

START_S = 1_704_067_200
DAY_S = 86_400
SLACK_ROWS = 10
"""A page this soon after an anomaly's end still catches it."""
NAMED_SHARE = 0.2
BATCH_ROWS = 1_000


class DataSet(NamedTuple):
    period_s: int = 0
    """For files without times."""
    one_fleet: bool = True
    within: float = math.inf
    """A catch must come so many rows from the onset."""
    window: int = 0
    """By default, a day."""


SETS = {
    "smd": DataSet(60),
    "skab": DataSet(1, one_fleet=False, within=60, window=200),
    "nab": DataSet(one_fleet=False),
    "services": DataSet(),
}


class Labelled(NamedTuple):
    rows: np.ndarray
    times_s: np.ndarray
    start: int = 0
    """Rows before this are only learnt from."""
    anomalies: Sequence[Sequence[int]] = ()
    """The first row of each, and the first after it."""
    within: float = math.inf

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.times_s)))

    @property
    def calm_months(self) -> float:
        rows = len(self.rows) - self.start - sum(end - first for first, end in self.anomalies)
        return rows * self.period_s / (30 * DAY_S)

    def score(self, pages: np.ndarray) -> np.ndarray:
        """The pages, the anomalies caught, and the anomalies. A repeat is a false page."""
        pages = pages[pages >= self.start]
        spare = np.sort(pages)
        for first, end in self.anomalies:
            inside = (spare >= first) & (spare < min(end + SLACK_ROWS, first + self.within))
            spare = np.delete(spare, np.flatnonzero(inside)[:1])
        return np.array([len(pages), len(pages) - len(spare), len(self.anomalies)])


def f1(tally: np.ndarray) -> float:
    pages, caught, anomalies = tally
    return 2 * caught / (pages + anomalies)


def f1_by_set(pages_of: Callable[[Labelled], np.ndarray]) -> list[float]:
    return [f1(sum(host.score(pages_of(host)) for host in load(name))) for name in SETS]


def left_out(by_setting: np.ndarray) -> np.ndarray:
    """Each set's F1 at the setting that was best on the others. Rows are settings."""
    chosen = (by_setting.sum(axis=1, keepdims=True) - by_setting).argmax(axis=0)
    return by_setting[chosen, np.arange(len(chosen))]


def print_heading() -> None:
    print("| F1 |", *(f"{name} |" for name in (*SETS, "Mean")))
    print("|---|" + "---:|" * (len(SETS) + 1))


def print_row(what: str, scores: Sequence[float]) -> None:
    print(f"| {what} |", *(f"{score:.2f} |" for score in (*scores, np.mean(scores))), flush=True)


@cache
def load(name: str) -> list[Labelled]:
    data, hosts = SETS[name], []
    for table in _tables(Path(os.environ["EIGENWATCH_DATA"]) / name, data):
        labels, times = table.pop("label"), table.pop("time")
        flips = np.flatnonzero(np.diff(labels.fillna(0).to_numpy(int), prepend=0, append=0))
        times_s = (times - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        start, anomalies = int(labels.notna().argmax()), flips.reshape(-1, 2).tolist()
        hosts.append(Labelled(table.to_numpy(float), times_s, start, anomalies, data.within))
    return hosts


def _tables(folder: Path, data: DataSet) -> Iterator[pd.DataFrame]:
    yield from map(pd.read_parquet, sorted(folder.glob("*.parquet")))
    for path in sorted(folder.glob("test/*.csv.gz")):
        train, test = (pd.read_csv(folder / p / path.name, header=None) for p in ("train", "test"))
        labels = np.loadtxt(folder / "test_label" / path.name.replace(".csv", ".txt"))
        table = pd.concat([train, test.assign(label=labels)], ignore_index=True)
        yield table.assign(time=pd.to_datetime(START_S + data.period_s * table.index, unit="s"))


class _Recorded(SelfCheck):
    def __init__(self, width: int) -> None:
        super().__init__(CovarianceWatch(tuple(map(str, range(width))), BATCH_ROWS), Host())
        self.editions: list[tuple[int, Finding]] = []

    def _tell(self, kind: str, news: Iterable[News]) -> None:
        for one in news:
            super()._tell(kind, [one])
            if finding := self.outbox.findings.pop(self._episode_of(kind, one), None):
                self.editions.append((one.row - 1, finding.replace(trace=None)))


def editions_of(host: Labelled) -> list[tuple[int, Finding]]:
    """All that the host's detectors tell, each with the row at which they do."""
    check = _Recorded(host.rows.shape[1])
    for start in range(0, len(host.rows), BATCH_ROWS):
        rows, times_s = (lines[start : start + BATCH_ROWS] for lines in (host.rows, host.times_s))
        check.see(rows, times_s, complete=not np.isnan(rows).any())
    return check.editions


def detected_pages(host: Labelled) -> np.ndarray:
    """By the host's detectors alone: the row of each finding."""
    return np.array(list({f.episode: f.found.row - 1 for _, f in editions_of(host)}.values()), int)


def simulated_pages(fleet: Sequence[Labelled], window: int, step: int) -> list[np.ndarray]:
    """By `eigenwatch simulate` with its defaults: the rows at which incidents first name a host."""
    with tempfile.TemporaryDirectory() as folder:
        for number, host in enumerate(fleet):
            table = pd.DataFrame(host.rows).add_prefix("m")
            times = pd.to_datetime(host.times_s, unit="s")
            table.assign(time=times).to_parquet(f"{folder}/h{number}.parquet")
        command = [sys.executable, "-m", "eigenwatch", "simulate", *sorted(Path(folder).iterdir())]
        command += ["--columns", ",".join(table), "--time", "time", "--json", "--step", str(step)]
        command += ["--window", str(window or max(int(DAY_S / host.period_s), 24))]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    told_s: list[dict[int, float]] = [{} for _ in fleet]
    for event in map(json.loads, printed.splitlines()):
        if event["event"] == "incident" and event["change"] != "closed":
            for rank, node in enumerate(event["nodes"]):
                if event["cause"] == "node" or rank == 0 or node["share"] >= NAMED_SHARE:
                    time_s = pd.Timestamp(event["time"]).timestamp()
                    told_s[int(node["name"][1:])].setdefault(event["incident"], time_s)
    both = zip(fleet, told_s, strict=True)
    return [host.times_s.searchsorted(list(told.values()), "right") - 1 for host, told in both]
