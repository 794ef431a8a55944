"""Corrections, their bits, and the shortcut past a test of the slack. Rows are generated."""

import contextlib
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import unlike_ends

from eigenwatch.models.arrays import lower_inverse
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.limits import MAX_COLUMNS
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.watches.covariance.lean.corrections import copies, portable
from eigenwatch.watches.covariance.lean.corrections.bits import BitReader, BitWriter
from eigenwatch.watches.covariance.lean.corrections.copies import Copy
from eigenwatch.watches.covariance.lean.node import Headroom
from eigenwatch.watches.covariance.lean.slack import Whitening, allowance, extremes, fraction_of
from eigenwatch.watches.covariance.whitened import Floor
from eigenwatch.watches.covariance.window import MomentsWindow


def slack_like(rows):
    return allowance(0.1, Moments.of(rows) * 0.08, 1e-3)


def correct(before, *after):
    """The bytes of the last correction, and the copy that both ends then hold."""
    sender, receiver, slack_of = (
        Copy(Moments.of(before)),
        Copy(Moments.of(before)),
        slack_like(before),
    )
    for rows in after:
        correction = sender.correct(Moments.of(rows), slack_of)
        assert (
            receiver.take(correction, slack_of).pack().tobytes() == sender.moments.pack().tobytes()
        )
    return len(correction), sender.moments


@settings(max_examples=50)
@given(st.lists(st.integers(-(2**50), 2**50) | st.integers(-9, 9), min_size=1, max_size=80))
def test_integers_come_back_as_they_were(integers):
    writer, rows = BitWriter(), np.array([integers, np.sign(integers)], float)
    writer.rows(rows)
    for integer in integers:
        writer.integer(integer, 3)
    reader = BitReader(writer.packed())
    assert reader.rows(*rows.shape).tolist() == rows.tolist()
    assert [reader.integer(3) for _ in integers] == integers and reader.ended


@pytest.mark.parametrize("size", [1, 5, 140])
def test_the_portable_algebra_is_the_usual_one(size):
    rows = np.random.default_rng(0).normal(size=(size, size))
    lower = portable.cholesky(square := rows @ rows.T + np.eye(size))
    np.testing.assert_allclose(lower, np.linalg.cholesky(square), atol=1e-12)
    np.testing.assert_allclose(lower_inverse(lower) @ lower, np.eye(size), atol=1e-12)


def test_products_of_coarse_rows_are_exact_at_the_most_columns():
    rows = np.random.default_rng(0).uniform(0.99, 1, (3, MAX_COLUMNS)) * [
        [1],
        [2.0**-90],
        [2.0**90],
    ]
    coarse = portable.coarse(rows)
    np.testing.assert_allclose(coarse, rows, rtol=2.0**-portable.BITS)
    fractions = np.vectorize(Fraction)(coarse)
    assert (np.vectorize(Fraction)(coarse @ coarse.T) == fractions @ fractions.T).all()


def test_a_wide_copy_follows_its_window_with_few_factorisations(monkeypatch):
    sides, eigh, renewals = [], np.linalg.eigh, []
    monkeypatch.setattr(np.linalg, "eigh", lambda m: sides.append(len(m)) or eigh(m))
    monkeypatch.setattr(copies, "cholesky", lambda m: renewals.append(m) or portable.cholesky(m))
    rows = np.random.default_rng(0).normal(size=(1_100, 100))
    size, _ = correct(*(rows[start : start + 1_000] for start in range(0, 101, 5)))
    assert size < 600 and sides.count(100) < 5 and len(renewals) < 2 * 5


def test_one_odd_row_costs_less_than_a_byte_a_column():
    rows = np.random.default_rng(0).normal(size=(2_000, 100))
    odd = np.vstack((rows[1:], 3 * rows[0]))
    size, corrected = correct(rows, odd)
    assert size < 100
    np.testing.assert_allclose(corrected.covariance, np.cov(odd.T, bias=True), atol=0.01)


def test_a_flat_column_is_copied_exactly_and_may_come_alive():
    rows = np.random.default_rng(0).normal(size=(100, 4))
    flat = rows.copy()
    flat[:, 2] = 0.1
    corrected = correct(rows, flat)[1]
    assert corrected.mean[2] == 0.1 and not corrected.scatter[2].any()
    size, woken = correct(rows, flat, rows)
    assert woken.covariance[2, 2] == pytest.approx(rows[:, 2].var(), rel=0.1)
    assert 0 < size < 20


def test_both_ends_hold_the_same_bits_on_unlike_processors():
    unlike, diverged = unlike_ends.compare(500)
    assert not diverged
    if not unlike:
        pytest.skip("this BLAS cannot be made to round differently")


@settings(max_examples=150)
@given(st.binary(max_size=30), st.integers(0, 20))
def test_damaged_bytes_are_refused_or_give_finite_moments(tail, kept):
    rows = np.random.default_rng(0).normal(size=(50, 3))
    copy, slack_of = Moments.of(rows), slack_like(rows)
    correction = Copy(copy).correct(Moments.of(2 * rows + 1), slack_of)
    with contextlib.suppress(ProtocolError):
        assert np.isfinite(Copy(copy).take(correction[:kept] + tail, slack_of).pack()).all()


@pytest.mark.parametrize("seed", range(4))
def test_headroom_lasts_only_while_the_window_fits_and_spares_most_tests(seed):
    random, window = np.random.default_rng(seed), MomentsWindow(1_000, 3)
    window.push(rows := random.standard_t(3, size=(1_000, 3)))
    slack = Whitening(slack_like(rows)(window.moments()))
    copy, headroom, tests = window.moments().about(centre := slack.unit.mean), None, 0
    for _ in range(400):
        window.push(random.standard_t(3, size=(random.integers(3), 3)))
        if random.random() < 0.2:
            window.drop(2)
        low, high = extremes(slack.of(drift := window.moments().about(centre) - copy))
        if headroom and headroom.lasts():
            assert -1 <= low <= high <= 1
            continue
        if max(-low, high) > 1:
            copy, drift = copy + drift, 0 * drift
        headroom, tests = Headroom(window, slack, drift), tests + 1
    assert tests < 100


@pytest.mark.parametrize("trend", [0.2, 1, 2])
def test_the_window_fits_after_each_row_that_its_headroom_outlasts(trend):
    random, window = np.random.default_rng(0), MomentsWindow(1_000, 3)
    window.push(rows := random.normal(size=(1_000, 3)))
    slack = Whitening(slack_like(rows)(window.moments()))
    copy, drift, leaps = window.moments().about(slack.unit.mean), np.zeros((4, 4)), []
    while len(leaps) < 8:
        coming = trend * random.normal(size=(300, 3))
        leaps.append(Headroom(window, slack, drift).outlasts(coming))
        for row in coming[: leaps[-1]]:
            window.push(row[None])
            drift = window.moments().about(slack.unit.mean) - copy
            assert np.abs(extremes(slack.of(drift))).max() < 1
    assert leaps[0] > 10


def test_a_column_that_collapses_costs_little_however_far_it_falls():
    rows = np.random.default_rng(0).normal(size=(500, 30))
    copy, truth = Copy(Moments.of(rows * np.append(1e5, np.ones(29)))), Moments.of(rows)
    assert len(copy.correct(truth, lambda moments: fraction_of(moments, 0.3, Floor()))) < 400
    np.testing.assert_allclose(copy.moments.covariance, truth.covariance, atol=0.2)
