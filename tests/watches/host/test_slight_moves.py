"""What a large fleet holds back, and what it never does. Rows are generated."""

import numpy as np
import pytest
from support.hosts import DAY, Checked, found_in, noise
from support.on_call import OnCall

from eigenwatch.protocol.limits import MAX_NODES
from eigenwatch.watches.host.conditions import weight_to_page
from eigenwatch.watches.host.messages import Deviation, Moment, OpenEpisodes, Series, Trace


@pytest.fixture
def fleet():
    fleet = OnCall(nodes=40, timeout_s=4_000)
    fleet.feed_all(lambda _: fleet.random.normal(size=(300, 3)))
    return fleet


def named(fleet):
    return [sorted(node.name for node in incident.nodes) for incident in fleet.open()]


def test_the_weight_to_page_doubles_with_each_fourfold_of_hosts():
    hosts = 1, 9, 10, 39, 40, 160, 1_000, MAX_NODES
    assert list(map(weight_to_page, hosts)) == [1, 1, 2, 2, 4, 8, 16, 64]


def test_a_blip_on_one_host_passes_unpaged_and_its_host_may_forget_it(fleet):
    rows = noise(200, seed=1)
    rows[100, 1] += 12
    fleet.feed("n1", rows[:110])
    (blip,) = (
        outbox := fleet.nodes["n1"].intakes["covariance"].self_check.outbox
    ).findings.values()
    fleet.feed("n1", rows[110:])
    fleet.wait(0)
    assert blip.severity > 1 and not outbox.findings and not fleet.opened()


def test_a_move_that_goes_on_pages_with_the_chart_of_its_beginning(fleet):
    line = np.arange(4.0)
    fleet.find("n1", weight=2, trace=Trace(line, None, (Series("a", line, line, line + 1),)))
    assert not fleet.open()
    fleet.find("n1", edition=1, weight=4)
    assert named(fleet) == [["n1"]] and fleet.of_kind("evidence")[0]["node"] == "n1"


def test_moves_weigh_together_only_in_one_column_and_at_one_time(fleet):
    fleet.find("n0", "a", weight=2)
    fleet.wait(1_000)
    fleet.find("n1", "a", weight=2)
    fleet.find("n2", "b", weight=2)
    assert not fleet.open()
    fleet.find("n3", "a", weight=2)
    fleet.find("n4", "a", weight=1)
    assert named(fleet) == [["n1", "n3", "n4"]]


def test_moves_that_were_over_when_heard_of_weigh_together_if_they_were_at_one_time(fleet):
    def tell_late(name, ago_s):
        began = Moment(100, fleet.date_s - ago_s - 60)
        fleet.find(name, weight=2, ago_s=ago_s, ended=True, began=began)

    tell_late("n0", 9_000), tell_late("n1", 6_000), tell_late("n2", 3_000)
    fleet.find("n3", weight=2)
    assert not fleet.opened()
    tell_late("n4", 6_030)
    assert named(fleet) == [["n1", "n4"]]
    fleet.wait(1_000)
    assert not fleet.open()


def test_a_move_that_its_host_has_lost_is_not_released_to_stand_for_ever(fleet):
    for name, still_open in (("n0", ()), ("n1", (0,))):
        fleet.find(name, weight=2)
        fleet.triage.take(fleet.watch.name, OpenEpisodes(name, fleet.watch.name, still_open))
    fleet.find("n2", weight=2)
    assert named(fleet) == [["n1", "n2"]]


def test_what_has_paged_ends_as_usual_after_a_restart(fleet):
    for name in ("n0", "n1"):
        fleet.find(name, weight=2)
    fleet.restart()
    for name in ("n0", "n1"):
        fleet.find(name, edition=1, weight=2, ended=True)
    assert fleet.pages()[-1] == (1, False)


def test_gaps_and_a_new_level_are_never_held_back(fleet):
    fleet.find("n0", kind="gaps", columns=(Deviation("a", 1.0, 0.0, 1.0, 1.0),))
    fleet.find("n1", weight=1, ended=True, settled=True)
    assert named(fleet) == [["n0"], ["n1"]]


def test_a_move_weighs_at_least_its_rows():
    host, rows = Checked(), noise(1_020)
    rows[1_000:, 0] += 3.5
    (finding,) = host.push(rows)
    assert finding.severity < 1.5 and finding.weight == 16


def test_a_thousand_hosts_with_heavy_tails_page_no_more_often_than_ten():
    rows = np.random.default_rng(0).standard_t(3, (10, 5 * DAY, 20))
    weights = np.array([finding.weight for own in rows for finding in found_in(own)])
    ten, thousand = ((weights >= weight_to_page(hosts)).sum() * hosts for hosts in (10, 1_000))
    assert 0 < ten >= thousand


def test_a_fault_far_worse_than_a_move_that_is_calming_is_another():
    rows = noise(1_060)
    rows[1_000, 0] += 12
    rows[1_040:, 0] += 100
    blip, fault = found_in(rows)
    assert blip.ended and fault.began.row == 1_041
