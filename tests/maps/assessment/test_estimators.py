"""The estimators, against their papers' formulas written out term by term."""

import numpy as np
import pytest

from eigenwatch.maps.assessment.check import interleaved
from eigenwatch.maps.assessment.estimates import StratifiedSample


def sample_of(strata, shares, **options):
    return StratifiedSample(strata, (shares / np.bincount(strata))[strata], **options)


def test_with_the_maps_classes_as_strata_they_are_olofssons():
    # The worked example of Olofsson et al. (2014): a row for each mapped class.
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    shares = np.array([0.02, 0.015, 0.32, 0.645])
    mapped, truth = (np.repeat(axis.ravel(), counts.ravel()) for axis in np.indices(counts.shape))
    sample, sizes = sample_of(mapped, shares), counts.sum(axis=1)
    rates = counts / sizes[:, None]
    spread = rates * (1 - rates) / (sizes[:, None] - 1)

    overall = shares @ rates.diagonal(), 1.96 * np.sqrt(shares**2 @ spread.diagonal())
    assert sample.share(mapped == truth)[:2] == pytest.approx(overall)
    for k in range(4):
        area = shares @ rates[:, k]
        area_margin = 1.96 * np.sqrt(shares**2 @ spread[:, k])
        assert sample.share(truth == k)[:2] == pytest.approx((area, area_margin))
        precision = rates[k, k], 1.96 * np.sqrt(spread[k, k])
        assert sample.ratio(truth == k, mapped == k)[:2] == pytest.approx(precision)
        recall = shares[k] * rates[k, k] / area
        factors = np.where(np.arange(4) == k, 1 - recall, recall)
        margin = 1.96 * np.sqrt((shares * factors) ** 2 @ spread[:, k]) / area
        assert sample.ratio(mapped == k, truth == k)[:2] == pytest.approx((recall, margin))


@pytest.mark.parametrize("seed", range(5))
def test_with_other_strata_a_ratio_is_stehmans(seed):
    random = np.random.default_rng(seed)
    strata, shares = np.repeat(range(3), (12, 30, 55)), random.dirichlet(np.ones(3))
    among = random.random(len(strata)) < 0.6
    hits = among & (random.random(len(strata)) < 0.7)
    parts = [np.array([hits[strata == h], among[strata == h]], float) for h in range(3)]
    top, bottom = shares @ [part.mean(axis=1) for part in parts]
    contrast = np.array([1, -top / bottom])
    spreads = [contrast @ np.cov(part) @ contrast / part.shape[1] for part in parts]
    expected = top / bottom, 1.96 * np.sqrt(shares**2 @ spreads) / bottom
    assert sample_of(strata, shares).ratio(hits, among)[:2] == pytest.approx(expected)


def test_what_the_sample_cannot_show_widens_the_margin():
    everywhere = np.ones(11, bool)
    lone = sample_of(np.repeat([0, 1], (10, 1)), np.array([0.8, 0.2]))
    assert lone.share(everywhere)[:2] == pytest.approx((1, 1.96 * 0.2 / 2))
    missing = sample_of(np.zeros(11, int), np.array([0.9]), unsampled=0.1)
    assert missing.share(everywhere)[:2] == pytest.approx((1, 0.1))
    assert missing.ratio(everywhere, ~everywhere) is None


def test_any_first_part_of_the_order_is_spread_half_by_area_and_half_evenly():
    shares, most = np.array([0.9, 0.0999, 0.0001]), np.array([9_000, 9_000, 20])
    order = interleaved(shares, most, 600, seed=0)
    for first in (30, 60, 110):
        assert np.abs(np.bincount(order[:first]) - first * (shares + 1 / 3) / 2).max() < 2
    assert (len(order), (order == 2).sum()) == (600, 20)
    assert not np.array_equal(order, interleaved(shares, most, 600, seed=1))


def test_a_figure_is_rough_until_five_of_the_heaviest_points_lie_on_each_side():
    strata = np.repeat([0, 1], 100)
    sample, numbers = sample_of(strata, np.array([0.99, 0.01])), np.arange(200)
    roughness = [sample.share(numbers < hits).rough for hits in (0, 4, 6, 94, 97)]
    assert roughness == [True, True, False, False, True]
    assert sample.share(strata == 1).rough
