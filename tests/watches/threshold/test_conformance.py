"""One suite over every function and every strategy."""

import numpy as np
import pytest
from support import chaos
from support.fleets import Rig
from support.threshold_cases import CASES, STRATEGIES

from eigenwatch.replay.simulator import Impairments
from eigenwatch.watches.threshold import escrow
from eigenwatch.watches.threshold.escrow import ThresholdZone, average_of
from eigenwatch.watches.threshold.watch import NORMS

EVERY_CASE = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
EVERY_STRATEGY = pytest.mark.parametrize(
    "strategy",
    [
        pytest.param(strategy, id=name, marks=pytest.mark.slow if "cluster" in name else ())
        for name, strategy in STRATEGIES.items()
    ],
)
HEATS = [*np.linspace(0, 1, 9), *np.linspace(1, 0, 9), 0, 0]


def truth(case, rig):
    return case.truth(np.concatenate([rig.tables[name] for name in rig.nodes]))


def wrong_verdicts(case, strategy, seed):
    """How often a quiet fleet is wrong. Windows start short, and rows land amid the talk."""
    random = np.random.default_rng(seed)
    impairments = Impairments(delay_s=(0, 10 ** random.uniform(-3, -0.5)))
    nodes, fanout = int(random.integers(3, 7)), int(random.integers(1, 5))
    rig = Rig(case.watch(40, strategy), nodes, fanout, seed, impairments)
    for name in rig.names:
        rows = case.rows(random, 40, 0)
        rows[random.random(40) < 0.3] = np.nan
        rig.feed(name, rows)
    wrong = 0
    for heat in np.repeat(HEATS, 2):
        for index in random.integers(nodes, size=nodes):
            rig.feed(rig.names[index], case.rows(random, int(random.integers(1, 12)), heat))
            rig.network.run_until(rig.network.now_s + random.uniform(0, impairments.delay_s[1]))
        rig.settle()
        said, value = rig.of_kind("verdict")[-1]["above"], truth(case, rig)
        wrong += said != (value > case.threshold) and abs(value - case.threshold) > 1e-12
    assert not rig.summary()["dropped_messages"]
    return wrong, [verdict["above"] for verdict in rig.of_kind("verdict")]


@EVERY_CASE
@EVERY_STRATEGY
def test_the_verdict_is_right_whenever_the_network_is_quiet(case, strategy):
    wrong, verdicts = wrong_verdicts(case, strategy, seed=list(CASES.values()).index(case))
    assert not wrong
    assert len(verdicts) >= 3
    assert verdicts == [bool(index % 2) for index in range(len(verdicts))]


def test_the_same_test_fails_if_the_root_ignores_what_it_lent(monkeypatch):
    cover = escrow.ThresholdLoan.cover

    def careless(loan, watch):
        return lambda part, share: share < 0 or cover(loan, watch)(part, share)

    monkeypatch.setattr(escrow.ThresholdLoan, "cover", careless)
    monkeypatch.setattr(escrow, "LENT_FRACTION", 5)
    assert any(wrong_verdicts(CASES["ratio"], STRATEGIES["escrow"], s)[0] for s in range(5))


def test_the_same_test_fails_with_an_overestimated_distance(monkeypatch):
    radius = ThresholdZone.radius
    monkeypatch.setattr(ThresholdZone, "radius", lambda zone, norm: 5 * radius(zone, norm))
    assert any(wrong_verdicts(CASES["ratio"], STRATEGIES["cluster-l2"], s)[0] for s in range(5))


@EVERY_CASE
@EVERY_STRATEGY
def test_with_a_band_the_verdict_turns_only_beyond_it(case, strategy):
    random, band = np.random.default_rng(0), 0.3 * case.threshold
    rig = Rig(case.watch(30, strategy, band), nodes=4, fanout=2)
    expected = []
    for step, heat in enumerate(HEATS):
        rig.step = step
        rig.feed_all(lambda _: case.rows(random, 15 if expected else 30, heat))  # noqa: B023
        shift = 0 if not expected else -band if expected[-1][1] else band
        above = truth(case, rig) > case.threshold + shift + 1e-12
        if not expected or above != expected[-1][1]:
            expected.append((step, above))
    assert [(verdict["step"], verdict["above"]) for verdict in rig.of_kind("verdict")] == expected
    assert len(expected) >= 3


