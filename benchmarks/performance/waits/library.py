"""Calls from Python, with the imports done."""

import json
from functools import partial

import intake
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from river.anomaly import HalfSpaceTrees
from sklearn.ensemble import IsolationForest

import eigenwatch
from waits import inputs
from waits.bench import row, shared
from waits.inputs import METRICS

_BATCH_ROWS = 1_000


def each(call, items):
    return lambda: [call(item) for item in items]


def _reading(title, write, *peers):
    @row(f"Reading {title}", "100,000 rows", "polars/pyarrow")
    def read(bench):
        columns = intake.names(len(METRICS))
        write(pl.DataFrame(intake.generate(100_000 * bench.scale, 8).round(4), columns), title)
        ours_s = bench.time(partial(intake.read_as_node, title, len(columns)))
        return ours_s, *(partial(peer, title) for peer in peers)


_reading("CSV", pl.DataFrame.write_csv, pl.read_csv, pyarrow.csv.read_csv)
_reading("JSON lines", pl.DataFrame.write_ndjson, pl.read_ndjson, pyarrow.json.read_json)
_reading("Parquet", pl.DataFrame.write_parquet, pl.read_parquet, pyarrow.parquet.read_table)


@row("`compare()`", "100,000 rows", "polars `value_counts`")
def compare(bench):
    tables = [inputs.requests(100_000 * bench.scale, seed) for seed in (0, 1)]
    columns = [column for table in tables for column in pl.from_pandas(table)]
    ours_s = bench.time(lambda: eigenwatch.compare(*tables))
    return ours_s, each(pl.Series.value_counts, columns)


@row("`Detector`, frame", "10,000 rows", "IsolationForest")
def detect_frame(bench):
    table = inputs.metrics(10_000 * bench.scale).set_index("time")
    ours_s = bench.time(lambda: eigenwatch.Detector().update(table))
    return ours_s, lambda: IsolationForest(random_state=0).fit(table).score_samples(table)


@row("`Detector`, dicts", "2,000 rows", "HalfSpaceTrees")
def detect_rows(bench):
    table = inputs.metrics(2_000 * bench.scale)
    ours, theirs = table.to_dict("records"), (table[METRICS] / 300).to_dict("records")

    def half_space_trees():
        model = HalfSpaceTrees(5, 6, seed=0)  # few and low, which is its fastest
        for one in theirs:
            model.score_one(one)
            model.learn_one(one)

    ours_s = bench.time(lambda: each(eigenwatch.Detector(time="time").update, ours)())
    return ours_s, half_space_trees


@shared
def node(bench, *watch):
    address = bench.coordinator(*watch)["address"]
    return bench.enter_context(eigenwatch.Node(address))


def pushing(bench, items, *watch):
    watch = watch or ("--columns", ",".join(METRICS), "--window=10000")
    return bench.time(partial(intake.push_all, node(bench, *watch), items))


def calm_rows(count):
    return intake.generate(count, len(METRICS))


@row("`push`, lists", "10,000 rows", "`json.dumps`")
def push_lists(bench):
    rows = calm_rows(10_000 * bench.scale).tolist()
    return pushing(bench, rows), each(json.dumps, rows)


@row("`push`, dicts", "10,000 rows", "`json.dumps`")
def push_dicts(bench):
    rows = pd.DataFrame(calm_rows(10_000 * bench.scale), columns=METRICS).to_dict("records")
    return pushing(bench, rows), each(json.dumps, rows)


@row("`push`, arrays", "100 batches", "`X.T@X`")
def push_arrays(bench):
    batches = np.split(calm_rows(100 * bench.scale * _BATCH_ROWS), 100 * bench.scale)
    return pushing(bench, batches), each(lambda batch: batch.T @ batch, batches)


@row("`push`, frames", "100 batches", "`X.T@X`")
def push_frames(bench):
    batches = np.split(calm_rows(100 * bench.scale * _BATCH_ROWS), 100 * bench.scale)
    frames = [pd.DataFrame(batch, columns=METRICS) for batch in batches]
    return pushing(bench, frames), each(lambda frame: (x := frame.to_numpy()).T @ x, frames)


@row("`push`, embeddings", "1,000 rows", "`json.dumps`")
def push_embeddings(bench):
    pd.DataFrame(inputs.embedded_requests(3_000, seed=1)).to_parquet("reference.parquet")
    rows = inputs.embedded_requests(1_000 * bench.scale)
    ours_s = pushing(bench, rows, "--drift=*", "--baseline=reference.parquet", "--window=2000")
    return ours_s, each(partial(json.dumps, default=np.ndarray.tolist), rows)
