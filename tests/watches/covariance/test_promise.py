"""The promise over random trees, data and delays, for every strategy."""

import bisect

import numpy as np
import pytest
from support.fleets import Rig

from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies
from eigenwatch.protocol import escrow
from eigenwatch.replay.simulator import Impairments
from eigenwatch.watches.covariance.eigen_paper.peer import Peer
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.lean.root import Metric
from eigenwatch.watches.covariance.lean.slack import SlackBand
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.covariance.whitened import WhitenedZone

COLLECTING = [Escrow(), Peer(0.02, 0.03)]
STRATEGIES = pytest.mark.parametrize("strategy", [*COLLECTING, Lean()], ids=lambda s: s.tag)


def worst_gap(seed, strategy):
    """The furthest that the fleet strays from its model while quiet, in tolerances."""
    return (creeping if seed % 4 == 0 else wandering)(seed, strategy)


def creeping(seed, strategy):
    """The hardest case: one node spends the root's slack, and then all spend theirs alike."""
    random = np.random.default_rng(seed)
    nodes, base = int(random.integers(3, 8)), random.normal(size=(50, 2))
    base -= base.mean(axis=0)
    rig = Rig(CovarianceWatch(("a", "b"), 50, 0.3, strategy=strategy), nodes, seed=seed)
    variances, worst = np.ones(nodes), 0.0
    rig.feed_all(lambda _: base)
    for _ in range(3):
        alerts, unit = len(rig.of_kind("alert")), 0.3 * variances.mean()
        variances[0] += random.uniform(0.35, 0.44) * unit * nodes
        while len(rig.of_kind("alert")) == alerts:
            rig.feed_all(lambda index: base * np.sqrt(variances[index]))  # noqa: B023
            worst = max(worst, rig.gap() / 0.3)
            variances += 0.04 * unit
    return worst


def cornering():
    """As `creeping`, for lean: a search finds the largest jump that leaves the model standing."""
    base = np.resize([[-1.0], [1.0]], (50, 1))

    def after(jump):
        rig = Rig(CovarianceWatch(("a",), 50, 0.1, strategy=Lean()), nodes=12)
        rig.feed_all(lambda _: base)
        rig.feed_all(lambda index: base * np.sqrt(1 + 12 * 0.1 * jump * (index == 0)))
        return rig

    jump = bisect.bisect(range(32), False, key=lambda j: after(j / 64).monitor.rebuilds > 0) - 1
    rig, worst = after(jump / 64), 0.0
    for creep in np.arange(0.7, 1, 0.02):
        rig.feed_all(lambda i: base * np.sqrt(1 + 0.1 * (creep + 12 * jump / 64 * (i == 0))))  # noqa: B023
        worst = max(worst, rig.gap() / 0.1)
    return worst


def wandering(seed, strategy):
    random = np.random.default_rng(seed)
    columns, window = int(random.integers(1, 5)), int(random.integers(60, 200))
    tolerance = random.uniform(0.15, 0.6)
    watch = CovarianceWatch(tuple("abcd"[:columns]), window, tolerance, strategy=strategy)
    impairments = Impairments(delay_s=(0, 10 ** random.uniform(-3, -1)))
    rig = Rig(watch, int(random.integers(1, 10)), int(random.integers(1, 5)), seed, impairments)
    scales = 10.0 ** random.uniform(-6, 6, columns)
    means = random.normal(size=(len(rig.names), columns)) * random.uniform(0, 1)
    mixing = random.normal(size=(columns, columns))

    def rows(index, count):
        block = (random.normal(size=(count, columns)) @ mixing + means[index]) * scales
        block[random.random(count) < 0.05, 0] = np.nan
        return block

    rig.feed_all(lambda index: rows(index, window))
    worst = 0.0
    for _ in range(25):
        mixing += random.normal(size=mixing.shape) * 0.06
        means += random.normal(size=columns) * 0.04
        # Rows arrive while frames are in flight, and in the middle of collections.
        for index in random.integers(len(rig.names), size=2 * len(rig.names)):
            rig.feed(rig.names[index], rows(index, int(random.integers(1, 12))))
            rig.network.run_until(rig.network.now_s + random.uniform(0, impairments.delay_s[1]))
        rig.settle()
        assert rig.coordinator.state == "ok"
        worst = max(worst, rig.gap() / tolerance)
    if strategy in COLLECTING:
        assert all(alert["divergence"] >= tolerance / 3 for alert in rig.of_kind("alert"))
    assert not rig.summary()["dropped_messages"]
    return worst


@STRATEGIES
@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 20))]
)
def test_promise_holds_whenever_the_network_is_quiet(seed, strategy):
    assert worst_gap(seed, strategy) <= 1


@pytest.mark.parametrize("strategy", COLLECTING, ids=lambda s: s.tag)
def test_the_same_test_fails_with_a_loosened_zone(monkeypatch, strategy):
    contains = WhitenedZone.contains
    monkeypatch.setattr(WhitenedZone, "contains", lambda zone, offset: contains(zone, offset / 1.1))
    assert any(worst_gap(seed, strategy) > 1 for seed in range(20))


