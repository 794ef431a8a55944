"""Resuming from state folders: this run's, and those that released versions wrote."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.fleets import FOREVER_S
from support.live import WINDOW, LiveFleet
from support.processes import eventually
from support.truth import rows_of

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.node.checkpoint.checkpointer import last_checkpoint
from eigenwatch.node.checkpoint.database import CheckpointWriter
from eigenwatch.node.checkpoint.format import Checkpoint, Now
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.transport.keys import Key
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import Simulation
from eigenwatch.system.errors import InputError
from eigenwatch.watches import kinds  # noqa: F401  (to read their records)
from eigenwatch.watches.covariance.watch import CovarianceWatch

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.slow
async def test_a_killed_node_resumes_its_window_only_with_a_state_folder(daemons, tmp_path):
    fleet = LiveFleet(daemons, "--node-timeout", 1.5)
    keeping = "--state", tmp_path, "--checkpoint-every", 0.1
    await fleet.start_coordinator()
    await fleet.start_node("kept", *keeping)
    await fleet.start_node("bare")
    await fleet.feed([1, 2, 3], ["kept", "bare"])
    await fleet.settled("ok")
    await eventually(
        lambda: (found := last_checkpoint(tmp_path)) and found.windows[0].rows.log.rows == WINDOW
    )
    for node in fleet.nodes.values():
        await node.kill()
    await fleet.start_node("kept", *keeping)
    await fleet.start_node("bare")
    del fleet.windows["bare"]
    seen = await fleet.settled("warming")
    assert {n["name"]: n["state"] for n in seen["nodes"]} == {"kept": "ok", "bare": "warming"}
    assert fleet.coordinator.events("alert") == []


@pytest.mark.parametrize("version", [FIXTURES / "v1", FIXTURES / "v2"], ids=lambda path: path.name)
async def test_what_a_released_version_stored_opens_whole(daemons, tmp_path, version):
    state = shutil.copytree(version, tmp_path / "state")
    events = json.loads((state / "events.json").read_text())
    fleet = LiveFleet(daemons, "--state", state / "coordinator")
    await fleet.start_coordinator()
    await fleet.start_node("x", "--state", state / "node")
    fleet.windows["x"] = np.loadtxt(state / "window.csv", delimiter=",")
    seen = await fleet.settled("ok")
    for model in (event for event in events if event["event"] == "model"):
        # They are derived from the stored covariance, so their last bits depend on the processor.
        model["eigenvectors"] = [pytest.approx(v, abs=1e-13) for v in model["eigenvectors"]]
    assert await fleet.get("/api/events") == events, "nothing is lost, and nothing is rebuilt"
    assert seen["nodes"][0]["rows"] == 2 * WINDOW

    await fleet.feed([1, 1, 1])
    alert = await fleet.coordinator.event("alert")
    assert alert["columns"][0]["name"] == "c"
    assert alert["id"] > events[-1]["id"]
    fleet.nodes["x"].process.terminate()
    outcome = await fleet.nodes["x"].finish()
    assert "they learn afresh" in outcome.err, "neither holds what detectors learned"
    assert [path.name for path in (state / "node").glob("checkpoint*")] == ["checkpoint.sqlite"]
    assert np.array_equal(
        np.vstack(list(last_checkpoint(state / "node").windows[0].rows)), fleet.windows["x"]
    )


@pytest.mark.parametrize("name", ["v1/by-time.npz", "v2/by-time.sqlite"])
def test_a_released_window_by_time_opens_whole(tmp_path, name):
    shutil.copy(FIXTURES / name, tmp_path / f"checkpoint{Path(name).suffix}")
    kept = last_checkpoint(tmp_path)
    intake = Intake(kept.windows[0].kept.watch)
    assert kept.restore([intake], Now(machine_s=0, calendar_s=5_000))
    # The last bit of log1p depends on the processor that wrote the file.
    expected = [[np.log1p(v), -v] for v in (1, 2, 3)]
    np.testing.assert_allclose(rows_of(intake.memory.window), expected, rtol=1e-14)
    assert (intake.timed.times_s(0).tolist(), kept.bookmark.rows) == ([-50, -20, 0], 3)


def test_a_released_key_file_is_read(tmp_path):
    fields = f'format = 1\nname = "a"\nsecret = "{"01" * 32}"\ncoordinator = "{"02" * 32}"\n'
    (tmp_path / "a.key").write_text(fields)
    assert Key.read(tmp_path / "a.key") == Key("a", "01" * 32, "02" * 32)


def test_a_damaged_or_newer_checkpoint_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "checkpoint.npz"
    damaged = (FIXTURES / "v1" / "node" / path.name).read_bytes()[:-40]
    path.write_bytes(damaged)
    with pytest.raises(InputError, match="damaged"):
        last_checkpoint(tmp_path)
    assert path.read_bytes() == damaged
    whole = (FIXTURES / "v1" / "node" / path.name).read_bytes()
    path.write_bytes(whole[:-2_000] + bytes(8) + whole[-1_992:])
    with pytest.raises(InputError, match="damaged"):
        last_checkpoint(tmp_path)
    np.savez(path, format=99)
    with pytest.raises(InputError, match="newer Eigenwatch"):
        last_checkpoint(tmp_path)


def test_two_watches_of_the_same_rows_each_resume_their_own_part_in_their_own_model():
    watches = tuple(CovarianceWatch(("a", "b"), 5_000, t, name=str(t)) for t in (0.9, 0.1))
    fleet = Simulation(Fleet(Settings(watches, 1, FOREVER_S), 16, 2))
    random = np.random.default_rng(0)
    for name in "xy":
        fleet.start_node(name)
    for scale in (1, 1.12):
        fleet.network.run_until(fleet.network.now_s + 1)
        for name in "xy":
            fleet.push(name, random.normal(size=(5_000, 2)) * scale)
    fleet.network.run_until(fleet.network.now_s + 3)  # until a node is sure that it was heard
    kept = Checkpoint.of("x", fleet.nodes["x"].intakes.values(), None)
    fleet.events.clear()
    fleet.stop_node("x", cleanly=False)
    fleet.network.run_until(fleet.network.now_s + 3)
    fleet.start_node("x")
    while not fleet.nodes["x"].intakes:
        fleet.network.step()
    assert kept.restore(fleet.nodes["x"].intakes.values())
    fleet.network.run_until(fleet.network.now_s + 3)
    assert fleet.coordinator.state == "ok"
    assert [e for e in fleet.events if e["event"] == "alert" and e["watch"] == "0.1"] == []


async def test_a_node_that_cannot_write_tells_the_coordinator_and_carries_on(daemons, tmp_path):
    (obstacle := tmp_path / "checkpoint.sqlite").mkdir()
    fleet = LiveFleet(daemons, "--node-timeout", 2)
    await fleet.start_coordinator()
    await fleet.start_node("x", "--state", tmp_path, "--checkpoint-every", 0.1)
    warning = await fleet.coordinator.event("warning", node="x")
    assert "x: cannot write a checkpoint" in warning["text"]
    await fleet.feed([1, 2, 3], ["x"])
    await fleet.settled("ok")
    obstacle.rmdir()
    await fleet.coordinator.event("notice", text="x: its checkpoint is well again")
    assert np.vstack(list(last_checkpoint(tmp_path).windows[0].rows)).shape == (WINDOW, 3)


def test_version_2_keeps_every_kind_of_window_and_its_findings_through_version_3(tmp_path):
    shutil.copy(FIXTURES / "v2/incidents/web1/checkpoint.sqlite", tmp_path)
    seen = []
    for _ in ("version 2", "version 3"):
        kept = last_checkpoint(tmp_path)
        intakes = [Intake(window.kept.watch) for window in kept.windows]
        assert list(kept.restore(intakes, log=pytest.fail)) == ["load", "errors", "features"]
        (finding,) = intakes[0].self_check.outbox.findings.values()
        assert (finding.kind, finding.columns[0].name, finding.ended) == ("moved", "a", None)
        seen.append([(rows_of(i.memory.window), i.memory.snapshot.statistic) for i in intakes])
        writer = CheckpointWriter(tmp_path / "checkpoint.sqlite")
        for job in writer.jobs(partial(Checkpoint.of, "web1", intakes, None)):
            job()
    assert [len(rows) for rows, _ in seen[0]] == [300] * 3
    np.testing.assert_equal(*seen)
