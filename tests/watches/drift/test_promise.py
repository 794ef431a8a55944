"""The drift watch's promise, in the simulator. All rows are generated."""

from dataclasses import replace

import numpy as np
import pytest
from support import chaos, drift_cases
from support.drift_cases import NAMES, distances
from support.fleets import Rig, with_watches
from support.on_call import OnCall

from eigenwatch.replay.simulator import Impairments
from eigenwatch.watches.drift import escrow
from eigenwatch.watches.drift.bins.codes import MISSING
from eigenwatch.watches.drift.maths.zone import Neighbourhood
from eigenwatch.watches.drift.survey import Survey


def drifted(rig):
    """By the events, which must alternate for each feature."""
    states = dict.fromkeys(NAMES, False)
    for event in rig.events:
        if event["event"] in ("drifted", "recovered") and event["watch"] == rig.watch.name:
            assert states[event["feature"]] == (event["event"] == "recovered")
            states[event["feature"]] = event["event"] == "drifted"
    return np.array(list(states.values()))


def broken(rig, pooled):
    zone, truth = rig.watch.zone(rig.monitor.answer.model.vector), distances(pooled)
    level, clearing = zone.levels.level(len(pooled)), zone.clearing(len(pooled))
    return np.where(drifted(rig), truth <= clearing, truth > level).sum()


def wrong_verdicts(seed, window=150):
    """Windows start empty, features heat and cool apart, and rows land amid the talk."""
    random = np.random.default_rng(seed)
    impairments = Impairments(delay_s=(0, 10 ** random.uniform(-3, -0.5)))
    nodes, fanout = int(random.integers(2, 7)), int(random.integers(1, 5))
    rig, wrong = Rig(drift_cases.watch(window), nodes, fanout, seed, impairments), 0
    for step in range(150):
        heats = 0.5 * np.sin(step / 24 - np.arange(3)).clip(0)
        for index in random.integers(nodes, size=nodes):
            rig.feed(rig.names[index], drift_cases.rows(random, random.integers(1, 12), heats))
            rig.network.run_until(rig.network.now_s + random.uniform(0, impairments.delay_s[1]))
        rig.settle()
        wrong += broken(rig, np.concatenate(list(rig.tables.values())))
    assert not rig.summary()["dropped_messages"]
    return wrong, rig


@pytest.mark.parametrize("seed", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 1))])
def test_every_verdict_is_right_whenever_the_network_is_quiet(seed):
    wrong, rig = wrong_verdicts(seed)
    assert not wrong
    assert len(rig.of_kind("drifted")) == 3 and rig.of_kind("recovered")


@pytest.mark.slow
def test_the_same_test_fails_if_a_node_holds_back_more_than_its_loan(monkeypatch):
    uncovered = escrow.DriftNode._uncovered
    monkeypatch.setattr(
        escrow.DriftNode, "_uncovered", lambda n, zone, held, s: uncovered(n, zone, held, 9 * s)
    )
    assert any(wrong_verdicts(seed)[0] for seed in range(3))


@pytest.mark.slow
def test_the_promise_holds_as_windows_by_time_swell_and_drain():
    random, span_s = np.random.default_rng(0), 1_000.0
    rig, dated = Rig(drift_cases.watch(10_000, span_s=span_s), nodes=4, fanout=2), []
    for step in range(160):
        rig.network.run_until(now_s := (step + 1) * span_s / 19.5)
        for name in rig.names:
            count = random.poisson(12 * (1.02 + np.sin(step / 9)))
            dated.append((now_s, drift_cases.rows(random, count, 0.4 * (40 < step < 100))))
            rig.push(name, dated[-1][1])
        rig.settle()
        pooled = np.concatenate([rows for at_s, rows in dated if at_s > now_s - span_s])
        assert not broken(rig, pooled)
    assert len(rig.of_kind("drifted")) == len(rig.of_kind("recovered")) == 3


