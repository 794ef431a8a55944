"""What it costs to push one request with a 384-value embedding and ten other features.

All requests are generated. The time is by the wall clock, until the node's own thread has taken
them in, with BLAS on one thread, and the best of several turns. The coordinator is a real process.
"""

import json
import tempfile
import threading
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from intake import best_times, daemon, push_all
from threadpoolctl import threadpool_limits

import eigenwatch

REQUESTS, LENGTH = 10_000, 384


def requests(count, seed):
    random = np.random.default_rng(seed)
    vectors = (
        random.normal(size=(count, LENGTH)) + 9 * np.eye(LENGTH)[random.integers(9, size=count)]
    )
    columns = {f"number{at}": random.lognormal(size=count).tolist() for at in range(6)}
    columns |= {f"label{at}": random.choice([*"abcdefgh"], count).tolist() for at in range(3)}
    columns |= {"flag": (random.random(count) < 0.3).tolist(), "embedding": vectors.astype("f4")}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def log_all(rows):
    for row in rows:
        json.dumps(row)


if __name__ == "__main__":
    arrays = requests(REQUESTS, 1)
    lists = [row | {"embedding": row["embedding"].tolist()} for row in arrays]
    with tempfile.NamedTemporaryFile(suffix=".parquet") as reference, threadpool_limits(1):
        pq.write_table(pa.Table.from_pylist(requests(3_000, 0)), reference.name)
        watch = "--drift", "*", "--baseline", reference.name, "--window", 2_000
        where = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"
        with daemon("coordinator", *watch, *where) as process:
            address = json.loads(process.stdout.readline())["address"]
            threading.Thread(target=process.stdout.read, daemon=True).start()
            with eigenwatch.Node(address) as node:
                jobs = {
                    "`push`, the embedding as an array": partial(push_all, node, arrays),
                    "`push`, the embedding as a list": partial(push_all, node, lists),
                    "`json.dumps`, to log the request instead": partial(log_all, lists),
                }
                times = best_times(*jobs.values())
    print("| For one request | µs |\n|---|--:|")
    for name, seconds in zip(jobs, times, strict=True):
        print(f"| {name} | {1e6 * seconds / REQUESTS:.1f} |")
