"""Drifting from a baseline, and recovering."""

import numpy as np
import pytest
from support.fleets import calm, write_tables
from support.live import LiveFleet
from support.on_call import OnCall
from support.processes import eventually

WATCH = ("--columns", "a,b,c", "--window", 500, "--step", 5, "--json")


@pytest.mark.slow
def test_a_baseline_allows_its_own_cycle_and_does_not_flap(cli, tmp_path):
    def cycling(nodes, seed):
        swing = np.exp(0.9 * np.sin(np.arange(6_000) * 2 * np.pi / 1_500))
        return calm(nodes, 6_000, seed) * np.column_stack((swing, np.ones((6_000, 2))))

    (tmp_path / "reference").mkdir()
    (reference,) = write_tables(tmp_path / "reference", cycling(1, seed=1))
    tables = cycling(2, seed=2)
    tables[:, 3_000:4_500, 1] *= 10
    paths = write_tables(tmp_path, tables)
    outcome = cli("simulate", *paths, *WATCH, "--step", 25, "--baseline", reference)
    (pin,), (drifted,), (recovered,) = map(outcome.events, ("baseline", "drifted", "recovered"))
    assert pin["level"] > pin["clearing_level"] > 1
    assert 3_000 < 25 * drifted["step"] < 3_600 < 4_500 < 25 * recovered["step"] < 5_100
    assert drifted["columns"][0]["name"] == "b"
    held = cli(
        "simulate", *paths, *WATCH, "--step", 25, "--baseline", reference, "--baseline-hold", 2_000
    )
    assert held.events("drifted") == []
    reference.write_text("a,b,c\n1,2,3\n")
    assert "16 complete rows" in cli("simulate", *paths, *WATCH, "--baseline", reference).refusal()


@pytest.mark.slow
async def test_a_pin_and_its_incident_outlive_the_coordinator(daemons, tmp_path, cli):
    fleet = LiveFleet(daemons, "--state", tmp_path, "--baseline-hold", 0, "--node-timeout", 2)
    await fleet.start_coordinator()
    await fleet.start_node("x")
    await fleet.feed([1, 1, 1], ["x"])
    await fleet.settled("ok")
    assert "pinned from a model of 300 rows" in cli("pin", "--http", fleet.url).out
    await fleet.feed([1, 1, 4])
    opened = await fleet.coordinator.event("incident", cause="baseline", change="opened")
    await fleet.coordinator.kill()
    await fleet.start_coordinator()
    await fleet.feed([1, 1, 1])
    closed = await fleet.coordinator.event("incident", cause="baseline", change="closed")
    assert closed["incident"] == opened["incident"]
    await eventually(lambda: fleet.coordinator.events("recovered"))
    assert len(await fleet.get("/api/events", kind=["baseline", "drifted"])) == 2


def test_a_pin_and_its_incident_are_resumed():
    fleet = OnCall(timeout_s=4, pin_first_model=True, hold=0)

    def drifts(scale):
        fleet.feed_all(lambda _: fleet.random.normal(size=(300, 3)) * [1, 1, scale])
        return [incident.incident for incident in fleet.open() if incident.cause == "baseline"]

    assert drifts(1) == []
    (number,) = drifts(4)
    fleet.restart()
    fleet.wait(5)
    assert drifts(4) == [number]
    assert drifts(1) == []
    assert len(fleet.of_kind("drifted")) == len(fleet.of_kind("recovered")) == 1
