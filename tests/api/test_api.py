"""The Python API against a coordinator process. All rows are generated."""

import asyncio
import collections
import re
import socket
import sys
import textwrap
import tracemalloc
from asyncio.subprocess import PIPE
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.processes import eventually
from support.truth import gap

import eigenwatch
from eigenwatch.api.rows import Wanted, as_table
from eigenwatch.protocol.transport.keys import Key

ROOT = Path(__file__).parents[2]
Row = collections.namedtuple("Row", "b a")


async def python(*arguments):
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdout=PIPE, stderr=PIPE
    )
    out, err = await process.communicate()
    assert (process.returncode, err.decode()) == (0, "")
    return out.decode()


def named(rows):
    return {"note": ["x"] * len(rows), "B": rows[:, 1], "a": rows[:, 0]}


FORMS = [
    lambda rows: [rows],
    lambda rows: [np.asfortranarray(rows)],
    lambda rows: [rows.tolist()],
    lambda rows: [pd.DataFrame(named(rows))],
    lambda rows: [pl.DataFrame(named(rows))],
    lambda rows: [pa.table(named(rows))],
    lambda rows: [pa.record_batch(named(rows))],
    lambda rows: [pd.DataFrame(named(rows)).to_records()],
    lambda rows: [pd.DataFrame(named(rows)).to_dict("records")],
    lambda rows: [row for _, row in pd.DataFrame(named(rows)).iterrows()],
    lambda rows: [{"b": b, "a": a} for a, b in rows],
    lambda rows: [Row(b, a) for a, b in rows],
    lambda rows: list(rows),
    lambda rows: rows.tolist(),
    lambda rows: [[], np.empty((0, 2)), *map(tuple, rows)],
]
INCOMPLETE = [
    [1, None],
    {"a": float("nan"), "b": 1},
    np.ma.array([[1.0, 2.0]], mask=[[0, 1]]),
    pd.DataFrame({"a": pd.array([None], "Int64"), "b": [1]}),
    pl.DataFrame({"a": pl.Series([None], dtype=pl.Int64), "b": [True]}),
]


async def test_every_form_of_rows_reaches_the_model_as_scikit_learn_would_fit_it(fleet):
    from sklearn.decomposition import PCA

    rows = np.random.default_rng(0).normal(size=(len(FORMS) * 4, 2)) @ [[3, 1], [0, 1]]
    await fleet.start("a,b", len(rows) + len(INCOMPLETE))
    with eigenwatch.Node(fleet.address, "n") as node:
        assert node.columns == ("a", "b")
        for pushed in INCOMPLETE:
            node.push(pushed)
        for form, some in zip(FORMS, np.split(rows.copy(), len(FORMS)), strict=True):
            for pushed in form(some):
                node.push(pushed)
            some[:] = 0  # a caller may reuse its buffer
        model, fitted = fleet.client.model(), PCA().fit(rows)
        assert fleet.client.status()["nodes"][0]["skipped_rows"] == len(INCOMPLETE)
    for name in ("mean_", "components_", "explained_variance_", "explained_variance_ratio_"):
        np.testing.assert_allclose(getattr(model, name), getattr(fitted, name), atol=1e-12)
    np.testing.assert_allclose(model.transform(pl.DataFrame(named(rows))), fitted.transform(rows))
    node.push([1, 2])
    assert node.dropped == 1
    with pytest.raises(eigenwatch.EigenwatchError, match="is closed"):
        node.flush()


async def test_a_node_that_shares_its_rows_gives_those_around_an_incident(fleet):
    rows = np.random.default_rng(0).normal(size=(1_020, 2))
    rows[1_000:, 1] += 30
    await fleet.start("a,b", 500)
    with eigenwatch.Node(fleet.address, "n", share_rows=True) as node:
        node.push(rows)
        await eventually(lambda: fleet.client.status()["incidents"])
        assert rows[1_000].tolist() in fleet.client.rows(1)["rows"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([1, 2, 3], r"each of a, b; got the shape \(3,\)"),
        ([[1, 2], [3]], "as numbers"),
        ({"a": 1, "c": 2}, "no column named 'b'"),
        ({"a": 1, "b": "fast"}, "column 'b' as numbers"),
        ({"a": [1, 2], "b": [3, 4]}, "a dict is one row"),
        (np.ones((1, 2), complex), "complex"),
        (pd.DataFrame({"a": [1], "b": pd.to_datetime(["2024-01-01"])}), "column 'b' as numbers"),
        ("a,b", "as numbers"),
    ],
)
def test_unusable_rows_name_their_fault(rows, cause):
    with pytest.raises(eigenwatch.InputError, match=cause):
        as_table(rows, Wanted(("a", "b")))


def test_text_and_lists_of_labels_come_as_a_source_gives_them():
    records = [{"text": "oil", "topics": ["crude", "earn"]}, {"text": None, "topics": []}]
    for rows in (records, pd.DataFrame(records), pl.DataFrame(records)):
        table = as_table(rows, Wanted((), ("text", "topics")))
        assert [*table["text"], *table["topics"]] == ["oil", None, '["crude", "earn"]', "[]"]


