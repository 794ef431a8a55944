"""Corrections, their bits, and the shortcut past a test of the slack. Rows are generated."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import unlike_ends

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.watches.covariance.lean.corrections import portable
from eigenwatch.watches.covariance.lean.corrections.bits import BitReader, BitWriter
from eigenwatch.watches.covariance.lean.corrections.copies import Update, update_for, updated
from eigenwatch.watches.covariance.lean.headroom import Headroom
from eigenwatch.watches.covariance.lean.slack import Allowance, Whitening, extremes, scaled
from eigenwatch.watches.covariance.window import MomentsWindow


def slack_like(rows):
    return Allowance(0.1, scaled(Moments.of(rows), 0.08), 1e-3).around


def correct(before, after):
    """The bytes of a correction, and the copy that both ends then hold."""
    copy, slack_of = Moments.of(before), slack_like(before)
    update, corrected = update_for(copy, Moments.of(after), slack_of)
    assert updated(copy, update, slack_of).pack().tobytes() == corrected.pack().tobytes()
    assert update.whole is None
    return sum(map(len, update.steps)), corrected


@settings(max_examples=50)
@given(st.lists(st.integers(-(2**51), 2**51) | st.integers(-9, 9), min_size=1, max_size=80))
def test_integers_come_back_as_they_were(integers):
    writer, values = BitWriter(), np.array(integers, float)
    writer.signed(values)
    assert BitReader(writer.packed()).signed(len(values)).tolist() == integers


@pytest.mark.parametrize("size", [1, 5, 40])
def test_the_portable_algebra_is_the_usual_one(size):
    left, right = np.random.default_rng(0).normal(size=(2, size, size))
    square = left @ left.T + np.eye(size)
    np.testing.assert_allclose(portable.product(left, right), left @ right, atol=1e-12)
    np.testing.assert_allclose(portable.cholesky(square), np.linalg.cholesky(square), atol=1e-12)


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
    update, woken = update_for(corrected, Moments.of(rows), slack_like(rows))
    assert woken.covariance[2, 2] == pytest.approx(rows[:, 2].var(), rel=0.1)
    assert 0 < sum(map(len, update.steps)) < 20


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
    (step,) = update_for(copy, Moments.of(2 * rows + 1), slack_of)[0].steps
    with contextlib.suppress(ProtocolError):
        assert np.isfinite(updated(copy, Update((step[:kept] + tail,)), slack_of).pack()).all()


@pytest.mark.parametrize("seed", range(4))
def test_headroom_lasts_only_while_the_window_fits_and_spares_most_tests(seed):
    random, window = np.random.default_rng(seed), MomentsWindow(1_000, 3)
    window.push(rows := random.standard_t(3, size=(1_000, 3)))
    slack = Whitening(slack_like(rows)(window.moments()))
    copy, headroom, tests = slack.of(window.moments()), None, 0
    for _ in range(400):
        window.push(random.standard_t(3, size=(random.integers(3), 3)))
        if random.random() < 0.2:
            window.drop(2)
        low, high = extremes(strain := slack.of(window.moments()) - copy)
        if headroom and headroom.lasts():
            assert -1 <= low <= high <= 1
            continue
        if max(-low, high) > 1:
            copy, strain, low, high = slack.of(window.moments()), 0 * strain, 0.0, 0.0
        headroom, tests = Headroom(window, slack, strain, low, high), tests + 1
    assert tests < 100


@pytest.mark.parametrize("trend", [0.2, 1, 2])
def test_the_window_fits_after_each_row_that_its_headroom_outlasts(trend):
    random, window = np.random.default_rng(0), MomentsWindow(1_000, 3)
    window.push(rows := random.normal(size=(1_000, 3)))
    slack = Whitening(slack_like(rows)(window.moments()))
    copy, strain, leaps = slack.of(window.moments()), np.zeros((4, 4)), []
    while len(leaps) < 8:
        coming = trend * random.normal(size=(300, 3))
        leaps.append(Headroom(window, slack, strain, *extremes(strain)).outlasts(coming))
        for row in coming[: leaps[-1]]:
            window.push(row[None])
            strain = slack.of(window.moments()) - copy
            assert np.abs(extremes(strain)).max() < 1
    assert leaps[0] > 10
