"""What a person has dealt with hides nothing else, and nothing resolves until it is over."""

import numpy as np
import pytest
from support import drift_cases
from support.fleets import calm, with_watches
from support.on_call import WATCH, OnCall

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.protocol.incidents import MOST_HOSTS
from eigenwatch.watches.host.messages import Deviation, Finding, Moment


@pytest.fixture
def fleet():
    started = OnCall(nodes=4, timeout_s=4_000)
    started.feed_all(calm(4, 300).__getitem__)
    return started


def ill(**severities):
    total = sum(severities.values())
    columns = tuple(Deviation(name, s / total, 10.0, 10 + s, s) for name, s in severities.items())
    return {"columns": columns, "severity": max(severities.values())}


def subjects(fleet):
    return sorted((labels.get("node"), labels.get("column")) for labels in fleet.alerts())


@pytest.mark.parametrize("deed", ["mute first", "mute", "acknowledge"])
def test_another_column_of_the_same_host_is_news(fleet, deed):
    if deed == "mute first":
        fleet.mute(9_000, column="a")
    fleet.find("n0", **ill(a=60))
    fleet.acknowledge(1) if deed == "acknowledge" else fleet.mute(9_000, column="a")
    sent = len(fleet.told())
    fleet.find("n0", edition=1, **ill(a=60, b=1.5))
    (news,) = fleet.told()[sent:]
    assert (news.columns[0].name, news.muted, news.acknowledged) == ("b", False, False)
    assert ("n0", "b") in subjects(fleet)


def test_a_muted_column_hides_no_other_from_the_baseline():
    fleet = OnCall(pin_first_model=True, hold=0)
    fleet.mute(9_000, column="a")
    for scales, columns in (([1, 1, 1], []), ([60, 1, 1], []), ([60, 1, 3], ["c"])):
        fleet.feed_all(lambda index, scales=scales: calm(rows=300)[index] * scales)
        told = [event for event in fleet.firing() if event.cause == "baseline"]
        assert [event.columns[0].name for event in told] == columns


@pytest.mark.parametrize("deed", ["dismiss", "acknowledge"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_drift_that_grows_much_worse_is_news_again(deed, restart):
    fleet = OnCall(drift_cases.watch(500), timeout_s=4)

    def feed(heat):
        fleet.feed_all(lambda n: drift_cases.rows(np.random.default_rng(n), 500, (0, heat, 0)))
        fleet.wait(2)

    feed(0)
    feed(0.5)
    getattr(fleet, deed)(1)
    if restart:
        fleet.restart()
        fleet.wait(5)
    sent = len(fleet.told())
    feed(0.52)
    assert fleet.told()[sent:] == []
    feed(1)
    last = fleet.told()[-1]
    assert len(fleet.told()) > sent and last.change != "closed" and not last.acknowledged


def test_a_drift_that_spreads_from_one_replica_gains_an_alert_without_its_name():
    fleet = OnCall(drift_cases.watch(500))
    for heats in ((0, 0, 0), (0, 0, 1), (1, 1, 1)):
        fleet.feed_all(lambda n, heats=heats: drift_cases.rows(fleet.random, 500, (heats[n], 0, 0)))
    assert {labels.get("node") for labels in fleet.alerts()} == {"n2", None}


def test_what_people_did_to_each_host_outlives_a_restart(fleet):
    fleet.find("n0")
    fleet.acknowledge(1)
    fleet.mute(90_000, node="n0")
    fleet.wait(1_000)
    fleet.find("n1")
    fleet.dismiss(2)
    sent = fleet.told()
    fleet.restart()
    for name in ("n0", "n1"):
        fleet.find(name, edition=1)
    assert fleet.told() == sent
    assert [(i.incident, i.acknowledged, i.muted) for i in fleet.open()] == [(1, True, True)]


def test_a_new_level_that_is_taken_as_normal_is_not_called_a_recovery(fleet):
    fleet.find("n0")
    fleet.find("n0", edition=1, ended=True, settled=True)
    assert fleet.told()[-1].note == "n0 now takes the new level as normal: a was 10, and is 25"


def test_a_host_that_loses_a_column_has_one_incident_and_it_outlasts_a_restart_of_the_host(fleet):
    fleet.feed("n0", calm(1, 100)[0] * [1, np.nan, 1])
    fleet.wait(1)
    fleet.stop_node("n0", cleanly=False)
    fleet.wait(9_000)
    fleet.start_node("n0")
    fleet.wait(9_000)
    assert [event["cause"] == "missing" for event in fleet.opened()] == [False, True]
    assert [event.incident for event in fleet.firing()] == [1]
    fleet.feed("n0", calm(1, 300)[0])
    fleet.wait(1)
    assert fleet.firing() == fleet.alerts() == []


def test_a_model_that_covers_no_host_is_an_incident():
    fleet = OnCall(timeout_s=4)
    fleet.feed_all(calm(rows=300).__getitem__)
    fleet.reconfigure(with_watches(fleet.fleet, WATCH.replace(columns=("a", "b", "typo"))))
    fleet.wait(1)
    for name in fleet.names:
        fleet.push(name, calm(1, 300)[0] * [1, 1, np.nan])
    fleet.wait(20)
    assert [event.text for event in fleet.firing()] == [
        "covariance covers no host, so it is watching nothing"
    ]
    fleet.feed_all(calm(rows=300).__getitem__)
    fleet.wait(1)
    assert fleet.firing() == []


def test_a_fault_on_five_thousand_hosts_sends_little(fleet):
    names, began = [f"web{index}" for index in range(5_000)], Moment(1, fleet.date_s)
    members = fleet.coordinator.membership.members
    members |= {name: Member(Presence.NEW, ticks_left=10**9) for name in names}
    for first in range(0, len(names), 500):
        for name in names[first : first + 500]:
            what = "moved", 1.5, began, began, None, ill(a=1.5)["columns"]
            fleet.triage.take(WATCH.name, Finding(name, WATCH.name, 1, 0, *what))
        fleet.wait(0)
    fleet.wait(61)
    assert len(fleet.told()) <= 7 and fleet.told()[-1].node_count == 5_000
    assert len(fleet.alerts()) == 2 * (MOST_HOSTS + 1), "each at low priority, and at high"

    sent = len(fleet.told())
    members |= {name: Member(Presence.MISSING) for name in names}
    fleet.coordinator.membership.revision += 1
    fleet.wait(0)
    missing = [event for event in fleet.told()[sent:] if event.cause == "missing"]
    assert len(missing) == 100 and sum(event.node_count for event in missing) == 5_000


@pytest.mark.parametrize("others", [(0.25, 0), (0.2,), (0.1, 0.1, 0.1)])
def test_a_muted_replica_hides_no_lesser_drift_of_the_others(others):
    fleet = OnCall(drift_cases.watch(2_000), nodes=len(others) + 1)
    fleet.mute(90_000, node="n0")
    calm = (0,) * len(others)
    for shifts in ((0, *calm), (1, *calm), (1, *others)):
        assert not fleet.told()
        fleet.feed_all(lambda n, by=shifts: drift_cases.rows(fleet.random, 2_000, (by[n], 0, 0)))
        for _ in range(3):
            fleet.wait(301)
    (incident,) = fleet.firing()
    assert incident.nodes[0].name == "n0" and len(incident.nodes) > 1
