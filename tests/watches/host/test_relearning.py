"""A check that learns its host's history again: what it tells of that, and under which numbers."""

import numpy as np
import pytest

from eigenwatch.protocol.monitor.watch import Host
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.host.messages import Finding, OpenEpisodes
from eigenwatch.watches.host.relearning import Past, RelearningCheck

WATCH = CovarianceWatch(("a", "b"), 300)
NOW = 1_500
TIMES_S = 1.7e9 + 60.0 * np.arange(2_000)


def rows_with(*faults):
    """Each fault is a column, its first row, the row after its last, and what it adds."""
    rows = np.random.default_rng(0).normal(100, 1, (len(TIMES_S), 2))
    for column, start, end, added in faults:
        rows[start:end, column] += added
    return rows


def show(check, rows, start, end):
    check.see(rows[start:end], TIMES_S[start:end], not np.isnan(rows[start:end]).any())


def relearnt(rows, start=0, now=NOW, **past):
    check = RelearningCheck(WATCH, Host("web"), 60, Past(**past))
    show(check, rows, start, now)
    check.catch_up()
    return check


def findings(check):
    return [message for message in check.news() if isinstance(message, Finding)]


@pytest.mark.parametrize("added", [30, np.nan])
@pytest.mark.parametrize("ago", [500, 40, 15])
def test_what_ended_before_the_start_is_never_told(ago, added):
    rows = rows_with((0, NOW - ago - 40, NOW - ago, added))
    assert findings(relearnt(rows, now=NOW - ago)), "it must be a fault"
    check = relearnt(rows)
    for row in range(NOW, NOW + 100):
        assert not findings(check)
        show(check, rows, row, row + 1)
    assert not check.outbox.findings


def test_a_fault_that_had_paused_at_the_start_is_told_when_it_comes_back():
    rows = rows_with((0, NOW - 30, NOW - 15, 30), (0, NOW + 5, NOW + 50, 30))
    check = relearnt(rows)
    assert not findings(check)
    show(check, rows, NOW, NOW + 10)
    assert [finding.ended for finding in findings(check)] == [None]


@pytest.mark.parametrize(("end", "lasts"), [(2_000, True), (NOW + 90, True), (NOW + 5, False)])
def test_an_open_episode_keeps_its_number_whatever_history_is_learnt(end, lasts):
    rows = rows_with((0, NOW - 20, end, 30))
    (first,) = findings(relearnt(rows))
    number = first.episode + (3 * 60 * 100 << 12)  # as if it had been found three rows later
    again, still_open = relearnt(rows, 137, NOW + 120, open={number}).news()
    assert (again.episode, again.ended is None) == (number, lasts)
    assert still_open == OpenEpisodes("web", WATCH.name, (number,) * lasts)


def test_a_dismissal_excuses_the_like_of_its_own_episode_and_no_other():
    rows = rows_with((0, 800, 830, 30), (0, NOW - 10, 2_000, 30))
    (old,) = findings(relearnt(rows, now=820))
    assert findings(relearnt(rows, 50))
    assert not findings(relearnt(rows, 50, dismissed={old.episode}))
    other = rows_with((1, 800, 830, 30), (1, NOW - 10, 2_000, 30))
    assert findings(relearnt(other, 50, dismissed={old.episode}))


def test_a_closed_episode_of_an_earlier_process_can_still_be_dismissed():
    rows = rows_with((0, 800, 830, 30), (0, NOW + 10, 2_000, 30))
    (old,) = findings(relearnt(rows, now=820))
    check = relearnt(rows, 50)
    check.dismiss(old.episode + (60 * 100 << 12))
    show(check, rows, NOW, NOW + 40)
    assert not findings(check)
