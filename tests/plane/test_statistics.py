import numpy as np
import pytest

from eigenwatch.plane import resampling
from eigenwatch.plane.components import Components
from eigenwatch.plane.galaxy_stream import galaxies

NO_POSITIONS = {"ra": None, "dec": None, "redshift": None, "bin_by": "key"}


def theta(components):
    return components.quantities()["theta"]


def table(rows, key):
    return dict(zip(("log_r", "log_sigma", "log_i"), rows.T, strict=True)) | {"key": key}


@pytest.mark.parametrize("standardize", [False, True])
def test_each_bin_has_the_components_of_its_own_galaxies(result, standardize):
    random = np.random.default_rng(0)
    rows, key = galaxies(random, 302), random.normal(size=302)
    event = result(table(rows, key), *["--standardize"] * standardize, bins=3, **NO_POSITIONS)
    for found, members in zip(event["bins"], np.array_split(key.argsort(), 3), strict=True):
        centred = rows[members] - rows[members].mean(axis=0)
        _, spreads, axes = np.linalg.svd(centred / (centred.std(axis=0) if standardize else 1))
        normal = axes[2] * np.sign(axes[2, 0])
        theta, phi = np.radians([found["theta"], found["phi"]])
        assert (found["count"], found["median_redshift"]) == (len(members), None)
        assert found["mean"] == pytest.approx(key[members].mean())
        assert found["variance"] == pytest.approx(spreads**2 / (spreads**2).sum())
        assert found["normal"] == pytest.approx(normal)
        unit = [np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)]
        assert unit == pytest.approx(normal)


def test_the_fits_are_in_physical_units_even_when_standardized(result):
    rows = galaxies(np.random.default_rng(0), 3000)
    fits = result(table(rows, np.arange(3000)), "--standardize", **NO_POSITIONS)["fits"]
    orthogonal, direct = fits["orthogonal"], fits["direct"]
    assert abs(orthogonal["a"] - 1.3) < 3 * orthogonal["a_error"] < 0.1
    assert abs(orthogonal["b"] + 0.85) < 3 * orthogonal["b_error"] < 0.1
    design = np.column_stack((rows[:, 1:], np.ones(3000)))
    slopes, (squares,), *_ = np.linalg.lstsq(design, rows[:, 0])
    assert [direct[name] for name in "abc"] == pytest.approx(slopes)
    assert direct["scatter"] == pytest.approx(np.sqrt(squares / 3000))
    textbook = direct["scatter"] * np.sqrt(np.linalg.inv(design.T @ design)[0, 0])
    assert direct["a_error"] == pytest.approx(textbook, rel=0.2)


@pytest.mark.parametrize("count", [150, 2000])
def test_error_bars_match_the_scatter_between_independent_samples(count):
    random = np.random.default_rng(0)
    samples = [galaxies(random, count) for _ in range(300)]
    truth = Components.of(np.array([np.cov(rows.T) for rows in samples]), False)
    redrawn = resampling.bootstrap(resampling.deal(samples[:10], random), random)
    estimate = Components.of(redrawn, False)
    assert theta(estimate).std(axis=0).mean() == pytest.approx(theta(truth).std(), rel=0.15)
    errors = estimate.variance.std(axis=0).mean(axis=0)
    assert errors == pytest.approx(truth.variance.std(axis=0), rel=0.15)


def test_p_values_are_uniform_when_nothing_changes(monkeypatch):
    monkeypatch.setattr(resampling, "PERMUTATIONS", 39)
    random, p_values = np.random.default_rng(0), []
    for _ in range(200):
        groups = [galaxies(random, 500) for _ in range(3)]
        observed = Components.of(np.array([np.cov(rows.T) for rows in groups]), False)
        chance = Components.of(resampling.permute(resampling.deal(groups, random), random), False)
        p_values.append(resampling.trend(np.arange(3.0), theta(observed), theta(chance))[1])
    assert np.quantile(p_values, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.08)


def test_a_turning_plane_is_found_and_its_steady_thickness_is_not(result):
    random = np.random.default_rng(0)
    rows = np.vstack([galaxies(random, 500, turn) for turn in (0, 4, 8, 12)])
    event = result(table(rows, np.repeat([0, 4, 8, 12], 500)), bins=4, **NO_POSITIONS)
    first, *_, last = (np.array(each["normal"]) for each in event["bins"])
    assert np.degrees(np.arccos(first @ last)) == pytest.approx(12, abs=3)
    assert event["trends"]["phi"]["p_value"] == 0.001
    assert event["trends"]["pc1_pc2"]["p_value"] > 0.05


def test_one_bin_has_no_trend(result, survey):
    assert result(survey, bins=1)["trends"]["theta"] == {"slope": None, "p_value": None}


def test_a_plane_without_scatter_is_fitted_exactly(result):
    sigma, brightness = np.random.default_rng(0).normal(size=(2, 100))
    rows = np.column_stack((1.2 * sigma - 0.8 * brightness + 3, sigma, brightness))
    for fit in result(table(rows, np.arange(100)), **NO_POSITIONS)["fits"].values():
        assert [fit[n] for n in (*"abc", "scatter")] == pytest.approx([1.2, -0.8, 3, 0], abs=1e-6)
