"""What the pooled model pages for when no host speaks, and what it leaves alone."""

import numpy as np
import pytest
from support.fleets import Rig, calm, write_tables
from support.on_call import OnCall

from eigenwatch.models.moments import Moments
from eigenwatch.models.transforms import Transform
from eigenwatch.watches.covariance.conditions.memory import PastMoments, RecentMoments
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.covariance.whitened import Floor

WATCH = ("--columns", "a,b,c", "--window", 500, "--step", 5, "--json")


@pytest.fixture(autouse=True)
def _hosts_find_nothing(monkeypatch):
    monkeypatch.setattr("eigenwatch.watches.host.self_check.SelfCheck._tell", lambda *_: None)


def stream(fleet, tables, step=10, row_s=1):
    for start in range(0, len(tables[0]), step):
        fleet.feed_all(lambda index, at=start: tables[index][at : at + step])
        fleet.wait(step * row_s)


def test_a_collapse_in_variance_is_an_incident(cli, tmp_path):
    tables = calm()
    tables[:, 1_000:, 0] *= 0.01
    outcome = cli("simulate", *write_tables(tmp_path, tables), *WATCH)
    last = outcome.events("incident")[-1]
    assert (last["cause"], last["columns"][0]["name"]) == ("fleet", "a")
    assert last["severity"] > 1 > max(alert["divergence"] for alert in outcome.events("alert"))


def test_a_burst_in_the_very_first_window_leaves_without_an_incident():
    rig, rows = Rig(CovarianceWatch(("a", "b", "c"), 500), nodes=1), calm(1)[0]
    rows[:20] *= 10
    for batch in (rows[:500], rows[500:600]):
        rig.feed_all(lambda _, batch=batch: batch)
    assert rig.of_kind("alert") and not rig.of_kind("incident")
    rig.network.run_until(301)
    rig.feed_all(lambda _: rows[600:1_100] / 10)
    assert rig.of_kind("incident")


def test_an_incident_names_the_nodes_of_the_whole_move():
    rig, tables = Rig(CovarianceWatch(("a", "b", "c"), 2_500), nodes=3), calm()
    rig.feed_all(tables.__getitem__)
    for name, table, scale in zip(rig.names, tables, (2, 2.5, 3.5), strict=True):
        rig.feed(name, table * [scale, 1, 1])
        rig.settle()
    assert {node["name"] for node in rig.of_kind("incident")[-1]["nodes"]} == set(rig.names)


def test_slow_drift_rebuilds_the_model_and_tells_nobody(cli, tmp_path):
    tables = calm() * np.linspace(1, 2, 2_500)[:, None]
    outcome = cli("simulate", *write_tables(tmp_path, tables), *WATCH)
    assert len(outcome.events("alert")) > 5
    assert outcome.events("incident") == []


@pytest.mark.parametrize("hosts", [slice(1, 2), slice(None)])
def test_a_spike_pages_as_it_comes_and_not_as_it_leaves_the_window(hosts):
    fleet, tables = OnCall(span=20), calm(rows=1_000)
    tables[hosts, 400:410, 2] *= 30
    stream(fleet, tables)
    assert len(fleet.opened()) == 1
    assert fleet.of_kind("model")[-1]["covariance"][2][2] < 1.3 and fleet.open() == []


def test_the_fleet_does_not_page_again_for_a_burst_that_its_host_has_told():
    fleet, tables = OnCall(span=20), calm(rows=1_000)
    tables[1, 400:410, 2] *= 30
    stream(fleet, tables[:, :400])
    fleet.find("n1", "c", ended=True)
    stream(fleet, tables[:, 400:])
    assert [(event["cause"], event["nodes"][0]["name"]) for event in fleet.opened()] == [
        ("node", "n1")
    ]


