"""From rows to incidents, with both the hosts' detectors and the pooled model at work."""

import numpy as np
import pytest
from support.fleets import Rig, calm, write_tables
from support.live import LiveFleet

import eigenwatch
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.watches.covariance.watch import CovarianceWatch

WATCH = ("--columns", "a,b,c", "--window", 500, "--step", 5, "--json")


def story(outcome):
    told = outcome.events("incident")
    return [(e["change"], e["cause"]) for e in told if e["change"] != "updated"]


def test_a_burst_is_one_incident_and_its_leaving_the_window_is_none(cli, tmp_path):
    tables = calm()
    tables[1, 1_000:1_020, 2] *= 30
    outcome = cli("simulate", *write_tables(tmp_path, tables), *WATCH)
    assert story(outcome) == [("opened", "node"), ("closed", "node")]
    opened, *_, closed = outcome.events("incident")
    assert (opened["step"], opened["text"]) == (201, "host1 moved from its own history in c")
    assert closed["alerts"] > 1
    assert any(
        alert["step"] > 300 and alert["divergence"] > 0.3 for alert in outcome.events("alert")
    )


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["sick", "frozen"])
def test_one_host_among_forty_is_named_without_any_alert(cli, tmp_path, fault):
    tables = calm(nodes=40, rows=1_200)
    if fault == "sick":
        tables[17, 1_000:1_100, 1] += 3.5
    else:
        tables[17, 1_000:1_100] = tables[17, 999]
    paths = write_tables(tmp_path, tables)
    outcome = cli("simulate", *paths, *WATCH, "--step", 25, "--strategy", "escrow")
    assert outcome.events("alert") == []
    assert story(outcome) == [("opened", "node"), ("closed", "node")]
    opened = outcome.events("incident")[0]
    assert opened["step"] in (41, 42)
    assert opened["text"].startswith("host17 " + {"sick": "moved", "frozen": "repeats"}[fault])
    assert [column["name"] for column in opened["columns"][:1]] == ["b"] * (fault == "sick")


class Live(Rig):
    """Three nodes that each get ten rows a second."""

    def __init__(self, **rules):
        watch = CovarianceWatch(("a", "b"), 300)
        super().__init__(watch, 3, timeout_s=4, rules=IncidentRules(span=5, **rules))
        self.random = np.random.default_rng(0)
        self.stream(60)

    def stream(self, seconds, **scales):
        for _ in range(seconds):
            for name, node in self.nodes.items():
                if node.intakes and scales.get(name, 1):
                    self.feed(name, self.random.normal(size=(10, 2)) * [1, scales.get(name, 1)])
            self.network.run_until(self.network.now_s + 1)

    def open(self):
        return [incident.text for incident in self.coordinator.triage.incidents.states()]


def test_a_source_that_falls_silent_is_an_incident_until_rows_come_again():
    fleet = Live()
    fleet.stream(60, n1=0)
    assert fleet.open() == ["n1 has had no rows for 10s"]
    fleet.stream(2)
    assert fleet.open() == []


def test_a_vanished_host_closes_no_incident():
    fleet = Live(pin_first_model=True)
    fleet.stream(10, n2=8)
    assert sorted(fleet.open()) == [
        "b drifted from the baseline",
        "n2 moved from its own history in b",
    ]
    fleet.stop_node("n2", cleanly=False)
    fleet.stream(60)
    assert fleet.of_kind("model")[-1]["covariance"][1][1] < 1.3
    assert len(fleet.open()) == 3, "the third says that it is missing"
    fleet.start_node("n2")
    fleet.stream(25)
    assert len(fleet.open()) == 2, "it is still warming up"
    fleet.stream(30)
    assert fleet.open() == []
    assert len(fleet.of_kind("drifted")) == len(fleet.of_kind("recovered")) == 1


@pytest.mark.slow
async def test_a_live_fleet_is_advised_of_a_transform_and_python_sees_its_incident(daemons):
    fleet = LiveFleet(daemons)
    await fleet.start_coordinator()
    node = await fleet.start_node("x")
    rows = calm(1, 600)[0]
    rows[:, 0] = np.arange(600) + 0.1 * rows[:, 0]
    await node.write_rows(rows[:300])
    assert "--rate a" in (await fleet.coordinator.event("notice"))["text"]
    await node.write_rows(rows[300:] * [1, 50, 1])
    await fleet.coordinator.event("incident")
    told = [event async for event in eigenwatch.AsyncClient(fleet.url).incidents()]
    assert (told[0]["change"], told[0]["columns"][0]["name"]) == ("opened", "b")
