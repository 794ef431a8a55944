"""A host that is neither missing nor stalled, and that nothing counts, is told of."""

from dataclasses import replace

import numpy as np
import pytest
from support.drift_cases import DriftStory
from support.fleets import calm, with_watches
from support.on_call import WATCH, OnCall

NEVER_WARM = "web keeps restarting before it has warmed up, so covariance leaves it out"


def started(**changes):
    fleet = OnCall(nodes=0, timeout_s=10)
    settings = fleet.fleet.settings.replace(warmup_s=60)
    fleet.reconfigure(replace(fleet.fleet, settings=settings, **changes))
    return fleet


def serve(fleet, seconds, rows=2):
    for _ in range(seconds // 5):
        for name in fleet.nodes:
            fleet.push(name, fleet.random.normal(size=(rows, 3)))
        fleet.wait(5)


def recycle(fleet, numbers, workers=1, cleanly=False):
    for number in numbers:
        if (old := f"web/{number - workers}") in fleet.nodes:
            fleet.stop_node(old, cleanly=cleanly)
        fleet.start_node(f"web/{number}", True)
        fleet.wait(1)
        serve(fleet, 30)


def told(fleet):
    return [event.change for event in fleet.told() if event.cause == "blind"]


def texts(fleet):
    return [event.text for event in fleet.firing() if event.cause == "blind"]


@pytest.mark.parametrize("cleanly", [False, True])
@pytest.mark.parametrize("beside", [False, True])
def test_workers_that_never_warm_up_page_once_and_hold_up_no_other_host(cleanly, beside):
    fleet = started()
    if beside:
        fleet.start_node("db")
    recycle(fleet, range(3), cleanly=cleanly)
    assert not texts(fleet)
    recycle(fleet, range(3, 7), cleanly=cleanly)
    assert texts(fleet) == [NEVER_WARM] and fleet.coordinator.state == "degraded"
    assert bool(fleet.of_kind("model")) == beside
    fleet.restart()
    recycle(fleet, range(7, 9), cleanly=cleanly)
    assert told(fleet) == ["opened"]
    serve(fleet, 60)
    assert not texts(fleet) and fleet.coordinator.state == "ok"


def test_a_service_that_always_has_a_new_worker_gets_its_first_model():
    fleet = started()
    recycle(fleet, range(8), workers=4, cleanly=True)
    assert fleet.of_kind("model") and not texts(fleet)


def test_expected_nodes_that_never_come_are_an_incident_until_they_do():
    fleet = started(expected_nodes=2)
    fleet.start_node("a")
    serve(fleet, 50)
    assert not texts(fleet)
    serve(fleet, 50)
    fleet.restart()
    serve(fleet, 20)
    assert texts(fleet) == ["fewer than the 2 expected nodes have joined"]
    fleet.start_node("b")
    serve(fleet, 10)
    fleet.stop_node("b", cleanly=True)
    serve(fleet, 100)
    assert told(fleet) == ["opened", "closed"]


def test_one_dead_host_does_not_excuse_a_model_that_the_others_are_left_out_of():
    fleet = OnCall(timeout_s=4)
    fleet.feed_all(calm(rows=300).__getitem__)
    fleet.stop_node("n0", cleanly=False)
    fleet.reconfigure(with_watches(fleet.fleet, WATCH.replace(columns=("a", "b", "typo"))))
    fleet.wait(1)
    for name in fleet.nodes:
        fleet.push(name, calm(1, 300)[0] * [1, 1, np.nan])
    fleet.wait(40)
    assert texts(fleet) == ["covariance covers no host, so it is watching nothing"]


def test_a_lost_column_is_still_lost_after_a_restart_without_state():
    fleet = OnCall(timeout_s=4_000)
    fleet.feed_all(calm(rows=300).__getitem__)
    gappy = calm(1, 400)[0] * [1, np.nan, 1]
    fleet.push("n0", gappy)
    fleet.wait(1)
    fleet.stop_node("n0", cleanly=False)
    fleet.start_node("n0")
    fleet.wait(9_000)
    for rows in (gappy[:1], gappy):
        fleet.push("n0", rows)
        fleet.wait(1)
        assert [event.incident for event in fleet.firing()] == [1]
    fleet.push("n0", calm(1, 300)[0])
    fleet.wait(1)
    assert not fleet.firing()


@pytest.mark.parametrize("cleanly", [False, True])
def test_a_host_that_comes_back_without_a_column_and_without_state_pages(cleanly):
    fleet = OnCall(timeout_s=4_000)
    fleet.feed_all(calm(rows=300).__getitem__)
    fleet.stop_node("n0", cleanly=cleanly)
    fleet.start_node("n0")
    fleet.wait(9_000)
    fleet.push("n0", calm(1, 400)[0] * [1, np.nan, 1])
    fleet.wait(1)
    assert [event.text for event in fleet.firing()] == ["n0 has come back without b"]
    fleet.push("n0", calm(1, 300)[0])
    fleet.wait(1)
    assert not fleet.firing()


def test_a_finding_that_its_host_has_forgotten_is_not_called_a_recovery():
    fleet = OnCall(timeout_s=4_000)
    fleet.feed_all(calm(rows=300).__getitem__)
    fleet.find("n0")
    fleet.stop_node("n0", cleanly=False)
    fleet.start_node("n0")
    fleet.wait(9_000)
    fleet.push("n0", calm(1, 300)[0])
    fleet.wait(1)
    assert fleet.told()[-1].note == (
        "n0 has restarted or lost track of this, so it may not be over: a was 10, and last 25"
    )


@pytest.mark.parametrize("returns", [False, True])
def test_an_orderly_restart_of_a_stalled_node_resolves_nothing(returns):
    fleet = OnCall(timeout_s=20)
    fleet.feed_all(calm(rows=300).__getitem__)
    fleet.push("n0", calm(1, 100)[0] * np.nan)
    fleet.wait(1)
    fleet.stop_node("n0", cleanly=True)
    fleet.wait(30)
    if returns:
        fleet.start_node("n0")
        fleet.wait(100)
    assert set(fleet.pages()) == {(1, True)}
    if returns:
        fleet.push("n0", calm(1, 300)[0])
    fleet.wait(40)
    assert len(fleet.opened()) == 1 and not fleet.firing()
    assert fleet.told()[-1].note == (
        "n0 has complete rows again" if returns else "n0 left the fleet"
    )


def test_a_node_that_only_asks_to_join_is_not_counted_on():
    story = DriftStory(40, 0)
    fleet = OnCall(story.watch, 1, timeout_s=1)
    fleet.feed_all(lambda _: story.rows(40))
    (blind,) = (event for event in fleet.firing() if event.cause == "blind")
    fleet.start_node("late")
    fleet.network.kill(fleet.addresses["late"])
    del fleet.nodes["late"]
    fleet.wait(0.1)
    assert "late" in fleet.coordinator.membership.members
    fleet.monitor.collect_soon()
    fleet.wait(5)
    assert blind in fleet.firing()
