"""A model's requests, pushed to a coordinator process. All rows are generated."""

import asyncio
import os
import signal
import socket
import sys
import threading
import time
from asyncio.subprocess import PIPE
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import drift_cases
from support.drift_cases import requests
from support.processes import eventually

import eigenwatch
from eigenwatch.api.inlet import RowBuffer
from eigenwatch.api.rows import Wanted, as_table

EXAMPLES = Path(__file__).parents[2] / "examples"
FEATURES = "embedding", "predicted", "latency", "cached"
LOCAL = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0", "--json"


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def as_a_model_gives_it(row):
    """A batch of one, and numpy's own types."""
    given = {name: np.array([cell]) for name, cell in row.items() if cell is not None}
    return given | {"cached": np.bool_(row["cached"])}


def one_by_one(rows):
    buffer = RowBuffer(Wanted((), raw=FEATURES))
    buffer.rows += map(buffer.packers[dict], rows)
    return buffer.take()


def test_every_form_of_requests_falls_into_the_same_bins():
    reference, frame = requests(500, 0), requests(60, 1)
    watch = drift_cases.fitted(
        {
            name: drift_cases.objects(map(np.array, reference[name]))
            if name == "embedding"
            else reference[name].to_numpy(object)
            for name in FEATURES
        }
    )
    frame.loc[::7, ["embedding", "predicted", "latency"]] = None
    rows = records(frame)
    forms = frame, pl.DataFrame(rows), pa.Table.from_pylist(rows), rows
    tables = [as_table(form, Wanted((), raw=FEATURES)) for form in forms]
    tables += one_by_one(rows), one_by_one(map(as_a_model_gives_it, rows))
    first, *others = (watch.histograms.bins_of(watch.rows(table)) for table in tables)
    assert all(np.array_equal(first, other) for other in others)
    names = np.concatenate([feature.bins for feature in watch.features])[first]
    assert (names[::7, :3] == "missing").all() and (names == "missing").sum() == 27
    assert names[1, 1] == frame.predicted[1] and names[1, 3] == str(frame.cached[1]).lower()


def test_a_pushed_vector_is_copied_and_no_value_fails_a_request():
    vector = np.ones(8, np.float32)
    odd = [
        object(),
        {"a": 1},
        [[1], [2, 3]],
        [],
        10**400,
        1j,
        b"\xff",
        [None, 1],
        np.ones((3, 8)),
        pd.NA,
        np.longdouble(1),
        "\ud800",
        np.array([1j, 2]),
    ]
    table = one_by_one([{"embedding": vector}, *(dict.fromkeys(FEATURES, cell) for cell in odd)])
    vector[:] = 0
    assert table["embedding"][0].all()
    reference = requests(200, 0)
    cells = as_table(reference, Wanted((), raw=FEATURES))
    assert np.isfinite(drift_cases.fitted(cells).rows(table)).all()


@pytest.fixture
def unjoined():
    with socket.socket() as silent:  # bound but not listening, so nobody else can answer there
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with eigenwatch.Node(address, per_process=True) as node:
            yield node


class Tracked:
    """Like a tensor that tracks gradients."""

    def __deepcopy__(self, memo):
        raise RuntimeError("only leaves support deepcopy")

    def __array__(self, dtype=None, copy=None):
        return np.array([[1.0, 2.0]])


