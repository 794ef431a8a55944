"""What a host pages for, and what it does not. All of the rows are generated."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support.hosts import DAY, START_S, Checked, found_in, noise

from eigenwatch.models.transforms import Transform
from eigenwatch.protocol.wire.forms import encode_record


def server(days, seed):
    """Eight columns that follow one daily load, and two that burst."""
    random, phase = np.random.default_rng(seed), np.arange(days * DAY)[:, None] / DAY
    load = 10 * np.sin(2 * np.pi * phase) + lfilter([1], [1, -0.9], noise(len(phase), 1, seed), 0)
    rows = load + random.normal(size=(len(phase), 10))
    rows[:, 8:] = random.standard_t(3, (len(phase), 2))
    return rows


def test_it_catches_faults_that_a_z_score_misses_at_any_threshold():
    rows, starts = server(8, seed=1), np.arange(3 * DAY, 8 * DAY, 600)
    for index, start in enumerate(starts):
        rows[start : start + 15, np.arange(index, index + 3) % 8] += 14 * (-1) ** index

    def f1(pages):
        caught = sum(((pages >= start) & (pages < start + 25)).any() for start in starts)
        return 2 * caught / ((pages >= 3 * DAY).sum() + len(starts))

    z = np.abs((rows - rows[: 3 * DAY].mean(0)) / rows[: 3 * DAY].std(0)).max(axis=1)
    highs = (np.flatnonzero(z > level) for level in np.geomspace(1.5, 20, 40))
    best = max(f1(high[np.diff(high, prepend=-99) > 30]) for high in highs)
    assert f1(np.array([finding.found.row - 1 for finding in found_in(rows)])) >= 0.8 > 0.6 > best


PHASE = np.arange(6 * DAY)[:, None] / DAY % 1
UNCHANGING = {
    "gaussian": lambda rows: rows,
    "autocorrelated": lambda rows: lfilter([1], [1, -0.95], rows, axis=0),
    "wave": lambda rows: rows + 15 * np.sin(2 * np.pi * PHASE),
    "steps": lambda rows: rows + 15 * (PHASE > 0.1) * (PHASE < 0.6) * (np.arange(6) % 2),
}


@pytest.mark.parametrize("kind", UNCHANGING)
def test_unchanging_rows_do_not_page(kind):
    learning = DAY if kind == "steps" else 0
    assert not [f for f in found_in(UNCHANGING[kind](noise(6 * DAY, 6))) if f.found.row > learning]


@pytest.mark.parametrize("hour", [2, 8, 14, 20])
def test_daily_steps_are_learnt_by_the_third_day(hour):
    rows = noise(4 * DAY, 6)
    rows[:, ::2] += 12 * ((PHASE[: 4 * DAY] - hour / 24) % 1 < 0.4)
    assert not [finding for finding in found_in(rows) if finding.found.row > 2 * DAY]


def test_heavy_tails_page_less_than_once_a_day():
    assert len(found_in(np.random.default_rng(0).standard_t(3, (6 * DAY, 20)))) < 6


@pytest.mark.parametrize("period_s", [0.5, 60, 3_600])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-12, 0), (1e9, 1e11)])
def test_a_fault_is_named_dated_and_drawn_in_any_unit_and_at_any_rate(period_s, unit, origin):
    rows = noise(600)
    rows[300:330, 1] += 9
    (finding,) = found_in(origin + unit * rows, period_s=period_s)
    column, (series,) = finding.columns[0], finding.trace.series
    assert (finding.kind, column.name, series.name, finding.settled) == ("moved", "b", "b", False)
    assert (finding.began.row, finding.began.time_s) == (301, START_S + 300 * period_s)
    assert finding.found.row <= 303 and 330 <= finding.ended.row <= 360
    assert (column.expected - origin) / unit == pytest.approx(0, abs=1)
    assert (column.seen - origin) / unit == pytest.approx(9, abs=3)
    during = (finding.trace.rows > 304) & (finding.trace.rows <= 330)
    assert (series.seen > series.high)[during].all()
    assert ((series.low < series.seen) & (series.seen < series.high))[:20].mean() >= 0.9
    assert not np.isin(series.seen, origin + unit * rows).any()


def test_a_new_level_is_told_once_and_then_is_the_one_to_leave():
    rows = noise(3 * DAY)
    rows[DAY // 2 :, 0] += 20
    rows[-100:, 0] += 20
    first, second = found_in(rows)
    assert first.settled and second.columns[0].expected == pytest.approx(20, abs=1)
    assert (first.columns[0].expected, first.columns[0].seen) == pytest.approx((0, 20), abs=1)


@pytest.mark.parametrize("period_s", [1, 60, 300])
@pytest.mark.parametrize("start", [250, 900, 3_000])
@pytest.mark.parametrize("memory", [0, 0.95])
def test_a_level_that_stays_high_never_ends_as_a_recovery(period_s, start, memory):
    rows = lfilter([1], [1, -memory], noise(start + 5_000), axis=0)
    rows[start:, 1] += 25
    finding, *_ = (f for f in found_in(rows, period_s=period_s) if f.found.row > start)
    assert finding.settled and finding.columns[0].name == "b"


def test_each_column_that_falls_ill_is_told_at_once_however_small_beside_the_first():
    host, rows = Checked(12), noise(440, 12)
    rows[400:, :11] += 1e6
    rows[410:, 11] += 20
    host.push(rows[:410])
    (before,) = host.findings
    host.push(rows[410:412])
    (after,) = host.findings
    assert len(before.columns) == 11 and after.edition > before.edition
    *large, small = after.columns
    assert small.name == "l" and 1 <= small.severity < 5
    assert all(1e4 < column.mean_severity <= column.severity for column in large)


def test_a_column_that_recovered_pages_again_while_another_keeps_the_move_open():
    rows = noise(1_300)
    rows[1_000:, 0] += 30
    rows[1_000:1_010, 1] += 30
    rows[1_200:1_210, 1] += 30
    first, second = found_in(rows)
    assert not first.ended and [column.name for column in second.columns] == ["b"]


def test_a_count_that_leaves_zero_has_a_finite_severity_that_grows_with_it():
    host, rows = Checked(), noise(420) * [1, 1, 0]
    rows[400:, 2] = [1] * 10 + [1_000] * 10
    (mild,) = host.push(rows[:410])
    host.push(rows[410:])
    assert 100 < mild.severity < 1_000 and 500 < host.findings[0].severity / mild.severity < 2_000


@pytest.mark.parametrize("seed", range(3))
def test_a_new_spread_is_learnt_within_a_few_hundred_rows(seed):
    rows = noise(4_000, seed=seed)
    rows[2_000:, 0] *= 40
    findings = found_in(rows, period_s=300)
    assert len(findings) <= 2 and findings[-1].ended.row < 2_500


def test_a_wild_column_does_not_hide_a_small_step_in_another():
    rows = noise(2_500)
    rows[2_000:, 0] *= 40
    rows[2_100:, 1] += 4
    assert [finding.columns[0].name for finding in found_in(rows)][:2] == ["a", "b"]


def test_an_error_count_that_leaves_zero_is_news_and_a_gauge_that_steps_a_little_is_not():
    rows = noise(1_000) * [1, 0, 0] + [0, 8e9, 0]
    rows[500:, 1] *= 1.01
    rows[800, 2] = 1
    assert [(f.found.row, f.columns[0].name) for f in found_in(rows)] == [(801, "c")]


def test_sensitivity_is_one_dial():
    rows = noise(6_000)
    for index, start in enumerate(range(1_000, 6_000, 500)):
        rows[start : start + 6, index % 3] += 2 + 0.6 * index
    counts = [len(found_in(rows, sensitivity=dial)) for dial in (0.5, 1, 1.5)]
    assert counts[0] < counts[1] < counts[2]


def test_a_dismissal_excuses_the_like_but_not_the_far_worse_nor_the_different():
    host, seeds = Checked(), iter(range(9))

    def burst(column, size):
        rows = noise(700, seed=next(seeds))
        rows[500:505, column] += size
        return host.push(rows)

    host.push(noise(2_000, seed=9))
    (first,) = burst(0, 12)
    host.check.dismiss(first.episode)
    host.restart()
    bursts = (0, 14), (0, -20), (1, 14), (0, 80)
    assert [len(burst(*one)) for one in bursts] == [0, 1, 1, 1]


def test_a_dismissed_trouble_that_goes_on_pages_again_only_if_it_grows():
    host, rows = Checked(), noise(1_100)
    rows[1_000:, 0] += 10
    rows[1_050:, 0] += 100
    (first,) = host.push(rows[:1_010])
    host.check.dismiss(first.episode)
    assert not host.push(rows[1_010:1_050]) and host.findings[0].ended
    assert len(host.push(rows[1_050:])) == 1


def test_a_fault_that_recurs_pages_each_time():
    rows, starts = noise(8_000), range(2_000, 8_000, 1_000)
    for start in starts:
        rows[start : start + 20, 0] += 5
    assert [finding.began.row - 1 for finding in found_in(rows)] == pytest.approx(starts, abs=3)


@pytest.mark.slow
@pytest.mark.parametrize(("minutes", "columns"), [(3, 1), (40, 5)])
def test_a_nightly_job_is_learnt_within_a_week(minutes, columns):
    rows = noise(8 * DAY, 6)
    rows[(np.arange(len(rows)) % DAY - 700) // minutes == 0, :columns] += 25
    assert 0 < found_in(rows)[-1].found.row < 6 * DAY


def test_a_logged_column_is_told_in_its_own_units():
    rows = np.exp(10 + noise(600) / 10)
    rows[400:420, 0] *= 50
    (finding,) = found_in(rows, transforms=(Transform("a", log1p=True),))
    column = finding.columns[0]
    assert column.expected == pytest.approx(np.exp(10), 0.1) and 40 < column.seen / np.exp(10) < 70


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [1e59, -1e59, 1e300, np.inf, np.nan, 1e-300])
@pytest.mark.parametrize("at", [0, 100, 400])
def test_no_value_breaks_it_or_blinds_it(value, at):
    rows = noise(1_500) * [1, 1, 0]
    rows[at : at + 2] = value
    rows[1_400:1_420, 0] += 30
    findings = found_in(rows)
    assert findings[-1].began.row == 1_401 and all(map(encode_record, findings))
    assert all(np.isfinite(s.low + s.high).all() for f in findings for s in f.trace.series)


@pytest.mark.parametrize("after", [-2, 2])
def test_a_spike_is_what_was_seen_whichever_row_lies_beside_it(after):
    rows = noise(600)
    rows[399:402, 0] = -after, 30, after
    (finding,) = found_in(rows)
    assert finding.columns[0].seen == pytest.approx(30) and finding.ended.row == 402


@pytest.mark.parametrize(("step", "pages"), [(1.03, 0), (1.1, 1)])
def test_a_gauge_that_has_stepped_a_few_times_may_step_a_little_further(step, pages):
    rows = noise(400) * [1, 0, 1] + [0, 8e9, 0]
    rows[:, 1] += 1e6 * (np.arange(400) // 50)
    rows[330:, 1] *= step
    assert len(found_in(rows)) == pages
