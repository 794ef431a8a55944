"""Weeks of generated rows, five minutes apart: habits that are no news, and faults that are."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support.hosts import found_in, noise

DAY = 288


def days_of(days, seed):
    """The rows, and each one's day and hour."""
    day, row = np.divmod(np.arange(days * DAY), DAY)
    return noise(days * DAY, seed=seed) + 30, day, row / 12


def pages(rows, from_day):
    """The day and the hour of each."""
    found = (finding.found.row - 1 for finding in found_in(rows, period_s=300))
    return [(row // DAY, row % DAY // 12) for row in found if row >= from_day * DAY]


seeds = pytest.mark.parametrize("seed", range(3))


@seeds
def test_weekends_are_no_news_after_the_first_and_an_idle_working_day_is(seed):
    rows, day, hour = days_of(32, seed)
    rows[(day % 7 < 5) & (day != 23) & (hour >= 8) & (hour < 18), 0] += 25
    ((idle_day, told_hour),) = pages(rows, from_day=14)
    assert idle_day == 23 and told_hour <= 10


@seeds
@pytest.mark.parametrize("shift", [-1, 1])
def test_a_change_of_the_clocks_is_no_news(seed, shift):
    rows, day, hour = days_of(16, seed)
    rows[abs(hour + shift * (day >= 10) - 13) < 4, :2] += 25
    assert not pages(rows, from_day=3)


@seeds
@pytest.mark.parametrize("length", [2, 8])
def test_a_nightly_job_is_no_news_unless_it_runs_at_noon(seed, length):
    rows, random = days_of(12, seed)[0], np.random.default_rng(seed)
    for start in [*(DAY * np.arange(12) + random.integers(36, 44, 12)), 11 * DAY + 144]:
        rows[start : start + length] += np.array([20, 50, 300]) * random.uniform(0.8, 1.2)
    assert pages(rows, from_day=4) == [(11, 12)]


@seeds
def test_a_leak_is_told_once_and_stays_open_as_it_grows(seed):
    rows, day, hour = days_of(13, seed)
    rows[:, 1] = (
        40 + lfilter([1], [1, -0.9], rows[:, 1] - 30) + np.maximum(day + hour / 24 - 10, 0) * 25
    )
    (leak,) = [f for f in found_in(rows, period_s=300) if f.found.row > 10 * DAY]
    assert leak.found.row < 11 * DAY and not leak.ended


@seeds
@pytest.mark.parametrize(("wild", "length"), [(1e12, 2), (-1e4, 2), (50, 12)])
def test_wild_readings_do_not_dull_a_column(seed, wild, length):
    rows = days_of(9, seed)[0]
    rows[np.random.default_rng(seed).integers(5 * DAY, 7 * DAY, 6), 0] = wild
    rows[8 * DAY + 144 :][:length, 0] += 12
    assert pages(rows, from_day=8) == [(8, 12)]
