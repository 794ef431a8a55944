"""What escrow does for a threshold beyond being right."""

import numpy as np
import pytest
from support.fleets import Rig
from support.threshold_cases import CASES, STRATEGIES

from eigenwatch.functions import Function, register
from eigenwatch.protocol.events import to_json
from eigenwatch.watches.threshold.plugins import FunctionWatch
from eigenwatch.watches.threshold.ratio import RatioWatch


def messages_per_change(rig, rows, steps):
    before = rig.messages()
    for _ in range(steps):
        rig.feed_all(lambda _: rows())
    return (rig.messages() - before) / steps / len(rig.names)


def test_it_reports_on_change_at_the_threshold_and_lends_again_beyond_it():
    random = np.random.default_rng(0)
    rig = Rig(RatioWatch("a", "b", 1, threshold=10), nodes=10)

    def near(value):
        return lambda: np.array([[value + random.normal(), 1]])

    messages_per_change(rig, near(10), 20)  # the first collection, and a few tries at lending
    assert 0.9 < messages_per_change(rig, near(10), 60) < 1.1
    assert len(rig.of_kind("verdict")) > 10
    assert messages_per_change(rig, near(30), 60) < 0.15
    assert rig.summary()["collections"] == 1


def test_a_zone_that_misses_its_own_centre_costs_only_messages():
    class Nowhere(Function):
        def value(self, average):
            return average[0]

        def zone(self, centre, level, above):
            return lambda point: False

    register("nowhere", Nowhere())
    rig = Rig(FunctionWatch("nowhere", ("a",), 1, threshold=2.5), nodes=3)
    for value in range(5):
        rig.feed_all(lambda _: np.array([[value * 1.0]]))  # noqa: B023
    assert [verdict["value"] for verdict in rig.of_kind("verdict")] == [0, 3]
    assert rig.messages() == 3 * 3 + 4 * 3


def test_a_verdict_without_a_collection_replaces_the_standing():
    rig = Rig(RatioWatch("a", "b", 1, threshold=1), nodes=2)
    rig.feed_all(lambda _: np.array([[0.0, 1]]))
    rig.feed_all(lambda _: np.array([[2.0, 1]]))
    monitor = rig.monitor
    assert monitor.collections == 1
    assert to_json(monitor.announcement) == rig.of_kind("verdict")[-1]
    assert monitor.watch.zone(monitor.answer.model.vector).above


@pytest.mark.parametrize("strategy", STRATEGIES.values(), ids=STRATEGIES)
def test_a_spike_that_has_left_the_windows_leaves_no_trace(strategy):
    rig = Rig(RatioWatch("a", "b", 3, 0.1, strategy=strategy), nodes=2)
    rig.feed_all(lambda _: np.array([[1e17, 1], [0.1, 1], [0.1, 1]]))
    for value, above in ((0.1001, True), (0.0999, False), (0.1001, True)):
        for _ in range(3):
            rig.feed_all(lambda _: np.array([[value, 1]]))  # noqa: B023
        assert rig.of_kind("verdict")[-1]["above"] == above


@pytest.mark.parametrize("strategy", STRATEGIES.values(), ids=STRATEGIES)
def test_a_fleet_that_starts_empty_rules_on_its_first_rows(strategy):
    rig = Rig(CASES["ratio"].watch(2, strategy), nodes=3, fanout=1)
    rig.feed_all(lambda _: np.full((2, 2), np.nan))
    assert not rig.of_kind("verdict")
    for row, value in (([0, 0], 0), ([1, 0], None), ([0, 10], 0.1)):
        rig.feed("n2", np.array([row], float))
        rig.settle()
        assert rig.of_kind("verdict")[-1]["value"] == value
    assert [verdict["above"] for verdict in rig.of_kind("verdict")] == [False, True, False]


@pytest.mark.parametrize("strategy", STRATEGIES.values(), ids=STRATEGIES)
@pytest.mark.parametrize("below", [False, True])
def test_an_end_to_all_requests_is_no_recovery(strategy, below):
    rig = Rig(RatioWatch("a", "b", 1, threshold=0.1, strategy=strategy, below=below), nodes=2)
    for row, above in (([0.7, 1.1], True), ([0, 0], not below), ([0, 1.3], False), ([0, 0], False)):
        rig.feed_all(lambda _, row=row: np.array([row], float))
        assert rig.of_kind("verdict")[-1]["above"] == above