def test_lean_keeps_the_promise_with_little_to_spare():
    assert 0.93 < cornering() <= 1


def test_the_same_test_fails_if_the_lean_root_loosens_its_bound(monkeypatch):
    proves = Metric.proves
    monkeypatch.setattr(Metric, "proves", lambda y, extents, most: proves(y, extents, 1.1 * most))
    assert cornering() > 1


def test_the_same_test_fails_if_lean_nodes_take_more_slack(monkeypatch):
    holds = SlackBand.holds
    monkeypatch.setattr(SlackBand, "holds", lambda band, drift: holds(band, drift / 1.1))
    assert cornering() > 1


def test_the_same_test_fails_if_more_is_lent_than_was_set_aside(monkeypatch):
    begin = escrow.EscrowNode.begin

    def borrow_more(guard, epoch):
        begin(guard, epoch)
        guard._share *= 4

    monkeypatch.setattr(escrow.EscrowNode, "begin", borrow_more)
    assert any(worst_gap(seed, Escrow()) > 1 for seed in range(20))


@STRATEGIES
def test_a_turn_about_the_first_axis_raises_an_alert(strategy):
    random = np.random.default_rng(0)
    rig = Rig(CovarianceWatch(COLUMNS, 4_000, strategy=strategy.in_steps()), nodes=5, fanout=2)
    for _ in range(2):
        rig.feed_all(lambda _: galaxies(random, 4_000))
    assert not rig.of_kind("alert")
    rig.feed_all(lambda _: galaxies(random, 4_000, turn_degrees=20))
    assert rig.of_kind("alert")
    first, *_, last = (np.array(model["eigenvectors"]) for model in rig.of_kind("model"))
    turns = np.degrees(np.arccos((first * last).sum(axis=1)))
    assert turns == pytest.approx([0, 20, 20], abs=1.5)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [Escrow(), Lean()], ids=lambda s: s.tag)
def test_fifty_unlike_nodes_with_unchanging_data_fall_silent(strategy):
    random = np.random.default_rng(0)
    means = random.normal(size=(50, 3)) * 0.4
    rig = Rig(CovarianceWatch(("a", "b", "c"), 6_000, 0.3, strategy=strategy), nodes=50, fanout=50)
    rig.feed_all(lambda index: random.normal(size=(6_000, 3)) + means[index])
    seeding, steps = rig.messages(), 600
    for _ in range(steps):
        for name, mean in zip(rig.names, means, strict=True):
            rig.push(name, random.normal(size=(30, 3)) + mean)
        rig.settle()
    assert seeding == 3 * 50
    assert (rig.messages() - seeding) / 50 / steps < 0.001


def test_an_alert_names_the_column_and_the_nodes_that_moved():
    random = np.random.default_rng(0)
    rig = Rig(CovarianceWatch(("a", "b", "c"), 2_000, strategy=Escrow()), nodes=12, fanout=2)
    rig.feed_all(lambda _: random.normal(size=(2_000, 3)) * [1e3, 1, 1e-3])
    rig.feed_all(lambda i: random.normal(size=(2_000, 3)) * [1e3, 1, 3e-3 if i in (4, 9) else 1e-3])
    (alert,) = rig.of_kind("alert")
    assert alert["divergence"] == pytest.approx(2 * 8 / 12, rel=0.1)
    assert alert["columns"][0]["name"] == "c"
    assert alert["columns"][0]["share"] > 0.95
    assert len(alert["nodes"]) == 8
    assert {node["name"] for node in alert["nodes"][:2]} == {"n4", "n9"}
    assert 0.9 < sum(node["share"] for node in alert["nodes"][:2]) < 1


@pytest.mark.parametrize("fanout", [1, 16])
@pytest.mark.parametrize("strategy", [Escrow(), Lean().in_steps()], ids=lambda s: s.tag)
def test_a_burst_that_leaves_takes_no_blame_from_one_that_enters(strategy, fanout):
    tables = np.random.default_rng(0).normal(size=(3, 710, 2))
    tables[1, 400:410, 0] += 50
    tables[2, 700:710, 1] += 50
    rig = Rig(CovarianceWatch(("a", "b"), 300, strategy=strategy), 3, fanout)
    for start in range(0, 710, 10):
        rig.feed_all(lambda index, at=start: tables[index, at : at + 10])
    blamed = max(rig.of_kind("alert")[-3:], key=lambda alert: alert["divergence"])["nodes"][0]
    assert blamed["name"] == "n2" and blamed["share"] > 0.8


def test_a_seed_replays_exactly():
    def story(seed):
        random = np.random.default_rng(0)
        rig = Rig(CovarianceWatch(("a", "b"), 50), nodes=7, fanout=2, seed=seed)
        for scale in range(1, 6):
            rig.feed_all(lambda _: random.normal(size=(50, 2)) * scale)  # noqa: B023
        return rig.events, rig.summary(), rig.network.now_s

    assert story(1) == story(1) != story(2)
