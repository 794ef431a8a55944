"""The levels against chance. All rows are generated."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from support.drift_cases import fitted, objects

from eigenwatch.watches.drift.maths.levels import LEAST_EFFECT


def zone_of(watch):
    return replace(watch.zone(None), assumed=1)


def exceeding(make, reference_rows, rows, features=100):
    """The shares of unchanged features that lie above their level, and their clearing level."""
    watch = fitted({str(at): make(reference_rows) for at in range(features)}, least=1e-9)
    zone = zone_of(watch)
    distances = zone.distances(
        watch.histograms.count(watch.rows({name: make(rows) for name in watch.raw_fields}))
    )
    return (
        (distances > zone.levels.level(rows)).mean(),
        (distances > zone.clearing(rows)).mean(),
        zone,
    )


@pytest.mark.parametrize(("reference_rows", "rows"), [(100, 5_000), (3_000, 100), (3_000, 2_000)])
def test_independent_rows_stay_under_the_level_whatever_the_sizes(reference_rows, rows):
    random = np.random.default_rng(rows)
    above, uncleared, zone = exceeding(lambda n: random.lognormal(size=n), reference_rows, rows)
    assert above == 0 and uncleared <= 0.08
    assert np.median(zone.levels.inflation) == 1


@pytest.mark.slow
def test_rows_that_resemble_their_neighbours_widen_the_level_by_about_their_memory():
    random = np.random.default_rng(0)
    above, _, zone = exceeding(
        lambda n: lfilter([1], [1, -0.9], random.normal(size=n)), 3_000, 2_000
    )
    assert above == 0 and 8 < np.median(zone.levels.inflation) < 30


def test_a_reference_that_is_sorted_by_its_label_is_not_taken_for_autocorrelated():
    labels = np.sort(np.random.default_rng(0).integers(20, size=2_000))
    table = {
        "label": objects(f"class {n}" for n in labels),
        "size": labels + np.linspace(0, 1, 2_000),
    }
    assert [feature.inflation for feature in fitted(table).features] == [1, 1]
    assert fitted({"size": table["size"]}).features[0].inflation > 10


def test_levels_rise_with_the_features_and_fall_with_the_rows_to_the_least_effect():
    column = np.random.default_rng(0).normal(size=20_000)
    one, many = (zone_of(fitted(dict.fromkeys(map(str, range(n)), column))).levels for n in (1, 20))
    assert one.level(10)[0] == 1 > many.level(500)[0] > one.level(500)[0] > one.clearing(500)[0]
    assert one.level(1e6)[0] == LEAST_EFFECT == 2 * one.clearing(1e6)[0]


@pytest.mark.parametrize("structure", [0, 6])
@pytest.mark.slow
def test_new_vectors_fill_the_cells_as_the_reference_is_said_to(structure):
    """Counted naively, the rows that the cells were fitted to would differ from all others."""
    random, ratios = np.random.default_rng(0), []
    for _ in range(6):
        points = random.normal(size=(4_000, 256))
        points[:, :4] += structure * np.eye(4)[random.integers(4, size=4_000)]
        watch = fitted({"x": objects(points[:1_000])}, least=1e-9)
        counts = watch.histograms.count(watch.rows({"x": objects(points[1_000:])}))
        ratios.append(zone_of(watch).distances(counts) / zone_of(watch).clearing(3_000))
    assert np.mean(ratios) < 0.8
