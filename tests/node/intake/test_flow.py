"""When a watch is blind at a host, and when it is not. All rows are generated."""

import numpy as np
import pytest
from support import drift_cases

from eigenwatch.node.intake.flow import Supply
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.tree import Settings
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.threshold.ratio import RatioWatch

HOUR, DAY = 3_600, 86_400
NAN = np.nan
WATCH = CovarianceWatch(("a", "b"), 100)


class Live:
    """An intake on a clock, with a node timeout of 20 s and a warm-up of 300 s."""

    def __init__(self, watch=WATCH, **supply):
        self.intake, self.supply = Intake(watch), Supply(**supply)
        self.intake.self_check = None
        self.settings = Settings((watch,), 20, 300)
        self.now_s, self.judged = 0.0, False
        self.wait(0)

    @property
    def status(self):
        return self.intake.status()

    def wait(self, seconds):
        """Returns how long it took to find a fault, if it found one."""
        began_s, found_s = self.now_s, None
        for self.now_s in (np.append(np.arange(5, seconds, 5), seconds) + began_s).tolist():
            self.intake.review(self.now_s, self.settings, self.supply, self.judged)
            if found_s is None and self.intake.flow.fault:
                found_s = self.now_s - began_s
        return found_s

    def rows(self, count, pause_s=1, row=(1.0, 1.0), each=1):
        """Returns how many of the pauses were faults."""
        faults = 0
        for _ in range(count):
            faults += self.wait(pause_s) is not None
            self.intake.push(np.tile(row[: len(self.intake.watch.labels)], (each, 1)))
            self.wait(0)
        return faults

    def restarted(self):
        after = Live(self.intake.watch)
        after.intake.restore([], None, self.status)
        after.intake.recall(self.intake.learned())
        after.wait(0)
        return after


def watches():
    reference = {"a": drift_cases.objects(np.arange(500.0))}
    return WATCH, drift_cases.fitted(reference), RatioWatch("a", "b", 100, 0.5)


@pytest.mark.parametrize("watch", watches(), ids=lambda watch: watch.tag)
def test_rows_that_stop_are_a_fault_under_every_kind_of_watch_until_they_come_again(watch):
    host = Live(watch)
    assert not host.rows(30, pause_s=3)
    assert host.wait(HOUR) == 35 and host.status.fault == "has had no rows for 30s"
    host.rows(1)
    assert (host.status.fault, host.status.flowing) == (None, True)


@pytest.mark.parametrize(
    ("count", "pause_s", "each"),
    [(0, 0, 0), (1, 0, 500), (400, 0.01, 1), (100, 0.5, 50_000)],
    ids=["nothing", "one batch", "a burst", "a long backlog"],
)
def test_a_source_that_has_shown_no_pace_has_the_warm_up(count, pause_s, each):
    host = Live()
    host.rows(count, pause_s, each=each)
    assert host.wait(HOUR) == pytest.approx(305) and host.status.fault == "has had no rows for 5m"


@pytest.mark.parametrize("each", [1, 50_000], ids=["a burst", "a backlog"])
@pytest.mark.parametrize("pause_s", [60, 250])
def test_an_ordinary_pace_after_a_quick_start_is_no_fault(each, pause_s):
    host = Live()
    host.rows(100, 0.05, each=each)
    assert not host.rows(30, pause_s) and host.wait(HOUR) == pytest.approx(10 * pause_s, abs=5.1)


def test_requests_that_come_at_random_and_slacken_by_night_are_no_fault():
    host, random = Live(), np.random.default_rng(0)
    while host.now_s < DAY:
        mean_s = 10 * 30 ** np.sin(np.pi * host.now_s / DAY) ** 2
        assert not host.rows(1, random.exponential(mean_s))


def test_outages_set_no_precedent_until_they_are_a_habit_and_that_is_forgotten():
    host = Live()
    host.rows(40)
    assert [host.rows(1, HOUR) + host.rows(5) for _ in range(4)] == [1, 1, 1, 0]
    for _ in range(1_500):
        host.intake.flow.pauses.add(1_000, 1_000)
    assert max(host.intake.flow.pauses.longest)[0] == 1_000


def test_one_long_outage_leaves_the_patience_as_it_was():
    host = Live()
    host.rows(40), host.rows(1, DAY), host.rows(1)
    assert host.wait(HOUR) == 25


def test_an_hourly_source_pages_once_and_not_at_all_if_its_interval_is_known():
    host, sampled = Live(), Live(interval_s=HOUR)
    host.rows(1)
    assert (host.rows(4, HOUR), sampled.rows(4, HOUR), host.restarted().rows(2, HOUR)) == (1, 0, 0)


