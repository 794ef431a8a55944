"""From a host's rows to an incident, and back."""

import pytest
from support.hosts import noise
from support.live import LiveFleet
from support.on_call import OnCall
from support.processes import eventually

from eigenwatch.replay.simulator import COORDINATOR
from eigenwatch.system.times import iso_date


def faulty(seed=5):
    rows = noise(300, seed=seed)
    rows[100:106, 1] += 12
    return rows


def started(fleet):
    for node in fleet.nodes.values():
        node.host.calendar = lambda: fleet.date_s
    fleet.feed_all(lambda index: noise(1_000, seed=index))
    return fleet


def test_a_calm_host_sends_nothing():
    fleet = started(OnCall())
    assert fleet.summary()["symptom_messages"] == 0


def test_what_is_found_while_the_coordinator_is_away_is_told_later_with_its_time():
    fleet = started(OnCall(timeout_s=5))
    fleet.network.kill(COORDINATOR)
    fleet.network.run_until(fleet.network.now_s + 60)
    fleet.feed("n1", faulty())
    then = iso_date(fleet.date_s)
    fleet.network.run_until(fleet.network.now_s + 600)
    fleet.start_coordinator()
    fleet.wait(10)
    (incident,) = [event for event in fleet.opened() if event["cause"] == "node"]
    assert (incident["began"], incident["columns"][0]["name"]) == (then, "b")
    assert not fleet.nodes["n1"].intakes["covariance"].self_check.outbox.findings


def test_a_dismissal_reaches_the_host():
    fleet = started(OnCall())
    fleet.feed("n1", faulty())
    fleet.wait(0)
    (incident,) = fleet.opened()
    fleet.dismiss(incident["incident"])
    fleet.wait(3_600)
    for name in ("n1", "n2"):
        fleet.feed(name, faulty(seed=6))
        fleet.wait(0)
    assert [[node["name"] for node in e["nodes"]] for e in fleet.opened()] == [["n1"], ["n2"]]


@pytest.mark.slow
async def test_a_restarted_node_pages_at_once_and_shares_the_rows(daemons, tmp_path):
    fleet, rows = LiveFleet(daemons), faulty()[90:120]
    await fleet.start_coordinator()
    node = await fleet.start_node("web", "--state", tmp_path)
    await node.write_rows(noise(1_000))
    node.process.stdin.close()
    await fleet.coordinator.event("model")

    async def all_read():
        return (await fleet.get("/api/status"))["nodes"][0]["rows"] == 1_000

    await eventually(all_read)
    node.process.terminate()
    await node.finish()
    node = await fleet.start_node("web", "--state", tmp_path, "--share-rows")
    await node.write_rows(rows)
    incident = await fleet.coordinator.event("incident", cause="node")
    assert (incident["began_row"], incident["columns"][0]["name"]) == (1_011, "b")
    shared = await fleet.get(f"/api/incidents/{incident['incident']}/rows")
    assert rows[10].tolist() in shared["rows"]
