"""Section 6 of the eigen paper, claim by claim."""

import itertools

import numpy as np
import pytest
from support.fleets import FOREVER_S, Rig

from eigenwatch.models.moments import Eigenstate, Moments
from eigenwatch.models.zone import INSIDE
from eigenwatch.protocol.monitor.convergecast import Pool
from eigenwatch.protocol.monitor.strategy import Epoch
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.watches.covariance.eigen_paper.leading import LeadingZone
from eigenwatch.watches.covariance.eigen_paper.peer import Gossip, Opening, Peer, PeerNode
from eigenwatch.watches.covariance.watch import CovarianceWatch

WINDOW = 60
NEVER_REBUILD = Peer(bucket_s=0.01, mitigation_s=FOREVER_S)


def leading_zone(rows, tolerance=1.0):
    model = Moments.of(rows)
    return LeadingZone(model, Eigenstate.of(model.covariance).vectors[0], tolerance)


def monitors(machine):
    return getattr(machine, "monitors", None) or machine._monitors


def guards(rig):
    machines = {None: rig.coordinator, **rig.nodes}
    return {name: monitors(machine)[rig.watch.name].guard for name, machine in machines.items()}


def knowledge(guard):
    return guard.own + guard.received.sum(axis=0)


def run_until_silent(rig):
    """As `settle`, but leaves the mitigation timers pending."""
    while True:
        before = rig.messages()
        rig.network.run_until(rig.network.now_s + 0.1)
        if rig.messages() == before and not rig.network.in_flight:
            return


def test_6_1_the_covariance_decomposes_over_nodes():
    parts = np.split(np.random.default_rng(0).normal(size=(90, 3)) + np.arange(90)[:, None], 3)
    pooled = sum(map(Moments.of, parts), Moments.empty(3))
    assert pooled.covariance == pytest.approx(np.cov(np.vstack(parts).T, bias=True))


def test_6_3_the_two_instances_are_the_mean_and_the_residual_in_raw_units():
    before, after = np.random.default_rng(0).normal(size=(2, 50, 3)) * [30, 2, 1]
    values, vectors = np.linalg.eigh(np.cov(before.T, bias=True))
    shifted = after - before.mean(axis=0)
    residual = shifted.T @ shifted / 50 @ vectors[:, -1] - values[-1] * vectors[:, -1]
    zone = leading_zone(before)
    offset = zone.embed(Moments.of(after).pack())[1:] / 50
    assert offset[:3] == pytest.approx(shifted.mean(axis=0))
    assert np.abs(offset[3:]) == pytest.approx(np.abs(residual))
    assert zone.distance(offset) == pytest.approx(np.linalg.norm(residual))


def test_6_2_2_regions_are_convex_and_the_verdict_is_constant_in_each():
    random = np.random.default_rng(0)
    zone = leading_zone(random.normal(size=(20, 2)))
    by_region = {}
    for point in random.normal(size=(3_000, 4)):
        by_region.setdefault(zone.region(point), []).append(point)
    ties = by_region.pop(None)
    assert all(1 < zone.distance(point) < 1.1 for point in ties)
    assert len(by_region) > 50
    for region, points in by_region.items():
        assert {zone.distance(point) <= 1 for point in points} == {region == INSIDE}
        assert all(zone.region((a + b) / 2) == region for a, b in itertools.pairwise(points))


@pytest.mark.parametrize(("check", "tolerance"), [("leading", 0.5), ("covariance", 0.4)])
@pytest.mark.parametrize("seed", range(4))
def test_theorems_6_1_and_6_2_every_peer_reaches_the_true_verdict(seed, check, tolerance):
    random = np.random.default_rng(seed)
    watch = CovarianceWatch(("a", "b"), WINDOW, tolerance, check, strategy=NEVER_REBUILD)
    rig = Rig(watch, nodes=9, fanout=int(random.integers(1, 4)), seed=seed)
    for name in rig.names:
        rig.feed(name, random.normal(size=(WINDOW, 2)))
    verdicts = set()
    for turn, scale in enumerate([1, 1.05, 2, 1.15, 1, 0.3, 1, 1, 3, 1]):
        if turn == 4:
            rig.stop_node(rig.coordinator.membership.top()[0], cleanly=True)
        if turn == 7:
            rig.start_node("late")
        rig.network.run_until(rig.network.now_s + 1)
        for name in rig.nodes:
            rig.feed(name, random.normal(size=(WINDOW, 2)) * scale + random.normal(size=2) * 0.2)
        run_until_silent(rig)

        zone = watch.zone(rig.monitor.answer.model.vector)
        whole = zone.embed(Moments.of(np.vstack([rig.tables[n] for n in rig.nodes])).pack())
        region = zone.region(whole[1:] / whole[0])
        for guard in guards(rig).values():
            known = knowledge(guard)
            assert zone.region(known[1:] / known[0]) == region
            assert guard.flagged == (region != INSIDE)
            if region is None:
                assert known == pytest.approx(whole)
        verdicts.add(region == INSIDE)
    assert verdicts == {True, False}


