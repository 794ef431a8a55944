"""Real processes over loopback sockets."""

import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.fleets import calm, write_tables
from support.processes import eventually
from support.truth import check_replay, gap

WATCH = ("--columns", "a,b,c", "--window", 100, "--json")


def drifting(count, rows=600):
    random = np.random.default_rng(0)
    growth = np.linspace([1, 1, 1], [1, 3, 0.5], rows)
    return [random.normal(size=(rows - 50 * n, 3)) * growth[50 * n :] for n in range(count)]


@pytest.mark.parametrize("strategy", ["escrow", "peer"])
async def test_run_keeps_the_promise_at_every_step(daemons, tmp_path, strategy):
    tables = drifting(4)
    tables[1][::7, 2] = np.nan
    options = ("--step", 10, "--fanout", 2, "--strategy", strategy)
    outcome = await daemons.run("run", *write_tables(tmp_path, tables), *WATCH, *options)
    check_replay(outcome, tables, 100, 10, 0.25)
    (summary,) = outcome.events("summary")
    assert len(outcome.events("alert")) == summary["rebuilds"] > 2
    assert [node["parent"] for node in summary["nodes"]].count(None) == 2
    assert summary["messages"] >= 2 * 4 * summary["collections"]
    assert summary["dropped_messages"] == 0


async def test_run_reads_a_pipe_and_tells_a_person_what_moved(daemons):
    run = await daemons.start("run", "-", "--nodes", 2, "--columns", "a,b,c", "--window", 1_000)
    rows = np.random.default_rng(0).normal(size=(4_000, 3))
    rows[3_000::2, 1] *= 3
    await run.write("a,b,c\n")
    await run.write_rows(rows)
    run.process.stdin.close()
    outcome = await run.finish()
    assert outcome.code == 0
    for words in ("Row 1,000  First model", "Model rebuilt", "columns  b (", "nodes    node0 ("):
        assert words in outcome.out
    assert "Read 4,000 rows on 2 nodes" in outcome.out


@pytest.mark.parametrize(
    ("ending", "code"), [("Ctrl-C", 130), ("SIGKILL", -signal.SIGKILL), ("a node dies", 1)]
)
async def test_run_leaves_no_process_behind(daemons, tmp_path, ending, code):
    paths = write_tables(tmp_path, drifting(2, rows=40_000))
    run = await daemons.start("run", *paths, *WATCH, "--step", 1)
    await run.event("model")
    started = psutil.Process(run.process.pid).children(recursive=True)
    assert len(started) == 2
    if ending == "a node dies":
        next(child for child in started if "--name=host1" in child.cmdline()).kill()
    else:
        run.process.send_signal(signal.SIGINT if ending == "Ctrl-C" else signal.SIGKILL)
    outcome = await run.finish()
    assert outcome.code == code
    assert outcome.err == (
        "eigenwatch: the node 'host1' failed: killed by signal 9\n" * (code == 1)
    )

    def gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await eventually(lambda: all(map(gone, started)), "the children to end")


async def test_a_terminated_replay_leaves_no_copy_of_the_rows(daemons, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    run = await daemons.start("simulate", "-", *WATCH)
    await eventually(lambda: any(map(Path.is_dir, scratch.iterdir())), "the scratch folder")
    run.process.terminate()
    assert ((await run.finish()).code, list(scratch.iterdir())) == (128 + signal.SIGTERM, [])


async def test_live_nodes_form_a_real_tree_and_carry_on_past_bad_lines(daemons):
    random = np.random.default_rng(0)
    options = ("--bind", "tcp://127.0.0.1:0", "--http", "off", "--fanout", 1, "--expect", 2)
    coordinator = await daemons.start("coordinator", *WATCH, *options)
    address = (await coordinator.event("listening"))["address"]
    nodes = []
    for name in ("upper", "lower"):
        nodes.append(
            await daemons.start("node", "--coordinator", address, "--name", name, "--source", "-")
        )
        await coordinator.event("member", node=name, change="joined")
    upper, lower = nodes

    def ports(node, status, end):
        sockets = psutil.Process(node.process.pid).net_connections()
        return {getattr(s, end).port for s in sockets if s.status == status}

    await eventually(
        lambda: ports(lower, "ESTABLISHED", "raddr") == ports(upper, "LISTEN", "laddr"),
        "the lower node to be connected to the upper one alone",
    )

    async def feed(scale):
        rows = random.normal(size=(200, 3)) * scale
        await upper.write_rows(rows[:50, ::-1])
        await upper.write('1,2\n1,"2,3\n1,two,3\n')
        await upper.write_rows(rows[50:100, ::-1])
        await lower.write('{"a": 1,\n')
        await lower.write("".join(f'{{"a": {a}, "b": {b}, "c": {c}}}\n' for a, b, c in rows[100:]))
        await eventually(
            lambda: (models := coordinator.events("model")) and gap(models[-1], rows) <= 0.25,
            "a model that fits",
        )

    await upper.write("c,b,a\n")
    await feed([1, 1, 1])
    await feed([1, 5, 1])
    assert coordinator.events("alert")[-1]["columns"][0]["name"] == "b"
    await eventually(lambda: any("bad lines so far: 4" in line for line in upper.err))

    lower.process.terminate()
    await coordinator.event("member", node="lower", change="left")
    assert (await lower.finish()).code == 0


async def test_a_live_node_without_a_column_exits_with_the_cause(daemons):
    coordinator = await daemons.start(
        "coordinator", *WATCH, "--bind", "tcp://127.0.0.1:0", "--http", "off"
    )
    address = (await coordinator.event("listening"))["address"]
    node = await daemons.start("node", "--coordinator", address, "--source", "-")
    await node.write("a,b,x\n")
    outcome = await node.finish()
    assert outcome.code == 2
    assert "standard input: no column named 'c'" in outcome.err.splitlines()[-1]


def test_the_printed_traffic_counts_all_that_was_sent(cli, tmp_path):
    tables = calm(2, 600)
    tables[0, 400:420, 0] += 30
    command = "simulate", *write_tables(tmp_path, tables), "--window=200"
    (sent,) = cli(*command, "--json").events("summary")
    size = sent["bytes"] + sent["symptom_bytes"] + sent["overhead_bytes"]
    assert sent["symptom_bytes"] > 500 and f"read), {size / 1e3:.1f} kB" in cli(*command).out
