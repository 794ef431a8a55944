"""The adaptive clustering paper, claim by claim."""

import numpy as np
import pytest
from support.fleets import Rig
from support.threshold_cases import CASES, gain_of

from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.watches.threshold.clustering_paper import Cluster, partition
from eigenwatch.watches.threshold.gain import InformationGain
from eigenwatch.watches.threshold.watch import NORMS

TABLES = [
    ((0.80, 0.18, 0.019, 0.001), 0.0025),
    ((0.80, 0.16, 0.04, 0.0), 0.0025),
    ((0.6, 0.4, 0.0, 0.0), 0.0025),
    ((0.9, 0.0, 0.1, 0.0), 0.01),
    ((0.25, 0.25, 0.25, 0.25), 0.2),
    ((0.45, 0.05, 0.1, 0.4), 0.1),
    ((0.5, 0.0, 0.0, 0.5), 0.5),
    ((0.1, 0.3, 0.5, 0.1), 0.6),
]


def nearest_on_a_grid(table, level, norm, span):
    """Brute force: a grid over the three smallest cells, zoomed in on the nearest crossing."""
    above, largest = gain_of(table) > level, table.argmax()
    cube = np.stack(np.meshgrid(*[np.linspace(-1, 1, 31)] * 3)).reshape(3, -1)
    focus, nearest = np.delete(table, largest), np.inf
    for zoom in (1, 4, 16, 64):
        cells = (focus[:, None] + cube * span / zoom).clip(0)
        others = np.insert(cells, largest, 1 - cells.sum(axis=0), axis=0)
        others = others[:, (others.min(axis=0) >= 0) & ((gain_of(others) > level) != above)]
        lengths = np.linalg.norm(others - table[:, None], norm, axis=0)
        focus, nearest = np.delete(others[:, lengths.argmin()], largest), min(nearest, *lengths)
    return nearest


@pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)
@pytest.mark.parametrize(("table", "level"), TABLES)
def test_the_distance_to_the_boundary_is_tight_and_never_overestimated(table, level, norm):
    table, gain = np.array(table), InformationGain()
    assert gain.value(table) == pytest.approx(gain_of(table), abs=1e-15)
    distance = gain.radius(table, level, gain.value(table) > level, norm)
    brute = nearest_on_a_grid(table, level, norm, span=1.5 * distance)
    assert 0.85 * brute <= distance <= brute


def test_dissimilar_nodes_are_merged_and_alpha_prices_the_merger():
    histories = np.array([[1.0, 0], [0, 0.9], [-1, 0], [0, -0.9]]) * 1e-4
    assert partition(histories, 0.5, 2) == [0, 1, 0, 1]
    assert partition(histories, 1.0, 2) == [0, 1, 2, 3]


def test_like_nodes_and_nodes_without_history_stay_alone():
    assert partition(np.ones((4, 2)), 0.1, 2) == [0, 1, 2, 3]
    assert partition(np.zeros((3, 2)), 0.1, 2) == [0, 1, 2]


def test_even_a_free_merger_never_makes_a_single_cluster():
    histories = np.random.default_rng(0).normal(size=(9, 3))
    assert len(set(partition(histories - histories.mean(axis=0), 0.0, 1))) >= 2


class Scene(Rig):
    """Three nodes of one row each, whose |a - b| must stay above 1. It starts at 3."""

    def __init__(self, monkeypatch, **settings):
        self._said, tell = [], Switchboard.tell

        def listen(board, peer, message):
            if isinstance(message, WatchMessage):
                self._said.append((peer, message))
            tell(board, peer, message)

        monkeypatch.setattr(Switchboard, "tell", listen)
        super().__init__(CASES["lipschitz"].watch(1, Cluster(**settings)), nodes=3)
        self.move(3, 3, 3)

    def move(self, *values):
        """The tags of what is then said."""
        self._said.clear()
        self.feed_all(lambda index: np.array([[values[index], 0.0]]))
        return [message.tag for _, message in self._said]

    def constraints(self):
        return self._said[-1][1].grant


def test_a_node_is_silent_until_its_drift_reaches_the_distance(monkeypatch):
    scene = Scene(monkeypatch, weights=False, clustering=False)
    assert scene.constraints().radius == pytest.approx(2 / 2**0.5)
    assert scene.move(4.4, 1.6, 3) == []
    assert sorted(scene.move(4.5, 1.6, 3)) == sorted(
        ["violation", *3 * ["collect", "snapshot", "terms"]]
    )


def test_weights_follow_equation_4_10_at_every_step(monkeypatch):
    scene = Scene(monkeypatch, clustering=False)
    assert scene.move(3, 3.25, 4) == []
    scene.move(5, 3.5, 3)
    lengths = (1 / 2 + np.array([0, 0.25, 1])) / 2 + [2, 0.5, 0]
    assert scene.constraints().weights == pytest.approx(3 * lengths / lengths.sum())
    scene.move(5, 3.5, 6)
    lengths = lengths / 2 + [0, 0, 3]
    assert scene.constraints().weights == pytest.approx(3 * lengths / lengths.sum())


def test_opposite_drifts_balance_within_their_cluster(monkeypatch):
    scene = Scene(monkeypatch, weights=False, alpha=0.3)
    scene.move(5, 3, 1)
    assert scene.constraints().heads == (0, 1, 0)
    assert sorted(scene.move(9, 3, -3)) == ["correction", "drift", "poll"]
    assert scene.move(9.5, 3, -3) == []
    assert scene.move(9.5, 3, -4.5) == ["drift", "correction"]
    assert scene.move(9.5, 3, -12)[:3] == ["drift", "violation", "collect"]
    assert [verdict["above"] for verdict in scene.of_kind("verdict")] == [True, False]
