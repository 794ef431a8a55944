"""The noise of unchanging data, and the tolerance that allows for it."""

import numpy as np
import pytest
from support.fleets import calm, write_tables
from support.truth import check_replay

from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.noise import sampling_noise
from eigenwatch.watches.covariance.whitened import Floor, WhitenedZone

WATCH = ("--columns", "a,b,c", "--window", 500, "--step", 5, "--json")


def sluggish(random, rows, memory):
    """Unit-variance rows in which each keeps `memory` of the last."""
    series = random.normal(size=(rows, 3))
    for row in range(1, rows):
        series[row] = memory * series[row - 1] + np.sqrt(1 - memory**2) * series[row]
    return series


@pytest.mark.parametrize("memory", [0, 0.9])
def test_the_noise_estimate_matches_how_windows_really_differ(memory):
    windows = np.split(sluggish(np.random.default_rng(0), 40_000, memory), 20)
    zones = [WhitenedZone(Moments.of(rows), 1, Floor()) for rows in windows]
    real = [
        z.distance(z.embed(Moments.of(w).pack())[1:] / 2_000)
        for z, w in zip(zones, windows[1:], strict=False)
    ]
    estimates = [sampling_noise(list(map(Moments.of, np.split(w, 10))), Floor()) for w in windows]
    assert np.mean(estimates) == pytest.approx(np.mean(real), rel=0.2)


def test_the_automatic_tolerance_allows_for_autocorrelation_and_is_kept(cli, tmp_path):
    tolerances = []
    for memory in (0, 0.8):
        tables = [sluggish(np.random.default_rng(seed), 6_000, memory) for seed in range(3)]
        options = ("--window", 2_000, "--step", 200, "--tolerance", "auto")
        outcome = cli("simulate", *write_tables(tmp_path, tables), *WATCH, *options)
        (model,) = outcome.events("model")
        check_replay(outcome, tables, 2_000, 200, model["tolerance"])
        tolerances.append(model["tolerance"])
    assert 0.1 < tolerances[0] < 0.35
    assert tolerances[1] > 1.7 * tolerances[0]


@pytest.mark.parametrize(("tolerance", "warnings"), [(0.05, 1), (0.25, 0)])
def test_a_tolerance_below_the_noise_raises_a_warning(cli, tmp_path, tolerance, warnings):
    paths = write_tables(tmp_path, calm(rows=500))
    outcome = cli("simulate", *paths, *WATCH, "--tolerance", tolerance)
    assert len([e for e in outcome.events("warning") if "noise" in e]) == warnings
