"""Groups of hosts: their own models and branches, their alerts' labels, and calls between them."""

from dataclasses import replace

import pytest
from support.fleets import with_watches
from support.on_call import WATCH, OnCall

from eigenwatch.coordinator.web.api import status
from eigenwatch.protocol.tree import Profile, Tag
from eigenwatch.system.errors import InputError

LEVELS = {"web": 0, "db": 100, "": 50}


def join(fleet, name, group=None):
    group = name.rstrip("0123456789") if group is None else group
    fleet.start_node(name, profile=Profile(group, (Tag("team", f"{group}-team"),)))
    fleet.wait(1)
    fleet.push(name, fleet.random.normal(LEVELS[group], 1, (300, 3)))
    fleet.wait(1)


def grouped(names=("web1", "web2", "web3", "db1", "db2"), **more):
    fleet = OnCall(nodes=0, fleet={"fanout": 2}, **more)
    fleet.reconfigure(replace(fleet.fleet, by_group=True))
    for name in names:
        join(fleet, name)
    return fleet


def models(fleet):
    watches = status(fleet.coordinator)["watches"]
    answers = {watch["name"]: watch["answer"] for watch in watches if watch["answer"]}
    return {name: round(answer["mean"][0]) for name, answer in answers.items()}


def test_each_group_has_its_own_model_and_its_own_branches():
    fleet = grouped()
    join(fleet, "lone", "")
    assert models(fleet) == {"covariance/web": 0, "covariance/db": 100, "covariance": 50}
    for node in status(fleet.coordinator)["nodes"]:
        assert (node["parent"] or node["name"])[:2] == node["name"][:2]
    assert fleet.coordinator.state == "ok"
    assert not fleet.told()


def test_a_watch_without_a_group_covers_all_and_one_with_a_group_only_its_own():
    fleet = OnCall(nodes=0)
    fleet.reconfigure(with_watches(fleet.fleet, WATCH, WATCH.replace(name="db", group="db")))
    for name in ("web1", "db1"):
        join(fleet, name)
    assert models(fleet) == {"covariance": 50, "db": 100}
    assert list(fleet.nodes["web1"].intakes) == ["covariance"]


def test_a_host_that_no_watch_covers_is_an_incident_until_one_does():
    fleet = OnCall(WATCH.replace(group="db"), nodes=0, timeout_s=20)
    for name in ("db1", "web1"):
        join(fleet, name)
    fleet.wait(100)
    said = "is in the group 'web', so no watch covers it"
    assert f"web1 {said}" in [event["text"] for event in fleet.of_kind("warning")]
    assert status(fleet.coordinator)["nodes"][1]["troubles"] == [said]
    fleet.restart()
    fleet.wait(100)
    assert [event.text for event in fleet.told()] == [f"web1 {said}"]
    fleet.reconfigure(with_watches(fleet.fleet, WATCH))
    fleet.wait(10)
    assert not fleet.firing()


def test_alerts_carry_the_group_and_tags_even_of_a_host_that_died_during_a_restart():
    fleet = grouped(timeout_s=20)
    fleet.find("web2", watch="covariance/web")
    routed = {"group": "web", "team": "web-team"}
    assert routed.items() < fleet.alerts()[0].items()
    assert fleet.told()[0].labels == routed
    fleet.stop_node("db2", cleanly=False)
    fleet.restart()
    assert models(fleet) == {"covariance/web": 0, "covariance/db": 100}
    fleet.wait(60)
    (missing,) = (labels for labels in fleet.alerts() if labels["node"] == "db2")
    assert (missing["group"], missing["team"]) == ("db", "db-team")


def test_a_group_takes_its_watch_with_it_and_a_host_that_moves_leaves_its_incident():
    fleet = grouped(("web1", "web2", "db1"), timeout_s=20)
    fleet.find("web2", watch="covariance/web")
    fleet.stop_node("db1", cleanly=True)
    fleet.stop_node("web2", cleanly=False)
    fleet.wait(60)
    assert list(models(fleet)) == ["covariance/web"]
    join(fleet, "web2", "db")
    assert not fleet.firing()
    assert "web2 left its group" in [event.note for event in fleet.told()]


@pytest.mark.parametrize("callers", [{}, {"db": {"web"}}, {"db1": {"web"}}, {"db": {"web1"}}])
def test_an_incident_spreads_to_another_group_only_along_calls(callers):
    fleet = grouped(callers=callers)
    fleet.find("web1", watch="covariance/web", severity=9)
    fleet.find("db1", watch="covariance/db", severity=2)
    named = [[node.name for node in state.nodes] for state in fleet.open()]
    assert named == ([["db1", "web1"]] if callers else [["web1"], ["db1"]])
    assert {(a["node"], a["group"]) for a in fleet.alerts()} == {("web1", "web"), ("db1", "db")}
    taught = []
    fleet.coordinator.board.tell = lambda node, m: taught.append((node, m.watch))
    fleet.dismiss(1)
    assert ("web1", "covariance/web") in taught
    assert (("db1", "covariance/db") in taught) == bool(callers)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("node", "x", "have that label"), ("a-b", "x", "Prometheus label"), ("team", "", "1 to")],
)
def test_a_tag_must_be_a_label_of_its_own(name, value, cause):
    with pytest.raises(InputError, match=cause):
        Tag(name, value)
