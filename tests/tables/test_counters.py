"""Rates of counters that reset, and of those that only seem to."""

import numpy as np
import pytest

from eigenwatch.models.transforms import Transform, Transformer


def rates(values, pieces=1):
    transformer = Transformer([Transform("n", rate=True)], ["n"])
    parts = np.array_split(np.array(values, float)[:, None], pieces)
    return np.concatenate([transformer.apply(part)[0] for part in parts]).ravel()


@pytest.mark.parametrize("pieces", [1, 40])
@pytest.mark.parametrize(
    "shares", [[0], [0, 0, 0], [0.6] * 8, [0, 0.5], [0.5, 0], [0, 1, 0], [0, np.nan], [-1]]
)
def test_a_dip_gives_no_wild_rate(shares, pieces):
    counter = 60.0 * np.arange(1_000, 1_040)
    counter[20 : 20 + len(shares)] *= shares
    found = rates(counter, pieces)
    assert 36 <= np.nanmin(found) <= np.nanmax(found) <= 60
    assert np.isnan(found).sum() <= len(shares) + 2


def test_a_long_dip_is_taken_for_an_idle_counter_until_it_ends():
    found = rates([1_000, 1_060, *[0] * 8, 1_600, 1_660])
    np.testing.assert_equal(found, [np.nan, 60, *[np.nan] * 6, 0, 0, np.nan, 60])


@pytest.mark.parametrize(
    ("counter", "expected"),
    [
        ([5_000, 5_060, 0, 180, 360], [np.nan, 60, np.nan, 180, 180]),
        ([0, 60, 120, 0, 60, 120, 180], [np.nan, 60, 60, np.nan, 60, 60, 60]),
        ([0, 60, 9_000], [np.nan, 60, 8_940]),
    ],
    ids=["busier after a restart", "wrapping", "a burst"],
)
def test_a_reset_costs_one_row_and_a_burst_none(counter, expected):
    np.testing.assert_equal(rates(counter), expected)