def test_a_request_that_cannot_be_copied_is_held_until_the_join(unjoined):
    unjoined.push({"embedding": Tracked(), "latency": 0.2, "guard": threading.Lock()})
    ((held, _),) = unjoined._embedded._backlog
    assert (held["embedding"].tolist(), held["latency"]) == ([1, 2], 0.2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_inherits_no_lock_that_the_nodes_thread_held(unjoined):
    lock, working, resumed = threading.Lock(), threading.Event(), threading.Event()

    def work():
        with lock:
            working.set()
            time.sleep(0.1)

    unjoined.push({"latency": 0.2})
    unjoined._embedded._loop.call_soon_threadsafe(work)
    assert working.wait(30)
    if not (child := os.fork()):
        os._exit(lock.locked())
    assert os.waitpid(child, 0)[1] == 0
    unjoined._embedded._loop.call_soon_threadsafe(resumed.set)
    assert resumed.wait(30)


async def coordinator(daemons, *options):
    started = await daemons.start("coordinator", *options, *LOCAL)
    return started, await started.event("listening")


def serve(address, name, frame):
    node = eigenwatch.Node(address, name)
    for row in records(frame):
        node.push(row)
    node.flush()
    return node


@pytest.mark.slow
async def test_a_bad_replica_is_named_and_a_new_models_reference_ends_the_incident(
    daemons, tmp_path
):
    reference, config = tmp_path / "reference.parquet", tmp_path / "eigenwatch.toml"
    requests(2_000, 0).to_parquet(reference)
    config.write_text(f'drift = {list(FEATURES)}\nbaseline = "{reference}"\nwindow = 400\n')
    root, listening = await coordinator(daemons, "--config", config)
    nodes = [serve(listening["address"], f"web-{n}", requests(400, n + 1)) for n in range(3)]
    nodes[1].push(requests(400, 9).assign(latency=None))
    incident = await root.event("incident", change="opened")
    assert "latency: missing 0% → " in incident["text"]
    assert [node["name"] for node in incident["nodes"]] == ["web-1"]

    def shipped(count, seed):
        frame = requests(count, seed, rare=0.5)
        return frame.assign(embedding=[[*vector, 1.0] for vector in frame.embedding])

    shipped(2_000, 10).to_parquet(reference)
    root.process.send_signal(signal.SIGHUP)
    await eventually(lambda: "changed drift" in "".join(root.out))
    for node in nodes:
        node.close()
    nodes = [serve(listening["address"], f"new-{n}", shipped(400, 11 + n)) for n in range(3)]
    await root.event("incident", change="closed", note="the reference was replaced")
    nodes[0].push(shipped(400, 20).assign(predicted="spam"))
    text = (await root.event("incident", incident=2))["text"]
    assert "other values 0% → " in text and "--share-rows" in text and "spam" not in text
    assert [event["feature"] for event in root.events("drifted")] == ["latency", "predicted"]


@pytest.mark.slow
async def test_the_first_windows_stay_the_reference_until_others_are_pinned(daemons, cli, tmp_path):
    watch = "--drift", "predicted,latency", "--baseline", "current", "--window", 500
    root, listening = await coordinator(daemons, *watch, "--state", tmp_path)
    with serve(listening["address"], "web", requests(500, 1)) as node:
        assert (await root.event("reference"))["rows"] == 500
        root.process.terminate()
        await root.finish()
        node.push(requests(500, 2, rare=0.4))
        again = *LOCAL, "--bind", listening["address"], "--state", tmp_path
        root = await daemons.start("coordinator", *watch, *again)
        assert (await root.event("drifted"))["text"].startswith("predicted: `commodity`")

        http = (await root.event("listening"))["http"]
        assert "become the reference of drift" in cli("pin", "--http", http).out
        await root.event("incident", change="closed", note="the reference was replaced")
        node.push(requests(500, 3))
        await root.event("incident", incident=2)
        assert root.events("drifted")[-1]["bins"][-1]["name"] == "commodity"


@pytest.mark.slow
async def test_the_example_serves_a_model_from_two_forked_workers(daemons, tmp_path):
    async def python(script, **options):
        return await asyncio.create_subprocess_exec(
            sys.executable,
            EXAMPLES / script,
            cwd=tmp_path,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            **options,
        )

    assert await (await python("ticket_model.py")).wait() == 0
    watch = "--drift", "embedding,predicted,words", "--window", 300
    root, listening = await coordinator(
        daemons, *watch, "--baseline", tmp_path / "reference.parquet"
    )
    where = {"EIGENWATCH_COORDINATOR": listening["address"]}
    server = await python("model_server.py", env=os.environ | where)
    try:
        drift = await root.event("drifted", feature="predicted")
    finally:
        _, errors = await server.communicate(b"\n")
    assert (server.returncode, errors) == (0, b"")
    assert drift["text"].startswith("predicted: `refund`") and root.events("incident")
    # The master joins for a moment, to say that the service is closed.
    await root.event("member", node=f"tickets/{server.pid}", change="joined")
    workers = {event["node"] for event in root.events("member", change="joined")}
    assert len(workers) == 3
    assert all(name.startswith("tickets/") for name in workers)
    for name in workers:
        await root.event("member", node=name, change="left")