@pytest.mark.parametrize("restart", [False, True])
def test_the_same_hour_every_day_is_learnt_and_another_hour_is_news(restart):
    watch = CovarianceWatch(("a", "b", "c"), 48)
    fleet, tables = OnCall(watch, nodes=2, level=1), calm(2, 5 * 144)
    rows = np.arange(5 * 144)
    tables[:, (rows % 144 >= 72) & (rows % 144 < 78), 0] += 40
    stream(fleet, tables[:, : 3 * 144], 6, row_s=600)
    learning = len(fleet.opened())
    if restart:
        fleet.restart()
    tables[:, -12:-6, 0] += 40
    stream(fleet, tables[:, 3 * 144 : -12], 6, row_s=600)
    assert len(fleet.opened()) == learning == 2
    stream(fleet, tables[:, -12:], 6, row_s=600)
    assert len(fleet.opened()) == learning + 1


@pytest.mark.parametrize(
    ("before", "after", "pages"), [(8e9, 8.08e9, 0), (8e9, 16e9, 1), (0, 1, 1)]
)
def test_a_flat_column_is_weighed_against_its_level(before, after, pages):
    fleet, tables = OnCall(), calm(rows=400)
    tables[:, :300, 2], tables[:, 300:, 2] = before, after
    stream(fleet, tables, 50)
    assert len(fleet.opened()) == pages


@pytest.mark.parametrize(("shift", "pages"), [(0, 0), (10, 1)])
def test_a_rolling_deploy_pages_only_if_it_moves_the_data(shift, pages):
    fleet = OnCall()
    fleet.feed_all(calm(rows=300).__getitem__)
    for name, rows in zip(fleet.names, calm(rows=300, seed=1), strict=True):
        fleet.stop_node(name, cleanly=True)
        fleet.start_node(f"new-{name}")
        fleet.wait(10)
        fleet.feed(f"new-{name}", rows + np.array([0, shift, 0]))
        fleet.wait(10)
    named = [(e["nodes"][0]["name"], e["columns"][0]["name"]) for e in fleet.opened()]
    assert named == [("new-n0", "b")] * pages


@pytest.mark.parametrize(("shift", "pages"), [(0, 0), (10, 1)])
@pytest.mark.parametrize("steps", ["+-+-+-", "+++---", "+ +-+-+-"])
def test_a_slow_deploy_that_starts_new_nodes_first_is_weighed_too(steps, shift, pages):
    """Each + starts a node and each - stops an old one. A space is a day's rest."""
    fleet, tables = OnCall(), iter(calm(nodes=7, rows=300))
    fleet.feed_all(lambda _: next(tables))
    old = iter(fleet.names)
    for index, step in enumerate(steps):
        fleet.wait(86_400 if step == " " else 1_000)
        if step == "-":
            fleet.stop_node(next(old), cleanly=True)
        elif step == "+":
            fleet.start_node(f"new{index}")
            fleet.wait(1)
            moved = shift * (" " not in steps[index:])
            fleet.feed(f"new{index}", next(tables) + np.array([0, moved, 0]))
        fleet.wait(1)
    assert len(fleet.opened()) == pages


@pytest.mark.parametrize(("drift", "pages"), [(0, 0), (0.1, 1)])
def test_members_that_come_and_go_hide_no_drift(drift, pages):
    fleet = OnCall(CovarianceWatch(("a", "b", "c"), 2_000), nodes=2)

    def rows(step):
        return fleet.random.normal([drift * step, 0, 0], size=(2_000, 3))

    fleet.feed_all(lambda _: rows(0))
    for step in range(1, 16):
        fleet.feed_all(lambda _, step=step: rows(step - 0.5))
        fleet.start_node("pod")
        fleet.wait(1)
        fleet.feed("pod", rows(step - 0.5))
        fleet.wait(1)
        fleet.feed_all(lambda _, step=step: rows(step))
        fleet.stop_node("pod", cleanly=True)
        fleet.wait(1)
    assert [event["columns"][0]["name"] for event in fleet.opened()] == ["a"] * pages
    assert len(fleet.of_kind("alert")) >= 3 * pages


def test_a_ramp_scores_the_same_at_any_width():
    severities = []
    for width in (38, 512):
        memory = RecentMoments(Floor(), PastMoments())
        for time in range(150):
            scatter = np.diag([np.exp(time / 150), *np.ones(width - 1)])
            memory.add(time, latest := Moments(1.0, np.zeros(width), scatter), span=96)
            before, floor = memory.span_ago(time, span=96)
        severities.append(memory.severities(before, latest, floor)[0])
    assert severities == pytest.approx([96 / 150] * 2, abs=0.05)


