"""New settings on a running fleet. All rows are generated."""

from dataclasses import replace

import numpy as np
import pytest
from support.fleets import Rig, with_watches

from eigenwatch.watches.covariance.watch import CovarianceWatch

WATCH = CovarianceWatch(("a", "b"), 100)
SHORT = CovarianceWatch(("a", "b"), 20, name="short")


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 2))


def models(rig):
    return [(model["watch"], model["cause"], model["rows"]) for model in rig.of_kind("model")]


@pytest.fixture
def rig():
    rig = Rig(WATCH, nodes=3, fanout=1, timeout_s=1)
    rig.network.run_until(3)
    rig.feed_all(lambda node: rows(100, node))
    return rig


def test_a_watch_added_in_front_leaves_the_other_its_windows_and_its_model(rig):
    answer, joined = rig.monitor.answer, rig.of_kind("member")
    rig.reconfigure(with_watches(rig.fleet, SHORT, WATCH))
    rig.settle()
    assert (rig.monitor.answer, rig.of_kind("member")) == (answer, joined)
    rig.feed_all(lambda node: rows(100, node)[:20])
    assert models(rig) == [("covariance", "seed", 300), ("short", "seed", 60)]
    rig.reconfigure(with_watches(rig.fleet, WATCH))
    rig.feed_all(lambda node: 5 * rows(50, node))
    assert rig.gap() <= WATCH.tolerance
    assert rig.coordinator.state == "ok"


def test_a_new_tolerance_seeds_at_once_from_the_same_windows(rig):
    rig.reconfigure(with_watches(rig.fleet, WATCH.replace(tolerance=0.5)))
    rig.settle()
    assert models(rig) == [("covariance", "seed", 300)] * 2
    assert rig.of_kind("model")[-1]["tolerance"] == 0.5


def test_a_fleet_may_run_with_no_watch_and_be_given_one(rig):
    rig.reconfigure(with_watches(rig.fleet))
    rig.settle()
    assert (rig.coordinator.state, rig.summary()["rows"]) == ("ok", 0)
    rig.reconfigure(with_watches(rig.fleet, SHORT))
    rig.settle()
    rig.feed_all(lambda node: rows(20, node))
    assert models(rig)[-1] == ("short", "seed", 60)


def test_a_missing_node_is_forgotten_in_time(rig):
    rig.reconfigure(replace(rig.fleet, forget_after_s=10))
    rig.stop_node("n2", cleanly=False)
    rig.network.run_until(rig.network.now_s + 9)
    assert rig.coordinator.state == "degraded"
    rig.network.run_until(rig.network.now_s + 5)
    assert (rig.coordinator.state, rig.of_kind("member")[-1]["change"]) == ("ok", "removed")
