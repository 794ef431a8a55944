"""The charts that a host gives of its past. All rows are generated."""

import numpy as np
import pytest
from support.hosts import DAY, START_S, Checked, noise

from eigenwatch.protocol.wire.forms import RecordReader, encode_record
from eigenwatch.watches.host.messages import MAX_TRACE_POINTS, ChartWanted, SharedChart


def chart(host, **period):
    (answer,) = host.check.answer(ChartWanted("covariance", 0, ("b", "no such"), **period))
    return RecordReader(named=False).read(SharedChart, encode_record(answer)).trace


def daily(times_s):
    return 50 + 20 * np.sin(2 * np.pi * times_s / 86_400)


def test_two_weeks_reach_back_beyond_the_buckets_and_follow_the_day():
    host = Checked()
    host.push(noise(15 * DAY) + daily(60.0 * np.arange(15 * DAY))[:, None])
    for span_s, off in ((3_600, 2), (86_400, 2), (14 * 86_400, 6)):
        trace = chart(host, span_s=span_s)
        (line,) = trace.series
        assert np.ptp(trace.times_s) == pytest.approx(span_s, rel=0.07)
        assert 15 <= len(trace.rows) <= MAX_TRACE_POINTS
        assert np.abs(line.seen - daily(trace.times_s - START_S)).max() < off
        assert ((line.low < line.seen) & (line.seen < line.high)).all()


def test_the_band_does_not_follow_a_fault():
    host = Checked()
    host.push(noise(1_000))
    began_s = host.now_s
    host.push(noise(300, seed=1) + np.array([0, 20, 0]))
    (line,) = (trace := chart(host, began_s=began_s)).series
    assert len(trace.rows) == (96 + 300) / 4
    assert line.high.max() < 5 < line.seen[trace.times_s > began_s].min()


def test_every_point_is_the_mean_of_a_fixed_group_so_that_no_row_can_be_worked_out():
    host, rows = Checked(), noise(43)
    rows[9:12, 1] = np.nan  # which leaves one value in its group
    assert not len(chart(host, span_s=3_600).rows)
    means = rows[:40, 1].reshape(-1, 4).mean(axis=1)
    for part in np.split(rows, [40, 41, 42]):
        host.push(part)
        for end_s in (None, host.now_s - 130):
            (line,) = chart(host, span_s=3_600, end_s=end_s).series
            np.testing.assert_allclose(line.seen, means[: len(line.seen)])
            assert len(line.seen) >= 9 and np.isnan(line.high).all()  # it is not scoring yet
