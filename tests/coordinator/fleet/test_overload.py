"""A fleet in which every step takes much of a node timeout must slow down, and still converge."""

import numpy as np
from support.fleets import Rig

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.machine import Resumption
from eigenwatch.node.machine import NodeMachine
from eigenwatch.replay.simulator import COORDINATOR, Impairments
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.watch import CovarianceWatch

WINDOW = 100


def overloaded(nodes, fanout, step_s):
    rig = Rig(CovarianceWatch(("a", "b"), WINDOW, strategy=Escrow()), nodes, fanout, timeout_s=1)
    rig.feed_all(lambda index: np.random.default_rng(index).normal(size=(WINDOW, 2)))
    rig.network.impairments = Impairments(delay_s=(step_s, step_s))
    return rig


def wait(rig, seconds):
    rig.network.run_until(rig.network.now_s + seconds)


def missed(rig):
    return [event["node"] for event in rig.of_kind("member") if event["change"] == "missing"]


def test_a_collection_that_takes_five_timeouts_is_given_time_to_finish():
    rig = overloaded(nodes=8, fanout=1, step_s=0.3)
    for name in rig.names:
        rig.feed(name, 3 * rig.tables[name])
    wait(rig, 20)
    assert rig.coordinator.state == "ok" and rig.gap() < 1e-9
    assert sum("did not finish" in event["text"] for event in rig.of_kind("warning")) == 1


def test_while_nodes_keep_coming_back_only_the_dead_one_is_missed_in_the_end():
    rig = overloaded(nodes=30, fanout=2, step_s=0.04)
    rig.stop_node("n7", cleanly=False)
    rig.network.carry_out(COORDINATOR, rig.coordinator.stop())
    rig.start_coordinator(Resumption({name: Member(Presence.EXPECTED) for name in rig.names}))
    wait(rig, 1.6)
    assert len(rig.coordinator.membership.present()) < 29, "the fleet is not slow enough"
    wait(rig, 5)
    assert missed(rig) == ["n7"] and rig.gap() < 1e-9


def test_a_node_that_gets_no_answer_asks_less_often():
    node, asked_s = NodeMachine("n", 1, "tcp://n:1", [COORDINATOR]), [0.0]
    while asked_s[-1] < 60:
        node.advance(asked_s[-1])
        asked_s.append(node.deadline_s)
    assert np.diff(asked_s)[[0, -1]].round(6).tolist() == [0.5, 2]
