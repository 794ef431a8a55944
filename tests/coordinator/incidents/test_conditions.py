"""Thresholds, drifting features and missing nodes, in the one lifecycle."""

import numpy as np
import pytest
from support import drift_cases
from support.fleets import with_watches
from support.on_call import OnCall

from eigenwatch.watches.threshold.ratio import RatioWatch

SICK, WELL = (np.tile([errors, 10.0], (50, 1)) for errors in (5, 0))


def error_rate(nodes=2, **options):
    watch = RatioWatch("errors", "requests", window=50, threshold=0.1, **options)
    fleet = OnCall(watch, nodes, timeout_s=4)
    fleet.feed_all(lambda index: WELL if index else SICK)
    return fleet


def firing(fleet):
    names = sorted(event.alertname for event in fleet.firing())
    assert names == sorted(labels["alertname"] for labels in fleet.alerts())
    return [name.removeprefix("Eigenwatch") for name in names]


@pytest.mark.parametrize("restart", [False, True])
def test_the_death_of_the_failing_host_is_no_recovery(restart):
    fleet = error_rate()
    fleet.stop_node("n0", cleanly=False)
    fleet.wait(20)
    assert not fleet.of_kind("verdict")[-1]["above"]
    if restart:
        fleet.restart()
        fleet.wait(20)
    fleet.start_node("n0")
    fleet.wait(20)
    assert firing(fleet) == ["Threshold"], "it is back, but has no rows yet"
    fleet.feed("n0", SICK)
    fleet.wait(5)
    fleet.feed("n0", WELL)
    fleet.wait(5)
    assert fleet.pages() == [(1, True), (2, True), (2, False), (1, False)]


def test_below_pages_when_the_value_falls():
    fleet = error_rate(below=True)
    assert firing(fleet) == []
    fleet.feed_all(lambda _: WELL)
    assert [c.text for c in fleet.told()] == ["the ratio of errors to requests is not above 0.1"]
    fleet.feed_all(lambda _: SICK)
    assert firing(fleet) == []


def test_a_dismissed_threshold_stays_quiet_until_it_is_crossed_again():
    fleet = error_rate()
    fleet.dismiss(1)
    fleet.restart()
    fleet.wait(20)
    assert fleet.pages() == [(1, True), (1, False)]
    fleet.feed_all(lambda _: WELL)
    fleet.feed_all(lambda _: SICK)
    assert fleet.pages()[2:] == [(2, True)]


def test_an_acknowledgement_and_a_mute_outlive_the_coordinator():
    fleet = error_rate()
    fleet.acknowledge(1)
    fleet.mute(100, node="n1")
    fleet.restart()
    fleet.wait(20)
    fleet.stop_node("n1", cleanly=False)
    fleet.wait(20)
    assert [(i.acknowledged, i.muted) for i in fleet.open()] == [(True, False), (False, True)]
    assert firing(fleet) == ["Threshold"]
    fleet.wait(100)
    assert firing(fleet) == ["NodeMissing", "Threshold"]


def test_a_reload_that_drops_a_watch_closes_its_incident():
    fleet = error_rate()
    fleet.reconfigure(with_watches(fleet.fleet, fleet.watch.replace(name="other")))
    assert (fleet.told()[1].note, fleet.pages()[1]) == ("ratio is no longer watched", (1, False))


def test_a_dead_rack_is_urgent_once():
    fleet = error_rate(nodes=6)
    for name in fleet.names[1:]:
        fleet.stop_node(name, cleanly=False)
    fleet.wait(20)
    priorities = [incident.priority for incident in fleet.open() if incident.cause == "missing"]
    assert sorted(priorities) == ["high", "low", "low", "low", "low"]


def test_features_that_drift_together_are_one_incident_across_a_restart():
    fleet = OnCall(drift_cases.watch(500), timeout_s=4)

    def feed(*heats):
        fleet.feed_all(lambda _: drift_cases.rows(fleet.random, 500, heats))
        fleet.wait(1)

    feed(0, 0, 0)
    assert fleet.open() == []
    feed(0.5, 0, 0)
    feed(0.5, 1, 0)
    fleet.restart()
    fleet.wait(10)
    (incident,) = fleet.open()
    assert [column.name for column in incident.columns] == ["b", "a"]
    assert incident.columns[0].seen > 0.8 > 0.3 > incident.columns[0].expected
    feed(0.5, 0, 0)
    (incident,) = fleet.open()
    assert [column.name for column in incident.columns] == ["a"]
    assert incident.text.startswith("Drift in a")
    feed(0, 0, 0)
    assert (len(fleet.opened()), fleet.open(), firing(fleet)) == (1, [], [])


def test_a_dismissed_drift_hides_no_later_feature():
    fleet = OnCall(drift_cases.watch(500))

    def feed(*heats):
        fleet.feed_all(lambda _: drift_cases.rows(fleet.random, 500, heats))

    feed(0, 0, 0)
    feed(0.5, 0, 0)
    fleet.dismiss(1)
    feed(0.5, 0, 0)
    assert fleet.open() == []
    feed(0.5, 1, 0)
    assert [(i.incident, i.columns[0].name) for i in fleet.open()] == [(2, "b")]


def test_a_long_incident_does_not_remember_every_node_that_has_left():
    fleet = error_rate()
    for name in (f"pod{index}" for index in range(8)):
        fleet.start_node(name)
        fleet.wait(1)
        fleet.feed(name, SICK)
        fleet.stop_node(name, cleanly=True)
    fleet.wait(4 * fleet.fleet.settings.timeout_s)
    assert fleet.triage.incidents.rows[1].witnesses == {"n0", "n1"}


def test_a_drift_on_one_replica_names_it():
    fleet = OnCall(drift_cases.watch(500))
    for heat in (0, 1):
        fleet.feed_all(
            lambda n, heat=heat: drift_cases.rows(fleet.random, 500, (heat * (n == 2), 0, 0))
        )
    assert fleet.open()[0].text.endswith(", on n2")
    assert {labels["node"] for labels in fleet.alerts()} == {"n2"}
