"""Named fault scenarios in the simulator."""

from collections import Counter

import numpy as np
import pytest
from support.fleets import Rig, with_watches

from eigenwatch.coordinator.web.api import status
from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.convergecast import Snapshot
from eigenwatch.protocol.transport.channel import Channel
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.tree import Lost
from eigenwatch.replay.simulator import COORDINATOR, Impairments
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.watch import CovarianceWatch

WINDOW = 2_000


class Unlike(Rig):
    """Nodes so unlike each other that losing any one changes the pooled model."""

    def __init__(self, nodes=7, **options):
        super().__init__(
            CovarianceWatch(("a", "b"), WINDOW, **options), nodes, fanout=2, timeout_s=1
        )
        self.random = np.random.default_rng(0)
        self.refill()
        self.inner = self.coordinator.membership.top()[0]

    def rows(self, name, scale=1):
        return self.random.normal(size=(WINDOW, 2)) * [1, scale] + [10 * int(name[1:]) ** 2, 0]

    def refill(self, scale=1):
        for name in self.nodes:
            self.feed(name, self.rows(name, scale))

    def wait(self, seconds=3):
        self.network.run_until(self.network.now_s + seconds)
        self.settle()

    def changes(self):
        return [(e["node"], e["change"]) for e in self.of_kind("member") if e["change"] != "joined"]


@pytest.fixture
def rig():
    fleet = Unlike()
    fleet.wait()
    return fleet


@pytest.fixture
def collecting():
    """Under escrow, every change in the data brings a collection."""
    fleet = Unlike(strategy=Escrow())
    fleet.wait()
    return fleet


def test_a_crashed_parent_is_missed_and_its_orphans_are_placed_again(rig):
    rig.stop_node(rig.inner, cleanly=False)
    rig.wait()
    seen = status(rig.coordinator)
    assert (seen["state"], seen["missing"]) == ("degraded", [rig.inner])
    assert rig.changes() == [(rig.inner, "missing")]
    assert max(Counter(n["parent"] for n in seen["nodes"] if n["alive"]).values()) == 2
    assert (seen["model"]["rows"], seen["model"]["cause"]) == (6 * WINDOW, "membership")
    assert rig.gap() < 1e-9
    assert not rig.of_kind("alert")


def test_a_change_in_the_data_during_a_crash_is_still_an_alert(rig):
    rig.stop_node(rig.inner, cleanly=False)
    rig.refill(scale=2)
    rig.wait()
    alerts = rig.of_kind("alert")
    assert np.prod([1 + alert["divergence"] for alert in alerts]) == pytest.approx(4, rel=0.15)
    assert {alert["columns"][0]["name"] for alert in alerts} == {"b"}


@pytest.mark.parametrize("frames", range(0, 40, 3))
def test_a_node_may_crash_at_any_point_of_a_collection(collecting, frames):
    rig = collecting
    rig.refill(scale=2)
    for _ in range(frames):
        rig.network.step()
    rig.stop_node(rig.inner, cleanly=False)
    rig.wait()
    assert rig.of_kind("model")[-1]["rows"] == 6 * WINDOW
    assert rig.gap() < 1e-9
    assert len(rig.of_kind("alert")) == 1


def test_a_node_that_leaves_cleanly_or_is_forgotten_is_not_missed(rig):
    rig.stop_node(rig.inner, cleanly=True)
    rig.wait()
    assert (rig.coordinator.state, rig.changes()) == ("ok", [(rig.inner, "left")])
    crashed = next(iter(rig.nodes))
    rig.stop_node(crashed, cleanly=False)
    rig.wait()
    rig.coordinator.membership.forget(crashed, "removed")
    rig.wait()
    assert rig.coordinator.state == "ok"


def test_a_restarted_node_warms_up_without_raising_an_alert(rig):
    rig.stop_node("n6", cleanly=False)
    rig.start_node("n6")
    rig.wait()
    rig.feed("n6", rig.rows("n6")[:100])
    rig.wait()
    seen = status(rig.coordinator)
    assert (seen["state"], seen["nodes"][6]["state"]) == ("warming", "warming")
    assert seen["model"]["rows"] == 6 * WINDOW
    rig.feed("n6", rig.rows("n6"))
    rig.wait()
    assert (rig.coordinator.state, rig.of_kind("model")[-1]["rows"]) == ("ok", 7 * WINDOW)
    assert not rig.of_kind("alert")


def test_a_twin_is_refused_at_once_and_the_fleet_is_undisturbed(rig):
    events, began_s = len(rig.events), rig.network.now_s
    rig.start_node("n6")
    with pytest.raises(InputError, match="already named 'n6'"):
        rig.wait()
    assert rig.network.now_s - began_s < 1
    assert len(rig.events) == events