def test_a_node_that_was_frozen_does_not_blame_its_source():
    host = Live()
    host.rows(40)
    host.now_s += HOUR
    assert host.wait(0) is None


def test_a_files_end_is_no_fault_and_a_pipes_is():
    file, pipe = Live(ended=True), Live(ended=True, fault="has lost its standard input")
    assert file.wait(HOUR) is None and file.status.flowing
    pipe.rows(1)
    assert pipe.status.fault == "has lost its standard input"


def test_a_fault_has_no_break_between_its_reasons_nor_at_a_restart():
    host = Live()
    host.rows(40)
    host.supply.fault = "cannot scrape its exporter: HTTP 503"
    assert host.wait(0) == 0
    host.supply.fault = ""
    assert host.rows(10, row=(NAN, 1)) == 10
    assert host.status.fault == "gets no complete rows: a is empty"
    after = host.restarted()
    assert (after.status.fault, after.status.empty) == (host.status.fault, ("a",))
    assert not after.status.flowing
    after.rows(1)
    assert (after.status.fault, after.status.flowing) == (None, True)


def test_a_lost_column_is_told_by_the_pace_under_a_long_window():
    host = Live(CovarianceWatch(("a", "b"), 100_000))
    host.rows(40), host.rows(22, row=(1, NAN))
    assert host.status.fault == "gets no complete rows: b is empty"


def test_a_column_that_was_never_had_is_left_out_and_one_lost_before_a_reload_is_still_lost():
    host = Live()
    host.rows(40)
    host.intake = host.intake.serve(CovarianceWatch(("c", "a", "b"), 100), host.now_s)
    assert not host.rows(200, row=(NAN, 1, 1))
    assert (host.status.left_out, host.status.flowing) == (("c",), True)
    host.rows(10, row=(NAN, 1, NAN))
    host.intake = host.intake.serve(CovarianceWatch(("a", "b"), 50), host.now_s)
    assert host.status.fault == "gets no complete rows: b is empty"
    after = host.restarted()
    after.rows(10, row=(1, NAN))
    assert (after.status.fault, after.status.left_out) == (host.status.fault, ())


@pytest.mark.parametrize(
    ("judged", "fault"), [(True, None), (False, "gets no complete rows: a and b are empty")]
)
def test_a_host_with_none_of_a_watchs_columns_is_blind_unless_it_has_anothers(judged, fault):
    host = Live()
    host.judged = judged
    host.rows(10, row=(NAN, NAN))
    assert (host.status.fault, host.status.left_out) == (fault, ("a", "b"))


@pytest.mark.parametrize(("ended", "fault"), [(False, "has had no rows for 10m"), (True, None)])
def test_in_a_replay_rows_that_age_out_are_a_fault_only_while_the_file_goes_on(ended, fault):
    host = Live(CovarianceWatch(("a", "b"), 100, span_s=600), ended=ended)
    host.intake.push(np.ones((3, 2)), np.zeros(3), np.zeros(3))
    for now_s, right in ((0, None), (599, None), (601, fault)):
        host.intake.age(now_s)
        host.intake.review(None, host.settings, host.supply, judged=True)
        assert host.status.fault == right


def test_a_host_that_reports_only_now_and_then_is_stalled_only_by_far_more_empty_rows():
    live, faults = Live(), []
    for empty in (8, 7, 9, 13, 15, 14, 25, 150):
        live.intake.push(np.ones((1, 2)))
        live.intake.push(np.full((empty, 2), NAN))
        faults.append(live.wait(0) is not None)
    assert faults == [False] * 7 + [True]


def test_a_column_that_has_had_one_value_in_a_hundred_rows_stalls_nothing_at_that_pace():
    live, faults = Live(), 0
    for _ in range(3):
        faults += live.rows(99, 10, row=(1.0, NAN)) + live.rows(1, 10)
    assert not faults and live.wait(1_000)


@pytest.mark.parametrize(
    ("row", "noticed_after"),
    [((1.0, NAN), 1_000), ((NAN, NAN), 301)],
    ids=["that column", "every column"],
)
def test_a_column_that_came_late_does_not_excuse_a_long_blindness(row, noticed_after):
    live = Live(RatioWatch("a", "b", 100, 0.5))
    live.rows(1, row=(1.0, NAN), each=50_000), live.rows(1)
    assert not live.rows(noticed_after - 1, row=row)
    live.rows(1, row=row)
    assert live.status.fault.startswith("gets no complete rows")