class Lone:
    """One peer under a parent that the test plays."""

    def __init__(self, settings):
        self.zone = leading_zone(np.array([[-1.0], [1.0]]))
        self.guard, self.told = PeerNode(settings), []
        tell = lambda peer, message: self.told.append(message.part)  # noqa: E731
        agreed, start = ((0, 1), np.empty(0), self.zone, Opening(10.0)), np.zeros(3)
        self.guard.begin(Epoch(None, *agreed, start, Pool(start), {}, tell))

    def check(self, own, now_s=0.0):
        self.guard.check(lambda: np.array(own, float), True, now_s)


@pytest.mark.parametrize(
    ("own", "silent"),
    [
        pytest.param((20, 5, 0), True, id="held inside"),
        pytest.param((10, 0, 0), True, id="held empty"),
        pytest.param((10, 1, 0), False, id="held has a sum and no weight"),
        pytest.param((9, 0, 0), False, id="held has a negative weight"),
        pytest.param((20, 11, 0), False, id="held outside"),
    ],
)
def test_6_2_2_the_stopping_rule(own, silent):
    peer = Lone(Peer())
    peer.check(own)
    assert (not peer.told) == silent
    known, agreement = knowledge(peer.guard), peer.guard.sent[0] + peer.guard.received[0]
    assert all(map(peer.zone.fits, (known, agreement, known - agreement)))


def test_6_3_in_a_tie_a_peer_sends_all_that_the_neighbour_did_not_give_it():
    peer = Lone(Peer())
    peer.zone.region = lambda offset: None
    peer.guard.receive(PARENT, Gossip(0, 1, np.array([7.0, 1.0, 2.0])))
    peer.check((20, 5, 3))
    assert np.array_equal(peer.told, [[20, 5, 3]])


def test_6_3_the_leaky_bucket_delays_a_message_and_does_not_lose_it():
    peer = Lone(Peer(bucket_s=5, mitigation_s=100))
    peer.check((20, 11, 0), now_s=1)
    peer.check((20, -15, 0), now_s=2)
    assert (len(peer.told), peer.guard.deadline_s) == (1, 6)
    peer.check((20, -15, 0), now_s=6)
    assert len(peer.told) == 2


@pytest.mark.parametrize(("lasts_s", "alerts"), [(4, 0), (7, 1)])
def test_algorithm_6_2_only_a_flag_that_outlasts_the_mitigation_time_rebuilds(lasts_s, alerts):
    random = np.random.default_rng(0)
    rig = Rig(CovarianceWatch(("a", "b"), WINDOW, strategy=Peer(0.01, 5)), nodes=6, fanout=2)
    calm = random.normal(size=(6, WINDOW, 2))
    rig.feed_all(calm.__getitem__)
    for name, rows in zip(rig.names, calm, strict=True):
        rig.feed(name, 3 * rows)
    rig.network.run_until(rig.network.now_s + lasts_s)
    assert len(rig.of_kind("alert")) == alerts
    if alerts:
        assert rig.gap() < 1e-9
        assert not any(guard.flagged for guard in guards(rig).values())
        assert not guards(rig)[None].own.any()
    else:
        rig.feed_all(calm.__getitem__)
        assert not rig.of_kind("alert")


def test_a_deep_tree_of_unlike_nodes_falls_quiet_although_it_is_slower_than_the_mitigation_time():
    random = np.random.default_rng(0)
    rig = Rig(CovarianceWatch(("a", "b"), WINDOW, strategy=Peer(0.5, 0.1)), nodes=15, fanout=2)
    for name in rig.names:
        rig.feed(name, random.normal(size=(WINDOW, 2)) + 10 * random.normal(size=2))
    rig.network.run_until(100)
    assert 1 < rig.monitor.collections < 8
    assert rig.coordinator.timers_s == np.inf