def test_a_frozen_coordinator_blames_nobody(rig):
    rig.network.freeze(COORDINATOR)
    rig.network.run_until(rig.network.now_s + 0.6)
    rig.network.thaw(COORDINATOR)
    rig.wait()
    assert (rig.coordinator.state, rig.changes()) == ("ok", [])


def test_an_idle_fleet_pays_only_for_liveness(rig):
    before = rig.summary()
    rig.wait(30)
    after = rig.summary()
    assert after["messages"] == before["messages"]
    per_link_and_timeout = (after["overhead_messages"] - before["overhead_messages"]) / 7 / 30
    assert 8 <= per_link_and_timeout <= 8.5


def test_a_child_and_its_parent_may_leave_together(rig):
    child = rig.coordinator.membership.tree.children(rig.inner)[0]
    for name in (child, rig.inner):
        rig.stop_node(name, cleanly=True)
    rig.wait()
    assert (rig.coordinator.state, sorted(rig.changes())) == (
        "ok",
        sorted([(child, "left"), (rig.inner, "left")]),
    )


def test_a_node_that_changed_while_it_was_cut_off_raises_an_alert_on_its_return(rig):
    rig.network.impairments = Impairments(cut_off=frozenset([rig.addresses["n6"]]))
    rig.wait(4)
    assert rig.of_kind("model")[-1]["rows"] == 6 * WINDOW
    rig.feed("n6", rig.rows("n6", scale=5))
    rig.network.impairments = Impairments()
    rig.wait()
    (alert,) = rig.of_kind("alert")
    assert alert["divergence"] == pytest.approx(24 / 7, rel=0.1)
    assert alert["nodes"][0]["name"] == "n6"


@pytest.mark.parametrize("seed", range(5))
def test_the_noise_of_a_lone_survivor_is_no_alert(seed):
    random = np.random.default_rng(seed)
    fleet = Rig(CovarianceWatch(("a", "b", "c"), 200, 0.4), nodes=16, seed=seed, timeout_s=1)
    for _ in range(2):
        fleet.feed_all(lambda _: random.normal(size=(200, 3)))
    fleet.events.clear()
    for name in fleet.names[1:]:
        fleet.stop_node(name, cleanly=False)
    fleet.network.run_until(fleet.network.now_s + 3)
    assert fleet.of_kind("model")[-1]["rows"] == 200
    assert fleet.of_kind("alert") == []


@pytest.mark.parametrize(("position", "value"), [(1, 1e200), (4, 1e12)])
def test_a_snapshot_that_is_no_covariance_never_becomes_the_model(collecting, position, value):
    rig = collecting
    standing, put = rig.monitor.answer, Channel.put

    def spoil(channel, message):
        if isinstance(message, Snapshot) and channel.route == COORDINATOR:
            message.pool.total[position] = value
        return put(channel, message)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Channel, "put", spoil)
        rig.refill(scale=2)
        rig.wait(8)
    assert rig.monitor.answer is standing
    assert rig.coordinator.state == "checking"
    assert "did not finish; starting another" in rig.of_kind("warning")[0]["text"]
    rig.wait(5)
    assert rig.coordinator.state == "ok"


def test_a_node_cannot_report_the_loss_of_one_in_another_branch(rig):
    membership = rig.coordinator.membership
    other = membership.top()[1]
    rig.nodes[rig.inner].board.tell(PARENT, Lost(other, membership.channel_of(other)))
    rig.network.turn(rig.addresses[rig.inner])
    rig.wait()
    assert (rig.changes(), rig.summary()["dropped_messages"]) == ([], 1)


def test_a_node_beyond_the_limit_is_refused(rig, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 20)
    with pytest.raises(InputError, match="full at 20 nodes"):
        for index in range(7, 21):
            rig.start_node(f"n{index}")
            rig.wait(1)
    assert len(rig.coordinator.membership.members) == 20


def test_nodes_outlast_a_new_tolerance_and_warm_up_again_for_a_new_window(rig):
    def restart(watch):
        rig.network.kill(COORDINATOR)
        rig.fleet = with_watches(rig.fleet, watch)
        rig.start_coordinator()
        rig.wait(5)

    restart(rig.watch.replace(tolerance=0.5))
    model = rig.of_kind("model")[-1]
    assert (model["tolerance"], model["rows"]) == (0.5, 7 * WINDOW)
    restart(rig.watch.replace(window=WINDOW // 2))
    assert rig.coordinator.state == "warming"
    assert len(rig.coordinator.membership.present()) == 7
