"""Faults in real processes."""

import resource
import signal
import sqlite3

from support.live import LiveFleet
from support.processes import eventually


async def test_a_fleet_outlives_its_nodes_and_its_coordinator(daemons, tmp_path):
    fleet = LiveFleet(daemons, "--state", tmp_path, "--fanout", 1, "--node-timeout", 2)
    await fleet.start_coordinator()
    for name in ("x", "y", "z"):
        await fleet.start_node(name)
        await fleet.feed([3, 1, 0.3], [name])
    seen = await fleet.settled("ok")
    (top,) = (node["name"] for node in seen["nodes"] if node["parent"] is None)

    fleet.nodes[top].process.send_signal(signal.SIGSTOP)
    frozen = fleet.windows.pop(top)
    await fleet.feed([1, 2, 1])
    assert (await fleet.settled("degraded"))["missing"] == [top]
    said = await daemons.run("status", "--http", fleet.url)
    assert said.out.startswith("degraded")
    assert f"missing: {top}\n" in said.out
    fleet.nodes[top].process.send_signal(signal.SIGCONT)
    fleet.windows[top] = frozen
    await fleet.settled("ok")

    before = await fleet.get("/api/events")
    await fleet.coordinator.kill()
    await fleet.feed([5, 5, 0.1])
    await fleet.start_coordinator()
    await fleet.settled("ok")
    after = await fleet.get("/api/events")
    assert after[: len(before)] == before
    assert "alert" in [event["event"] for event in after[len(before) :]]
    assert await fleet.get("/api/events", after=before[-1]["id"], limit=1) == [after[len(before)]]

    await fleet.nodes["z"].kill()
    del fleet.windows["z"]
    await fleet.settled("degraded")
    assert "not missing" in (await daemons.run("forget", "x", "--http", fleet.url)).refusal()
    assert (await daemons.run("forget", "z", "--http", fleet.url)).code == 0
    await fleet.settled("ok")


async def test_a_twin_node_and_a_second_coordinator_are_refused(daemons, tmp_path, cli):
    fleet = LiveFleet(daemons, "--state", tmp_path)
    await fleet.start_coordinator()
    await fleet.start_node("x")
    await fleet.coordinator.event("member", node="x")
    twin = await fleet.start_node("x", "--state=none")  # as on another host
    rival = await daemons.run("coordinator", *fleet.options, "--bind", "tcp://127.0.0.1:0")
    assert "another coordinator is using the state folder" in rival.refusal()
    assert "already named 'x'" in (await twin.finish()).refusal()


async def test_a_full_disk_stops_the_coordinator_with_all_it_announced_stored(daemons, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    fleet = LiveFleet(daemons, "--state", tmp_path)
    await fleet.start_coordinator(preexec_fn=small_disk)
    await fleet.start_node("x")
    process = fleet.coordinator.process
    for turn in range(100):
        models = len(fleet.coordinator.events("model"))
        await fleet.feed([1 + turn % 2, 1, 1], ["x"])
        await eventually(
            lambda seen=models: process.returncode or len(fleet.coordinator.events("model")) > seen
        )
        if process.returncode:
            break
    outcome, announced = await fleet.coordinator.finish(), fleet.coordinator.events("model")
    assert (outcome.code, len(outcome.err.splitlines())) == (1, 1)
    assert "cannot write" in outcome.err
    assert "full" in outcome.err
    database = sqlite3.connect(tmp_path / "coordinator.sqlite")
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    database.close()

    await fleet.start_coordinator()
    await fleet.settled("ok")
    assert announced == (await fleet.get("/api/events", kind="model"))[: len(announced)] != []


def test_a_store_from_a_newer_release_or_another_program_is_left_alone(cli, tmp_path):
    path = tmp_path / "coordinator.sqlite"
    command = ("coordinator", "--columns", "a", "--window", 9, "--state", tmp_path, "--http", "off")
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer Eigenwatch" in cli(*command).refusal()
    path.write_text("notes" * 100)
    assert "not a database" in cli(*command).err
    assert path.read_text() == "notes" * 100
