"""The change that the paper's check misses and the default one catches."""

import numpy as np
import pytest
from support.fleets import Rig

from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies
from eigenwatch.watches.covariance.eigen_paper.peer import Peer
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.watch import CovarianceWatch


@pytest.mark.parametrize("strategy", [Escrow(), Peer()], ids=lambda s: s.tag)
@pytest.mark.parametrize(
    ("check", "tolerance", "sees_the_turn"), [("leading", 0.02, False), ("covariance", 0.25, True)]
)
def test_leading_misses_a_turn_that_covariance_catches(strategy, check, tolerance, sees_the_turn):
    random = np.random.default_rng(0)
    rig = Rig(CovarianceWatch(COLUMNS, 5_000, tolerance, check, strategy=strategy), nodes=4)
    rig.feed_all(lambda _: galaxies(random, 5_000))
    rig.feed_all(lambda _: galaxies(random, 5_000, turn_degrees=90))
    assert bool(rig.of_kind("alert")) == sees_the_turn
    assert (rig.gap() > 5) != sees_the_turn
    rig.events.clear()
    rig.feed_all(lambda _: galaxies(random, 5_000, 90, spin_degrees=30))
    assert rig.of_kind("alert"), "both see the first axis move"


@pytest.mark.parametrize("strategy", [Escrow(), Peer()], ids=lambda s: s.tag)
def test_leading_falls_quiet_when_its_tolerance_is_below_rounding(strategy):
    random = np.random.default_rng(0)
    rig = Rig(CovarianceWatch(COLUMNS, 100, 0.25, "leading", strategy=strategy), nodes=3)
    for name in rig.names:
        rig.feed(name, random.normal(size=(100, 3)) * 1e9)
    rig.network.run_until(60)
    assert (rig.coordinator.state, rig.of_kind("alert")) == ("ok", [])
    assert rig.monitor.collections < 8
