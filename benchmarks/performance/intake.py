"""What rows cost a host: `Node.push`, a CSV source, and a node's memory and idle CPU.

All rows are generated. Times are by the wall clock, with BLAS on one thread for both sides; each is
the best of several alternating turns.
The coordinator is a real process, and every turn of pushes ends in `flush`.
"""

import contextlib
import json
import math
import re
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
from results import Results
from sklearn.decomposition import IncrementalPCA
from threadpoolctl import threadpool_limits

import eigenwatch
from eigenwatch.node.intake.feed import blocks_of, request_of
from eigenwatch.tables import TableFormat
from eigenwatch.tables.reader import FileSource
from eigenwatch.watches.covariance.watch import CovarianceWatch

BATCH_ROWS = 4_096
WINDOW = 100_000
WIDTHS = 3, 32, 256
PUSHED_VALUES = 1 << 25
"""In each turn: 268 MB, far more than a processor's cache."""
_TURNS = 5
_WARMING_TURNS = 8
"""The detectors cost more at first, while their buckets grow to suit the rate of rows."""
_IDLE_S = 20


def names(columns):
    return [f"c{number}" for number in range(columns)]


def generate(rows, columns):
    return np.random.default_rng(0).normal(100, 15, size=(rows, columns))


def best_times(*jobs):
    best = [math.inf] * len(jobs)
    for _ in range(_TURNS):
        for index, job in enumerate(jobs):
            started = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - started)
    return best


@contextlib.contextmanager
def daemon(*arguments):
    command = [sys.executable, "-m", "eigenwatch", *map(str, arguments), "--json", "--tethered"]
    command += ["--state=none"] * ("--state" not in arguments)  # no run may resume another
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def coordinator(columns, window):
    """Gives its address and a client."""
    where = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"
    watch = "--columns", ",".join(columns), "--window", window, "--strategy", "lean"
    with daemon("coordinator", *watch, *where) as process:
        listening = json.loads(process.stdout.readline())
        # A model of 256 columns is larger than a pipe.
        threading.Thread(target=process.stdout.read, daemon=True).start()
        yield listening["address"], eigenwatch.Client(listening["http"])


def push_all(node, items):
    for item in items:
        node.push(item)
    node.flush()


def pushes(columns, offset=0.0, window=WINDOW):
    rows = generate(PUSHED_VALUES // columns // BATCH_ROWS * BATCH_ROWS, columns) + offset
    batches = np.split(rows, len(rows) // BATCH_ROWS)
    singles = rows[: 4_000_000 // max(columns, 40)].tolist()
    with coordinator(names(columns), window) as (address, client), eigenwatch.Node(address) as node:
        push_all(node, batches * _WARMING_TURNS)
        client.model()
        fit, some = IncrementalPCA(min(8, columns)).partial_fit, batches[: len(batches) // 4]
        ours, theirs, limit = best_times(
            partial(push_all, node, batches),
            lambda: [fit(batch) for batch in some],
            lambda: [batch.T @ batch for batch in batches],
        )
        (one_by_one,) = best_times(partial(push_all, node, singles))
    theirs *= len(batches) / len(some)
    return (
        f"{theirs / ours:.1f}x",
        f"{theirs / limit:.0f}x",
        f"{one_by_one / len(singles) * 1e6:.1f} µs",
    )


def write_csv(path, rows, columns):
    table = pa.table(list(generate(rows, columns).round(4).T), names(columns))
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_header="none"))


def read_as_node(path, columns):
    """From the file to the matrices that a window takes."""
    watch = CovarianceWatch(tuple(names(columns)), WINDOW)
    for table in FileSource(str(path), TableFormat()).tables(request_of([watch], print)):
        blocks_of(table, [watch])


def read_as_library(path):
    for _ in pyarrow.csv.open_csv(path, pyarrow.csv.ReadOptions(use_threads=False)):
        pass


def csv_share(columns):
    with tempfile.TemporaryDirectory() as folder:
        write_csv(path := Path(folder, "rows.csv"), 4_000_000 // columns, columns)
        ours, theirs = best_times(
            partial(read_as_node, path, columns), partial(read_as_library, path)
        )
    return f"{theirs / ours:.0%}"


def measure(widths=WIDTHS):
    with threadpool_limits(1):
        # A window that holds a whole turn is checked before any row can pass through it unsummed.
        rows = [
            (
                str(w),
                pushes(w, 0, PUSHED_VALUES // w)[0],
                pushes(w, 1e9)[0],
                *pushes(w),
                csv_share(w),
            )
            for w in widths
        ]
    batches = "Every batch summed", "Batches near 1e9", "Near 100", "Bare `X.T@X`"
    return Results(("Columns", *batches, "One row", "CSV source"), rows)


@contextlib.contextmanager
def full_node(columns, window, *options):
    with (
        coordinator(columns, window) as (address, client),
        daemon("node", "--coordinator", address, *options) as node,
    ):
        client.model(wait=120)
        yield psutil.Process(node.pid)


def peak_mb(process):
    """As Linux counts it: the most that was ever resident, shared libraries included."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def cpu_s(process):
    return sum(process.cpu_times()[:2])


def settle(processes):
    """Let the rest of the file be read, and the last checkpoint be written."""
    for _ in range(10):
        before = sum(map(cpu_s, processes))
        time.sleep(5)
        if sum(map(cpu_s, processes)) - before < 0.1:
            return


def footprint():
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        write_csv(path := Path(folder, "rows.csv"), 500_000, 32)
        followed, kept = (
            ("--source", path, "--follow"),
            ("--state", folder, "--checkpoint-every", 2),
        )
        cases = {
            "`--source host`": (["cpu", "memory", "disk_write", "net_out"], 5, "--source", "host"),
            "CSV, window of 0.3 MB": (names(32), 1_000, *followed),
            "CSV, window of 102 MB": (names(32), 400_000, *followed),
            "Likewise, with `--state`": (names(32), 400_000, *followed, *kept),
        }
        nodes = {what: stack.enter_context(full_node(*case)) for what, case in cases.items()}
        settle(nodes.values())
        before = {what: cpu_s(node) for what, node in nodes.items()}
        time.sleep(_IDLE_S)
        idle = {what: (cpu_s(node) - before[what]) / _IDLE_S for what, node in nodes.items()}
        rows = [(what, f"{peak_mb(n):.0f} MB", f"{idle[what]:.2%}") for what, n in nodes.items()]
    return Results(("Node", "Peak memory", "Idle share of a core"), rows)


if __name__ == "__main__":
    print(measure(), footprint(), sep="\n\n")
