"""What `eigenwatch simulate` sends, beside shipping the rows and beside a periodic push.

EIGENWATCH_DATA=DIR python benchmarks/performance/traffic.py [WORKLOAD...]
"""

import functools
import io
import json
import os
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from results import Results, size

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import Simulation
from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.watch import CovarianceWatch

AIR = ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "WSPM"]
TOLERANCE, LONGEST_PERIOD = 0.25, 512
HOUR_S, HOURS_A_DAY = 3_600, 24
TIMEOUTS_S = 20, 300
"""The first is the default."""
ZMTP_BYTES, CURVE_BYTES = 2, 33
TCP_BYTES = 2 * 52
"""On an idle link a frame is one segment, and is acknowledged by another: IPv4, with timestamps."""


class Workload(NamedTuple):
    tables: list[np.ndarray]
    window: int
    step: int = 1
    period_s: float = 0
    """Between rows, if they have a pace of their own."""


def data(pattern: str) -> list[Path]:
    return sorted(Path(os.environ["EIGENWATCH_DATA"]).glob(pattern))


def beijing() -> Workload:
    tables = [pd.read_csv(path)[AIR].to_numpy(float) for path in data("beijing/*.gz")]
    return Workload(tables, 8760, period_s=HOUR_S)


def smd() -> Workload:
    tables = [pd.read_csv(path, header=None, nrows=6_000) for path in data("smd/test/*.gz")]
    return Workload([table.to_numpy(float) for table in tables], 500, period_s=60)


def cauchy() -> Workload:
    return Workload(list(np.random.default_rng(0).standard_cauchy((8, 2_000, 12))), 200)


def embeddings() -> Workload:
    (path,) = data("reuters/embedded.parquet")
    rows = np.stack(pd.read_parquet(path).embedding).astype(float)[:, :128]
    rows = np.random.default_rng(0).permutation(rows)
    return Workload([rows[node::4] for node in range(4)], 1_000, step=5)


WORKLOADS = {"Beijing": beijing, "SMD": smd, "Cauchy": cauchy, "Embeddings": embeddings}


def as_table(rows: np.ndarray) -> pa.Table:
    return pa.table({f"c{index}": column for index, column in enumerate(rows.T)})


def parquet_bytes(rows: np.ndarray) -> int:
    """As one file, in the smallest of three encodings, and as float32 if that loses nothing."""
    single = rows.astype(np.float32)
    table = as_table(single if np.array_equal(single, rows, equal_nan=True) else rows)
    sizes = []
    for dictionary, split in ((True, False), (False, False), (False, True)):
        encoding = {"use_dictionary": dictionary, "use_byte_stream_split": split}
        pq.write_table(
            table, file := io.BytesIO(), compression="zstd", compression_level=19, **encoding
        )
        sizes.append(file.tell())
    return min(sizes)


def simulate(workload: Workload) -> dict:
    """The summary."""
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/node{index:02}.parquet" for index in range(len(workload.tables))]
        for rows, file in zip(workload.tables, files, strict=True):
            pq.write_table(table := as_table(rows), file)
        command = [
            sys.executable, "-P", "-m", "eigenwatch", "simulate", *files, "--json",
            "--columns", ",".join(table.column_names), "--window", workload.window,
            "--step", workload.step, "--tolerance", TOLERANCE,
        ]  # fmt: skip
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
            (last,) = deque(process.stdout, maxlen=1)
    return json.loads(last)


