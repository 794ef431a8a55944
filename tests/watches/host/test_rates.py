"""Buckets follow the rate of the rows both ways. All of the rows are generated."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support.hosts import Checked, noise


def test_a_fast_stream_is_judged_in_buckets_that_show_a_faint_change():
    host = Checked(period_s=0.001)
    assert not host.push(noise(400_000), batch=10_000)
    (faint,) = host.push(noise(20_000, seed=1) + np.array([0, 0.5, 0]))
    assert faint.columns[0].name == "b"


@pytest.mark.parametrize("memory", [0, 0.99])
@pytest.mark.parametrize("live_s", [0.2, 60])
@pytest.mark.parametrize("before", [0, 3_000], ids=["backlog", "flood"])
@pytest.mark.parametrize("count", [3_000, 300_000])
def test_after_a_rush_of_rows_a_jump_in_live_ones_is_seen_at_once(memory, live_s, before, count):
    host, live = Checked(2, period_s=live_s), before + count
    rows = lfilter([1], [1, -memory], noise(live + 110, 2), axis=0)
    rows[-10:, 0] += 30 * rows[:, 0].std()
    host.push(rows[:before], batch=500)
    host.period_s = 1e-6
    host.push(rows[before:live], batch=10_000)
    host.period_s = live_s
    host.push(rows[live:-10], batch=1)
    assert host.check.scoring and all(finding.ended for finding in host.findings)
    (jump,) = host.push(rows[-10:], batch=1)
    assert jump.columns[0].name == "a" and jump.found.row <= live + 100 + (2 if live_s > 1 else 10)


def test_scoring_never_pauses_as_a_torrent_sets_in():
    host = Checked(1, period_s=1e-5)
    for seed in range(30):
        assert not host.push(noise(100_000, 1, seed), batch=5_000) and host.check.scoring
    assert [stretch.last_row for stretch in host.check.readiness().unscored] == [200]
    host.push(noise(40_000, 1) + 1)
    for _ in range(2):  # the node's turns, in which no more rows come
        list(host.check.news())
    assert len(host.findings) == 1


def test_a_jump_that_comes_with_the_fall_in_the_rate_is_not_learnt():
    host = Checked(period_s=1e-5)
    host.push(noise(300_000), batch=10_000)
    host.period_s = 10
    (jump,) = host.push(noise(30, seed=1) + np.array([30, 0, 0]), batch=1)
    assert not jump.ended and jump.columns[0].seen == pytest.approx(30, abs=4)