@pytest.mark.slow
def test_the_promise_holds_in_segments_that_come_and_go(seed=0):
    random = np.random.default_rng(seed)
    reference = dict(zip(NAMES, drift_cases.REFERENCE.T, strict=True))
    reference["shop"] = (random.random(2_000) < 0.3).astype(float)
    watch = drift_cases.fitted(reference, 300, dict.fromkeys(NAMES, "category"), "shop")
    rig, seen = Rig(watch, 4, 2, seed, Impairments(delay_s=(0, 0.05))), set()
    for step in range(150):
        shares = np.array([1, 0.4, 0.5 * (step // 35 % 2)])
        for name in rig.names:
            shops = random.choice(3, random.integers(1, 25), p=shares / shares.sum())
            calm, hot = (drift_cases.rows(random, len(shops), h) for h in (0, step // 25 % 2 / 2))
            rig.feed(name, np.column_stack((np.where(shops[:, None] > 0, hot, calm), shops)))
        rig.settle()
        zone = watch.zone(rig.monitor.answer.model.vector)
        counts = watch.histograms.count(np.concatenate(list(rig.tables.values())))
        assert (zone.verdicts(counts) == zone.drifted).all()
        seen |= {watch.histograms.features[at].segment for at in np.flatnonzero(zone.drifted)}
    assert seen - {""} == {"shop=1", "shop=other"} and rig.of_kind("recovered")


def test_a_neighbourhood_is_convex_and_keeps_the_verdict():
    random, watch = np.random.default_rng(0), drift_cases.watch(100)
    heats = random.random((120, 3)) / 2
    points = [watch.histograms.count(drift_cases.rows(random, 400, heat)) for heat in heats]
    calm = replace(watch.zone(None), assumed=1)
    for centre in points[:12]:
        zone = calm.concluded(centre, 0)
        around = Neighbourhood(zone, centre)
        assert around.holds(centre)[around.margins > 0].all()
        for a, b in zip(points, points[::-1], strict=True):
            assert (zone.verdicts(a) == zone.drifted)[around.holds(a)].all()
            assert around.holds(a + b)[around.holds(a) & around.holds(b)].all()


def test_far_from_the_levels_the_fleet_is_nearly_silent():
    random, rig = np.random.default_rng(0), Rig(drift_cases.watch(1_000), nodes=4)
    rig.feed_all(lambda _: drift_cases.rows(random, 1_000, [0, 0, 1]))
    seeding = rig.messages()
    for _ in range(25):
        rig.feed_all(lambda _: drift_cases.rows(random, 1, [0, 0, 1]))
    assert rig.messages() - seeding <= 4


@pytest.mark.slow
def test_a_deploy_of_new_names_is_no_recovery_and_is_watched_from_its_first_rows():
    random, rig = np.random.default_rng(0), Rig(drift_cases.watch(500), nodes=4)
    rig.feed_all(lambda _: drift_cases.rows(random, 500, [0.12, 0, 0]))
    assert drifted(rig).tolist() == [True, False, False]
    for name in rig.names:
        rig.stop_node(name, cleanly=True)
        rig.settle()
    rig.names = [f"new{index}" for index in range(4)]
    for name in rig.names:
        rig.start_node(name)
    rig.settle()
    for _ in range(5):
        rig.feed_all(lambda _: drift_cases.rows(random, 10, [0.12, 1, 0]))
    assert drifted(rig).tolist() == [True, True, False] and not rig.of_kind("recovered")


def test_a_new_reference_starts_every_window_and_verdict_afresh():
    random, rig = np.random.default_rng(0), Rig(drift_cases.watch(200), nodes=3)
    rig.feed_all(lambda _: drift_cases.rows(random, 200, 1))
    assert len(rig.of_kind("drifted")) == 3
    shipped = dict(zip(NAMES, drift_cases.rows(random, 2_000, 0.5).T, strict=True))
    rig.reconfigure(with_watches(rig.fleet, drift_cases.fitted(shipped, 200)))
    rig.settle()
    rig.feed_all(lambda _: drift_cases.rows(random, 100, 0.5))
    assert len(rig.of_kind("reference")) == 2 and len(rig.of_kind("drifted")) == 3
    latest = rig.of_kind("distances")[-1]
    assert latest["rows"] <= 300 and not any(one["drifted"] for one in latest["features"])


@pytest.mark.parametrize("nodes", [1, 5])
def test_a_drifts_severity_is_followed_as_it_grows_eases_and_grows_again(nodes):
    random, rig = np.random.default_rng(0), Rig(drift_cases.watch(1_000 // nodes), nodes, fanout=2)
    worsenings = []
    for heat in (0, 0.3, 1, 0.3, 1):
        for _ in range(25):
            rig.feed_all(lambda _, heat=heat: drift_cases.rows(random, 50 // nodes, [heat, 0, 0]))
            told = rig.of_kind("distances")[-1]["features"][0]
            truth = distances(np.concatenate(list(rig.tables.values())))[0]
            assert truth < 0.1 or 1 / 1.6 < told["distance"] / truth < 1.6
        worsenings.append(len(rig.of_kind("worsened")))
    assert len(rig.of_kind("drifted")) == 1
    assert worsenings[1] < worsenings[2] == worsenings[3] < worsenings[4]


def test_the_first_windows_wait_for_those_of_slower_replicas():
    random = np.random.default_rng(0)
    rig = Rig(Survey(NAMES, ("",) * 3, 400), nodes=2)
    for _ in range(12):
        rig.feed_all(lambda node: drift_cases.rows(random, 100 - 25 * node, node))
    assert [event["rows"] for event in rig.of_kind("reference")] == [800]
    assert not rig.of_kind("drifted")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_after_a_storm_no_drift_is_repeated_or_missed(seed):
    storm = chaos.Storm(seed, "drift")
    storm.run()
    assert drifted(storm.rig).tolist() == [
        f.drifted for f in storm.rig.monitor.announcement.features
    ]


def test_windows_too_short_to_show_any_drift_are_an_incident_until_the_fleet_grows():
    random, fleet = np.random.default_rng(0), OnCall(drift_cases.watch(50), nodes=1)
    fleet.feed_all(lambda _: drift_cases.rows(random, 50))
    (incident,) = fleet.opened()
    assert incident["cause"] == "blind" and "longer --window" in incident["text"]
    for name in "ab":
        fleet.start_node(name)
        fleet.wait(1)
        fleet.feed(name, drift_cases.rows(random, 50))
    fleet.wait(1)
    assert fleet.of_kind("incident")[-1]["change"] == "closed"


def test_a_window_by_time_that_pools_too_few_rows_is_an_incident_but_a_quiet_night_is_not():
    fleet = OnCall(drift_cases.watch(1_000, span_s=3_600), nodes=1)

    def serve(hours, rows):
        for _ in range(2 * hours):
            fleet.push("n0", drift_cases.rows(fleet.random, rows))
            fleet.wait(1_800)
        return [event.change for event in fleet.told() if event.cause == "blind"]

    assert serve(1, 10) == [] and serve(2, 10) == ["opened"]
    fleet.restart()
    assert serve(1, 10) == ["opened"] and serve(1, 50) == ["opened", "closed"]
    assert len(serve(12, 10)) == 2 and len(serve(14, 10)) == 3


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("change", [{"least": 0.006}, {"window": 600}])
def test_tuning_a_watch_does_not_take_a_drift_as_its_reference(restart, change):
    survey = Survey(NAMES, ("",) * 3, 400)
    fleet = OnCall(survey, nodes=1, timeout_s=20)

    def feed(heat):
        fleet.push("n0", drift_cases.rows(fleet.random, 600, (heat, 0, 0)))
        fleet.wait(5)

    feed(0), feed(1)
    tuned = with_watches(fleet.fleet, survey.replace(**change))
    if restart:
        fleet.fleet = tuned
        fleet.restart()
    else:
        fleet.reconfigure(tuned)
    fleet.wait(40)
    feed(1)
    assert [event.columns[0].name for event in fleet.firing()] == ["a"]
    assert all(getattr(fleet.monitor.watch, name) == value for name, value in change.items())


def test_a_feature_that_the_first_windows_give_no_bins_is_an_incident():
    random, fleet = np.random.default_rng(0), OnCall(Survey(NAMES, ("",) * 3, 400), nodes=1)
    fleet.feed_all(lambda _: np.where([0, 1, 0], MISSING, drift_cases.rows(random, 400)))
    fleet.wait(1)
    (incident,) = fleet.opened()
    assert incident["cause"] == "blind" and "b could be given no bins" in incident["text"]