def pooled(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of all windows after each step, from the one that fills them."""
    tables, window, step, _ = workload
    origin, total = np.nanmedian(tables[0], axis=0), 0.0
    ends = np.arange(-(-window // step) * step, max(map(len, tables)) + step, step)
    for table in tables:
        complete = np.isfinite(table).all(axis=1)
        rows = np.insert(table[complete] - origin, 0, 1.0, axis=1)
        seen = complete.cumsum()[ends.clip(max=len(table)) - 1]
        cuts, places = np.unique([seen, (seen - window).clip(min=0)], return_inverse=True)
        running = np.cumsum([piece.T @ piece for piece in np.split(rows, cuts)], axis=0)
        total = total + running[places[0]] - running[places[1]]
    means = total[:, 0, 1:] / total[:, 0, :1]
    return means, total[:, 1:, 1:] / total[:, :1, :1] - means[:, :, None] * means[:, None, :]


def periodic_messages(workload: Workload) -> int:
    """One from each node each period, at the longest period that would have kept the promise."""
    means, covariances = pooled(workload)
    floors = 1e-3 * np.einsum("sii->si", covariances).clip(min=0) + 1e-12

    def holds(pushed: int, steps: slice) -> bool:
        whiten = np.linalg.inv(np.linalg.cholesky(covariances[pushed] + np.diag(floors[pushed])))
        change = np.linalg.eigvalsh(whiten @ (covariances[steps] - covariances[pushed]) @ whiten.T)
        shift = np.linalg.norm((means[steps] - means[pushed]) @ whiten.T, axis=1)
        return max(np.abs(change).max(initial=0), shift.max(initial=0)) <= TOLERANCE

    def serves(period: int) -> bool:
        pushes = range(0, len(means), period)
        # The last step of each period rules most periods out, and quickly.
        firsts = (period - 1, 0)
        return all(holds(at, slice(at + first, at + period)) for first in firsts for at in pushes)

    period = next(filter(serves, range(LONGEST_PERIOD, 1, -1)), 1)
    return -(-len(means) // period) * len(workload.tables)


def figures(workload: Workload) -> dict[str, str]:
    """A replay takes seconds. A live fleet also shows that it is alive for all the data's days."""
    sent, raw = simulate(workload), sum(rows.nbytes for rows in workload.tables)
    spent, messages = (
        sum(sent[purpose + unit] for purpose in ("", "symptom_", "overhead_"))
        for unit in ("bytes", "messages")
    )
    periodic, columns = periodic_messages(workload), workload.tables[0].shape[1]
    node_days = sum(map(len, workload.tables)) * workload.period_s / HOUR_S / HOURS_A_DAY
    live = spent + node_days * idle_day(TIMEOUTS_S[0])[1]
    statistic_bytes = 4 * (columns + 1) * (columns + 2)
    return {
        "Rows as float64": size(raw),
        "Rows as Parquet": size(sum(map(parquet_bytes, workload.tables))),
        "Periodic push": f"{size(periodic * statistic_bytes)} ({periodic:,})",
        "Model": f"{size(sent['bytes'])} ({sent['messages']:,})",
        "Whole replay": f"{size(spent)} ({messages:,})",
        "Live, with liveness": size(live) if node_days else "",
    }


def measure(names: tuple[str, ...] = tuple(WORKLOADS)) -> Results:
    found = [figures(WORKLOADS[name]()) for name in names]
    rows = [(what, *(each[what] for each in found)) for what in found[0]]
    return Results(("Bytes (messages)", *names), rows)


@functools.cache
def idle_day(timeout_s: float, nodes: int = 12) -> np.ndarray:
    """A node's frames and bytes, both ways, from an hour of a fleet that reads nothing."""
    watch = CovarianceWatch(("a", "b"), 100, strategy=Lean())
    simulation = Simulation(Fleet(Settings((watch,), timeout_s, HOUR_S), 16, nodes))
    for index in range(nodes):
        simulation.start_node(f"node{index}")
        simulation.settle()
        simulation.push(f"node{index}", np.random.default_rng(index).normal(size=(100, 2)))
    machines, sent = (simulation.coordinator, *simulation.nodes.values()), []
    for hour in (1, 2):
        simulation.network.run_until(hour * HOUR_S)
        kinds = "overhead_messages", "overhead_bytes"
        sent.append([sum(m.board.traffic[kind] for m in machines) for kind in kinds])
    return np.diff(sent, axis=0)[0] * HOURS_A_DAY / nodes


def liveness() -> Results:
    rows = []
    for timeout_s in TIMEOUTS_S:
        frames, spent = idle_day(timeout_s)
        layers = np.cumsum([0, ZMTP_BYTES, CURVE_BYTES, TCP_BYTES])
        rows.append((f"{timeout_s} s", f"{frames:,.0f}", *map(size, spent + frames * layers)))
    header = "Frames", "Bytes", "With ZMTP", "And keys", "And TCP/IP"
    return Results(("`--node-timeout`", *header), rows)


if __name__ == "__main__":
    print(measure(tuple(sys.argv[1:] or WORKLOADS)))