@EVERY_CASE
@EVERY_STRATEGY
def test_far_from_the_threshold_the_fleet_is_nearly_silent(case, strategy):
    random = np.random.default_rng(0)
    rig = Rig(case.watch(1_000, strategy), nodes=4)
    rig.feed_all(lambda _: case.rows(random, 1_000, 1))
    seeding = rig.messages()
    for _ in range(20):
        rig.feed_all(lambda _: case.rows(random, 1, 1))
    assert rig.messages() - seeding <= 4


class Story:
    """For the fault runs: a function that jumps from one side of its threshold to the other."""

    def __init__(self, case, strategy, seed):
        self.watch = case.watch(chaos.WINDOW, strategy)
        self._case, self._random, self._heat = case, np.random.default_rng(seed), 0

    def change(self):
        self._heat = 1 - self._heat

    def rows(self, count):
        return self._case.rows(self._random, count, self._heat)

    def check(self, answer, rows):
        assert answer["above"] == (self._case.truth(rows) > self._case.threshold + 1e-12)


@EVERY_CASE
@EVERY_STRATEGY
def test_after_a_storm_no_verdict_is_repeated_or_missed(monkeypatch, case, strategy):
    monkeypatch.setattr(chaos, "STORIES", [lambda seed: Story(case, strategy, seed)])
    seed = 4 * list(CASES.values()).index(case) + list(STRATEGIES.values()).index(strategy)
    storm = chaos.Storm(seed)
    storm.run()
    own = storm.story.watch.name
    verdicts = [event["above"] for event in storm.rig.of_kind("verdict") if event["watch"] == own]
    assert (np.diff(verdicts)).all()


def averages(case, random, count):
    """Of a few rows each, so that empty cells are common."""
    for _ in range(count):
        window = case.watch(100).statistic.window(100)
        window.push(case.rows(random, int(random.integers(4, 60)), random.random()))
        yield average_of(window.value())


@EVERY_CASE
def test_a_zone_holds_its_centre_is_convex_and_stays_on_its_side(case):
    random, function = np.random.default_rng(0), case.watch(10).function
    level, points = case.threshold * 1.001, list(averages(case, random, 80))
    for centre in points[:20]:
        above = function.value(centre) > level
        inside = function.zone(centre, level, above)
        assert inside(centre)
        # A part may average far outside what any rows could.
        wild = [centre + random.uniform(-2, 2) * (point - centre) for point in points]
        members = [point for point in (*points, *wild) if inside(point)]
        assert all((function.value(point) > level) == above for point in points if inside(point))
        assert all(inside((a + b) / 2) for a, b in zip(members, members[::-1], strict=True))


@EVERY_CASE
@pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)
def test_no_average_within_the_radius_is_on_the_other_side(case, norm):
    random, function = np.random.default_rng(0), case.watch(10).function
    level, points = case.threshold * 1.001, list(averages(case, random, 60))
    for centre in points[:10]:
        above = function.value(centre) > level
        radius = function.radius(centre, level, above, norm)
        assert radius > 0
        for point in points[10:]:
            reach = min(1, 0.9999 * radius / (np.linalg.norm(point - centre, norm) or 1))
            assert (function.value(centre + reach * (point - centre)) > level) == above


@EVERY_CASE
@pytest.mark.parametrize("name", ["escrow", pytest.param("cluster-l2", marks=pytest.mark.slow)])
def test_the_verdict_is_right_as_windows_by_time_swell_and_drain(case, name):
    random, span_s, strategy = np.random.default_rng(0), 1_000.0, STRATEGIES[name]
    if name != "escrow":
        strategy = strategy.replace(shrinkage=0.1)
    watch = case.watch(10_000, strategy).replace(span_s=span_s)
    rig, dated = Rig(watch, nodes=3, fanout=2), []
    for step, heat in enumerate([0] * 4 + HEATS + [0] * 3):
        rig.network.run_until(now_s := (step + 1) * span_s / 3.5)
        for node in rig.names:
            count = 1 + random.poisson(15 * (1 + np.sin(step / 2)))
            dated.append((now_s, case.rows(random, count, heat)))
            rig.push(node, dated[-1][1])
        rig.settle()
        value = case.truth(np.concatenate([rows for at_s, rows in dated if at_s > now_s - span_s]))
        if step >= 4 and abs(value - case.threshold) > 1e-12:
            assert rig.of_kind("verdict")[-1]["above"] == (value > case.threshold)
    assert len(rig.of_kind("verdict")) >= 3