@pytest.mark.slow
async def test_threads_lose_no_row_and_the_model_applies_the_transforms(fleet):
    rows = np.random.default_rng(1).lognormal(size=(80_000, 2))
    await fleet.start("a,b", len(rows), "--log1p", "b")
    with eigenwatch.Node(fleet.address, "n") as node, ThreadPoolExecutor(4) as threads:
        singles = np.split(rows[:75_000], 3)
        jobs = [*(part.tolist() for part in singles), np.split(rows[75_000:], 100)]
        list(threads.map(lambda job: [node.push(item) for item in job], jobs))
        event = await fleet.model(bool)
    logged = np.column_stack((rows[:, 0], np.log1p(rows[:, 1])))
    assert event["rows"] == len(rows) and gap(event, logged) < 1e-9
    assert eigenwatch.Model(event).transform(rows).mean(axis=0) == pytest.approx([0, 0], abs=1e-9)


@pytest.mark.slow
async def test_a_node_and_a_client_outlast_the_coordinator(fleet):
    await fleet.start("a", 100)
    client = eigenwatch.AsyncClient(fleet.http)
    models = client.events("model", follow=True)
    async with eigenwatch.AsyncNode(fleet.address, "n") as node:
        await node.push(np.arange(100.0)[:, None])
        assert (await anext(models))["mean"] == [49.5]
        await node.push(np.arange(100.0)[:, None] + 500)
        alert = await anext(client.alerts(follow=True))
        assert alert["nodes"][0]["name"] == "n"
        assert (await anext(models))["mean"] == pytest.approx([549.5], abs=2)  # lean rounds it

        waiting = asyncio.ensure_future(anext(models))
        fleet.coordinator.process.terminate()
        await fleet.coordinator.finish()
        for value in range(20_000):
            await node.push([value])
        await fleet.start("a", 100)  # with no state, so its event ids begin again
        await node.flush()
        assert (await waiting)["mean"] == [19_949.5]
        assert [event async for event in client.incidents()] == list(fleet.client.incidents())


@pytest.mark.slow
async def test_pushes_before_the_first_join_are_bounded_and_the_latest_kept(fleet, caplog):
    with socket.socket() as held:  # bound but not listening, so nobody else can answer there
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        fleet.address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(eigenwatch.EigenwatchError, match="no answer from a coordinator"):
            eigenwatch.Node(fleet.address, "n", wait=0.05)
        node = eigenwatch.Node(fleet.address, "n", wait=0)
        tracemalloc.start()
        for value in range(100):
            node.push(np.full((100_000, 1), float(value)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        node.push({"b": 1})
    assert peak < 12e6 and "pushes dropped" in caplog.text and node.columns is None
    await fleet.start("a", 200_000)
    with node:
        with pytest.raises(eigenwatch.InputError, match="no column named 'a'"):
            node.flush()
        assert (await fleet.model(bool))["mean"] == [98.5]


@pytest.mark.slow
async def test_a_node_takes_a_key_and_resumes_its_window(fleet, tmp_path):
    own = Key.generate("coordinator")
    host = Key.generate("web", own.public)
    own.write(tmp_path / "own.key")
    host.write(tmp_path / "web.key")
    (tmp_path / host.public).write_text("web")
    await fleet.start("a", 4, "--key", tmp_path / "own.key", "--allow", tmp_path)
    options = {"key": tmp_path / "web.key", "state": tmp_path / "state"}
    with eigenwatch.Node(fleet.address, **options) as node:
        for value in (1, 2, 3):
            node.push([value])
    await fleet.coordinator.event("member", node="web", change="left")
    with eigenwatch.Node(fleet.address, **options) as node:
        node.push([6])
        assert (await fleet.model(bool))["mean"] == [3]


_GUEST = """
import asyncio, os, signal, sys
import eigenwatch
assert "numpy" not in sys.modules

def process():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, dict(os.environ), asyncio.get_event_loop_policy(), signal.set_wakeup_fd(-1)

before = process()
node = eigenwatch.Node(sys.argv[1], "guest")
node.push([1, 2])
node.flush()
assert process() == before and "pyarrow" not in sys.modules
if not os.fork():
    node.push([1, 2])
    node.flush()
    print(node.name, flush=True)
    sys.exit()
os.wait()
"""


@pytest.mark.slow
async def test_the_examples_run_and_the_host_process_is_left_alone(fleet):
    await fleet.start("latency,size", 500)
    guest = await python("-W", "ignore:This process", "-c", _GUEST, fleet.address)
    assert re.fullmatch(r"guest/\d+\n", guest)
    await fleet.coordinator.event("member", node=guest.strip(), change="left")
    await fleet.coordinator.event("member", node="guest", change="left")  # it was never closed

    where = "--coordinator", fleet.address, "--http", fleet.http
    assert "Mean request" in await python(ROOT / "examples/service.py", *where)
    await eventually(lambda: not fleet.client.status()["nodes"])
    assert "latency moved most, on web-2" in await python(ROOT / "examples/fleet.py", *where)

    blocks = []
    for name in ("Node", "AsyncNode", "Client", "AsyncClient"):
        text = getattr(eigenwatch, name).__doc__
        blocks.append(textwrap.dedent(text[text.index("        import ") :]))
    script = "\n".join(blocks).replace("tcp://127.0.0.1:7400", fleet.address)
    printed = await python("-c", script.replace("127.0.0.1:7480", fleet.http))
    assert all(said in printed for said in re.findall(r"\)  # (.*)", script))


def test_a_set_of_labels_is_a_list_and_bytes_are_text():
    table = as_table({"text": "café".encode(), "labels": {"earn"}}, Wanted((), ("text", "labels")))
    assert (table["text"][0], table["labels"][0]) == ("café", '["earn"]')
