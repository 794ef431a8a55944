"""Which findings share an incident, when it closes, and what a person can do about it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.on_call import START_S, OnCall

from eigenwatch.system.times import iso_date
from eigenwatch.watches.host.messages import Dismissal, OpenEpisodes, Series, Trace


@pytest.fixture
def fleet():
    return filled(OnCall(nodes=5, timeout_s=4_000))


def filled(fleet):
    fleet.feed_all(lambda _: fleet.random.normal(size=(300, 3)))
    return fleet


def gist(fleet):
    return [([n.name for n in i.nodes], i.columns[0].name) for i in fleet.open()]


def test_forty_hosts_with_one_trouble_get_one_incident_and_few_messages():
    fleet = filled(OnCall(nodes=40))
    for name in fleet.names:
        fleet.find(name)
    (incident,) = fleet.open()
    assert (incident.node_count, incident.priority) == (40, "high")
    assert incident.text == "n0, n1 and 38 others moved from their own history in a"
    assert len(fleet.told()) < 10


def test_hosts_that_all_fire_at_once_in_different_columns_are_one_storm():
    fleet = filled(OnCall(nodes=30))
    for index, name in enumerate(fleet.names):
        fleet.find(name, f"column{index}")
    assert [incident.node_count for incident in fleet.open()] == [30]
    assert fleet.open()[0].text.endswith("in column0, column1 and 28 others")
    fleet.wait(1_000)
    fleet.find("n0", "another", episode=1)
    assert len(fleet.open()) == 2


def test_a_large_incident_soon_stores_its_every_host():
    fleet = filled(OnCall(nodes=20))
    for name in fleet.names:
        fleet.find(name)
    sent = len(fleet.told())
    fleet.wait(10)
    fleet.restart()
    assert (len(fleet.open()[0].episodes), len(fleet.told())) == (20, sent)


@pytest.mark.parametrize(("later_s", "incidents"), [(10, 1), (1_000, 2)])
def test_a_restart_neither_ends_a_storm_nor_prolongs_it(fleet, later_s, incidents):
    for name in fleet.names[:4]:
        fleet.find(name, f"column of {name}")
    fleet.wait(later_s)
    fleet.restart()
    fleet.find("n4", "another")
    assert len(fleet.opened()) == incidents


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize("ended", [True, False])
@pytest.mark.parametrize("long", [True, False])
def test_a_host_that_leaves_and_comes_back_unwell_is_heard_again(fleet, alone, ended, long):
    for name in ("n0",) if alone else ("n0", "n1"):
        fleet.find(name)
    fleet.stop_node("n0", cleanly=True)
    fleet.wait(4 * fleet.fleet.settings.timeout_s if long else 10)
    fleet.start_node("n0")
    fleet.wait(10)
    fleet.feed("n0", fleet.random.normal(size=(300, 3)))
    fleet.find("n0", edition=int(ended), ended=ended)
    if not alone:
        fleet.find("n1", edition=1, ended=True)
    fleet.wait(1_000)
    assert len(fleet.open()) == (not ended)
    assert len(fleet.opened()) == 1 + (long and alone and not ended)


def test_an_open_incident_swallows_no_other_trouble(fleet):
    fleet.find("n0", "a", severity=50)
    fleet.find("n0", "c", episode=1)
    fleet.wait(301)
    fleet.find("n1", "b", severity=1.1)
    fleet.wait(1_000)
    fleet.find("n2", "a")
    assert gist(fleet) == [(["n0"], "a"), (["n0"], "c"), (["n1"], "b"), (["n2"], "a")]


def test_an_incident_says_what_was_expected_and_closes_when_its_last_host_is_well(fleet):
    fleet.find("n0", ago_s=20)
    fleet.find("n1", severity=3)
    (incident,) = fleet.open()
    assert [node.name for node in incident.nodes] == ["n1", "n0"]
    assert (incident.columns[0].expected, incident.columns[0].seen) == (10, 25)
    assert incident.began < iso_date(START_S)
    fleet.find("n1", edition=1, ended=True)
    fleet.wait(2_000)
    assert fleet.open()
    fleet.find("n0", edition=1, ended=True)
    fleet.find("n0", edition=0)  # a late copy
    assert fleet.open() == []


def test_the_evidence_is_the_worst_hosts_latest_trace(fleet):
    line = np.array([1.0, np.nan])
    for name, severity in (("n0", 3), ("n1", 2)):
        fleet.find(
            name, severity=severity, trace=Trace(line, None, (Series("a", line, line, line),))
        )
    fleet.find("n0", edition=1, severity=4)
    fleet.find("n1", edition=1, severity=9)
    assert [event["node"] for event in fleet.of_kind("evidence")] == ["n0", "n1"]
    assert fleet.of_kind("evidence")[-1]["series"][0]["seen"] == [1, None]


def test_troubles_that_are_told_late_keep_their_own_times(fleet):
    fleet.find("n0", ago_s=50_000, ended=True)
    fleet.find("n1", ago_s=9_000, ended=True)
    began = [event["began"][:16] for event in fleet.opened()]
    assert began == [iso_date(START_S - ago_s)[:16] for ago_s in (50_000, 9_000)]
    fleet.wait(1_000)
    assert fleet.open() == []


def test_an_unwell_host_that_dies_holds_its_incident_until_it_is_forgotten(fleet):
    fleet.find("n0")
    fleet.stop_node("n0", cleanly=False)
    fleet.wait(20_000)
    assert fleet.open()[0].waiting_for == ["n0"]
    fleet.coordinator.membership.forget("n0", "removed")
    fleet.wait(0)
    (closed,) = (e for e in fleet.of_kind("incident") if e["change"] == "closed" and e["watch"])
    assert (closed["incident"], closed["note"]) == (1, "n0 left the fleet")


def test_a_climbing_severity_is_recorded_at_once_and_sent_every_quarter_hour(fleet):
    for edition, severity in enumerate((4, 7, 10, 14)):
        fleet.find("n0", edition=edition, severity=severity)
        fleet.wait(310)
    assert {event["severity"] for event in fleet.of_kind("incident")} == {4, 7, 10, 14}
    assert [event.severity for event in fleet.told()] == [4, 10]
    fleet.wait(900)
    assert fleet.told()[-1].severity == 14


def test_an_acknowledged_incident_is_quiet_until_its_priority_rises(fleet):
    fleet.find("n0", severity=1.1)
    fleet.acknowledge(1)
    fleet.wait(1_000)
    fleet.find("n0", edition=1, severity=1.9)
    assert [event.note for event in fleet.told()] == [None, "acknowledged"]
    fleet.find("n0", edition=2, severity=9)
    last = fleet.told()[-1]
    assert (last.priority, last.acknowledged) == ("high", False)


def test_a_dismissal_resolves_at_once_and_hides_no_other_host(fleet):
    fleet.find("n0")
    fleet.dismiss(1)
    fleet.find("n0", edition=1, severity=1.9)
    assert fleet.open() == []
    fleet.find("n1")
    fleet.find("n0", edition=2, ended=True)
    assert fleet.pages() == [(1, True), (1, False), (2, True)]


def test_a_mute_covers_only_what_it_names_and_what_outlasts_it_is_then_told(fleet):
    fleet.mute(600, node="n[01]")
    fleet.mute(600, column="c")
    fleet.find("n0", "a")
    fleet.wait(301)
    fleet.find("n1", "b")
    fleet.find("n4", "c")
    fleet.find("n4", "c", edition=1, ended=True)
    assert [incident.muted for incident in fleet.open()] == [True, True]
    assert fleet.pages() == []
    fleet.find("n2", "b")
    assert fleet.pages() == [(2, True)], "the trouble has spread beyond the mute"
    fleet.wait(300)
    assert fleet.pages() == [(2, True), (1, True), (2, True)]


HOSTS = st.sampled_from(["n0", "n1", "n2"])
STEPS = st.one_of(
    st.tuples(st.just("find"), HOSTS, st.sampled_from("ab"), st.floats(1, 5), st.booleans()),
    st.tuples(st.just("wait"), st.sampled_from([1, 400, 2_000])),
    st.tuples(st.just("mute"), st.sampled_from([0, 500]), HOSTS),
    st.tuples(st.sampled_from(["acknowledge", "dismiss"]), st.integers(0, 2)),
    st.tuples(st.sampled_from(["kill", "leave"]), HOSTS),
    st.tuples(st.just("restart")),
)


@settings(max_examples=20)
@given(st.lists(STEPS, min_size=4, max_size=25))
def test_whatever_happens_each_incident_opens_once_and_every_page_is_resolved(steps):
    fleet, episodes = filled(OnCall(timeout_s=600)), {}
    for edition, (deed, *given_) in enumerate(steps):
        if deed == "find":
            name, column, severity, ended = given_
            episode = episodes.setdefault((name, column), edition)
            fleet.find(name, column, episode, edition, severity, ended=ended)
            if ended:
                del episodes[name, column]
        elif deed in ("acknowledge", "dismiss"):
            for incident in fleet.open()[given_[0] :][:1]:
                getattr(fleet, deed)(incident.incident)
        elif deed in ("kill", "leave"):
            if given_[0] in fleet.nodes:
                fleet.stop_node(given_[0], cleanly=deed == "leave")
        else:
            getattr(fleet, deed)(*given_)
    for name in sorted({*fleet.names} - fleet.nodes.keys()):
        fleet.start_node(name)
        fleet.wait(2_000)
        fleet.feed(name, fleet.random.normal(size=(300, 3)))
    for (name, column), episode in episodes.items():
        fleet.find(name, column, episode, len(steps), ended=True)
    fleet.wait(2_000)
    assert fleet.triage.incidents.rows == {}
    numbers = [event["incident"] for event in fleet.opened()]
    assert sorted(numbers) == list(range(1, len(numbers) + 1))
    assert fleet.firing() == fleet.alerts() == []


@pytest.mark.parametrize(("severity", "pages"), [(2.5, False), (4.0, True)])
def test_a_host_that_was_away_is_taught_a_dismissal_unless_it_is_much_worse(severity, pages):
    fleet, sent = OnCall(timeout_s=1), []
    fleet.find("n0", severity=1.5)
    fleet.stop_node("n0", cleanly=True)
    fleet.wait(5)
    fleet.dismiss(1)
    fleet.start_node("n0")
    fleet.coordinator.triage.take = lambda *news: None  # the test speaks for it
    fleet.wait(1)
    del fleet.coordinator.triage.take
    fleet.coordinator.board.tell = lambda node, message: sent.append(message.tag)
    fleet.find("n0", edition=1, severity=severity)
    fleet.triage.take(fleet.watch.name, OpenEpisodes("n0", fleet.watch.name, (0,)))
    fleet.wait(0)
    assert any(event.cause == "node" for event in fleet.firing()) == pages
    assert (Dismissal.tag in sent) != pages