def test_a_notice_names_the_floor_that_would_show_a_broken_identity(cli, tmp_path):
    tables = calm(rows=700)
    tables[..., 1] = tables[..., 0] + tables[..., 1] * np.where(np.arange(700) < 600, 1e-4, 1e-2)
    paths = write_tables(tmp_path, tables)
    blind = cli("simulate", *paths, *WATCH)
    (notice,) = (e["text"] for e in blind.events("notice") if "floor" in e["text"])
    assert "a and b" in notice or "b and a" in notice
    assert blind.events("incident") == []
    advised = cli("simulate", *paths, *WATCH, *notice.split(": ")[-1].split()[:2])
    assert advised.events("incident")[0]["step"] == 121
    assert not any("floor" in event["text"] for event in advised.events("notice"))


@pytest.mark.parametrize("found_by_host", [False, True])
def test_after_a_dismissal_the_fleet_does_not_page_for_the_like(found_by_host):
    fleet, burst = OnCall(span=1), np.array([1, 1, 4])

    def lasts(*scales):
        for scale in scales:
            fleet.feed("n1", calm(1, 300, seed=len(fleet.events))[0] * scale)
            fleet.wait(2_000)

    fleet.feed_all(calm(rows=300).__getitem__)
    fleet.wait(10)
    if found_by_host:
        fleet.find("n1", "c", ended=True)
    lasts(burst, 1)
    fleet.dismiss(1)
    lasts(burst * [1, 1, 1.5], 1)
    assert len(fleet.opened()) == 1
    lasts([4, 1, 1])
    assert len(fleet.opened()) == 2


def test_a_dismissed_move_that_goes_much_further_pages_again():
    fleet = OnCall()
    for scale, pages in ((1, 0), (1.5, 1), (1.55, 1), (30, 2)):
        fleet.feed_all(lambda index, scale=scale: calm(rows=300)[index] * [scale, 1, 1])
        fleet.wait(10)
        assert len(fleet.opened()) == pages
        if scale == 1.5:
            fleet.dismiss(1)


@pytest.mark.parametrize("what", [{"kind": "frozen", "columns": ()}, {"kind": "gaps"}])
def test_dismissing_a_hosts_freeze_or_gaps_excuses_none_of_its_moves(what):
    fleet = OnCall()
    fleet.feed_all(calm(rows=300).__getitem__)
    fleet.find("n1", "c", ended=True, **what)
    fleet.dismiss(1)
    fleet.wait(2_000)
    fleet.feed("n1", calm(1, 300)[0] * [1, 1, 4])
    fleet.wait(1)
    assert [incident.text for incident in fleet.open()] == ["c moved sharply, mostly on n1"]


def test_bursting_hosts_become_routine_and_hide_no_move_of_the_fleet():
    fleet = OnCall(span=1)
    fleet.feed_all(calm(rows=300).__getitem__)
    for burst in range(5):
        for scale in (30, 1):
            fleet.wait(100)
            fleet.feed(f"n{burst % 3}", fleet.random.normal(size=(300, 3)) * [1, 1, scale])
    fleet.wait(100)
    assert len(fleet.opened()) == 3
    fleet.feed_all(lambda _: fleet.random.normal(size=(300, 3)) * [1.5, 1, 1])
    assert [incident.text for incident in fleet.open()] == ["a moved sharply"]


def test_what_was_expected_and_seen_is_in_the_users_units_and_stays_fresh():
    logged = (Transform("a", log1p=True),)
    fleet = OnCall(CovarianceWatch(("a", "b", "c"), 300, transforms=logged))
    for level in (1_000, 5_000, 3_000):
        fleet.feed_all(lambda _, level=level: fleet.random.normal([level, 0, 0], size=(300, 3)))
        fleet.wait(400)
    column = fleet.open()[0].columns[0]
    assert (column.expected, column.seen) == pytest.approx((1_000, 3_000), rel=0.01)
