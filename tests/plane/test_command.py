import csv
import sys

import numpy as np
import pytest
from matplotlib.image import imread

from eigenwatch.plane.geometry import delaunay_density

OBSERVED = {"columns": None, "radius": "r", "sigma": "s", "brightness": "log_i"}


def densities(survey):
    ra, dec = np.radians([survey["ra"], survey["dec"]])
    distance = 2 * (1 - 1 / np.sqrt(1 + survey["z"]))
    unit = [np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]
    return delaunay_density((unit * distance).T)


def some(survey, rows):
    return {name: column[rows] for name, column in survey.items()}


def observed(survey):
    return survey | {"r": 10 ** survey["log_r"] / survey["z"], "s": 10 ** survey["log_sigma"]}


def variances(event):
    return np.ravel([each["variance"] for each in event["bins"]])


def test_bins_rise_in_density_and_leave_out_the_boundary(result, survey):
    event, density = result(survey, bins=3), densities(survey)
    inner = np.argsort(density)[: np.isfinite(density).sum()]
    assert (event["galaxies"], event["dropped"]) == (len(inner), {"boundary": 400 - len(inner)})
    for found, rows in zip(event["bins"], np.array_split(inner, 3), strict=True):
        assert found["count"] == len(rows)
        assert found["log_density"] == pytest.approx(np.log10(density[rows].mean()))
        assert found["median_redshift"] == pytest.approx(np.median(survey["z"][rows]))


def test_hours_velocities_and_observed_sizes_give_the_same_planes(result, survey):
    other = observed(survey) | {"ra": survey["ra"] / 15, "cz": survey["z"] * 299_792.458}
    event = result(other, ra_unit="hour", redshift=None, cz="cz", **OBSERVED)
    assert variances(event) == pytest.approx(variances(result(survey)))
    assert event["fits"]["direct"] == pytest.approx(result(survey)["fits"]["direct"])
    assert event["warnings"] == []


def test_right_ascensions_under_24_draw_a_warning_unless_the_unit_is_given(plane, survey):
    survey["ra"] /= 15
    assert "--ra-unit hour" in plane(survey).err
    assert plane(survey, ra_unit="deg").err == ""


def test_galaxies_that_are_not_fitted_still_count_as_neighbours(result, survey):
    bright = survey["log_i"] > 3.5
    event = result(survey, where="log_i > 3.5", bins=1)
    assert event["fitted"] == bright.sum() == 400 - event["dropped"]["not_selected"]
    expected = np.log10(np.nanmean(densities(survey)[bright]))
    assert event["bins"][0]["log_density"] == pytest.approx(expected)
    alone = result(survey, tracers="log_i > 3.5", bins=1)
    expected = np.log10(np.nanmean(densities(some(survey, bright))))
    assert alone["bins"][0]["log_density"] == pytest.approx(expected)


def test_every_row_left_out_is_counted_once_under_its_cause(result, survey):
    survey = observed(survey)
    survey["ra"][0], survey["z"][1:4] = -9999, [-9999, 0, 0.31]
    survey["ra"][5], survey["dec"][5] = survey["ra"][4], survey["dec"][4]
    survey["log_i"][[0, 6, 7, 8]], survey["s"][9:12] = [np.nan, 99.99, np.inf, 1e30], [-999, 0, 99]
    survey["r"][12] = -1
    event = result(survey, redshift_range="0.003,0.3", **OBSERVED)
    assert event["galaxies"] + event["dropped"].pop("boundary") == event["fitted"] == 389
    assert event["dropped"] == {
        "no_position": 1,
        "no_redshift": 2,
        "outside_redshift_range": 1,
        "duplicate": 1,
        "missing_value": 4,
        "non_positive": 2,
    }


def test_photometric_redshifts_fill_only_the_gaps(result, survey):
    whole = result(survey)
    survey["photo"] = np.where(np.arange(400) < 4, survey["z"], 0.5)
    survey["z"][:4] = [np.nan, -9999, 0, -1]
    event = result(survey, photo_z="photo")
    assert (event["photometric_redshifts"], event["bins"]) == (4, whole["bins"])


def test_a_second_catalogue_supplies_columns_by_position(result, survey, save):
    expected = result(survey, where="z != " + str(survey["z"][0]))
    other = {"RAh": survey["ra"] / 15, "dec": survey["dec"] + 1 / 3600, "log_i": survey["log_i"]}
    path = save(some(other, np.arange(399, 0, -1)), "2mass.csv")
    survey["log_i"] = np.zeros(400)
    matching = {"match": path, "match_ra": "RAh", "match_ra_unit": "hour"}
    event = result(survey, columns="log_r,log_sigma,match_log_i", **matching)
    assert (event["dropped"]["unmatched"], event["bins"]) == (1, expected["bins"])


def test_suspect_values_draw_warnings(result, survey):
    survey["log_r"][0] = -50
    survey["group"] = np.where(np.arange(400) < 30, -1, np.arange(400) // 300)
    warnings = " ".join(result(survey, bin_by="group")["warnings"])
    assert "log_r lies far from its median" in warnings
    assert "270 galaxies have group = 0" in warnings
    assert "group is -1 in 30" in warnings


def test_a_dispersion_with_one_logarithm_too_many_or_too_few_draws_a_warning(result, survey):
    survey = observed(survey)
    assert result(survey)["warnings"] == result(survey, **OBSERVED)["warnings"] == []
    assert "use --columns" in result(survey, **OBSERVED | {"sigma": "log_sigma"})["warnings"][0]
    assert "too large for log σ" in result(survey, columns="log_r,s,log_i")["warnings"][0]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"dec": 0}, {}, "coplanar"),
        ({"z": 0.1}, {}, "same redshift"),
        ({"z": 9000}, {}, "use --cz"),
        ({"log_sigma": 2}, {}, "log_sigma is constant"),
        ({"log_i": -9999}, {}, "'log_i' holds only blanks and sentinels"),
        ({"k": 1}, {"bin_by": "k"}, "the same k"),
        ({}, {"redshift": None, "cz": "z"}, "use --redshift"),
        ({}, {"ra_unit": "hour"}, "cannot be a right ascension"),
        ({}, {"ra_unit": "rad"}, "cannot be a right ascension"),
        ({}, {"cz": "z"}, "not both"),
        ({}, {"redshift": None}, "a density needs"),
        ({}, {"columns": "log_r,log_i"}, "three variables"),
        ({}, {"columns": "log_r,log_i,log_i"}, "three different"),
        ({}, {"bins": 0}, "--bins must be 1 or more"),
        ({}, {"bins": 201}, "200"),
        ({}, {"ra_unit": "grad"}, "hour"),
        ({}, {"bins": 100}, "too few for --bins 100"),
        ({}, {"redshift_range": "0.3"}, "LOW,HIGH"),
        ({}, {"where": "z > 5"}, "400 not selected by --where"),
        ({}, {"match_radius": 3}, "needs --match"),
    ],
)
def test_refusals_name_their_cause(plane, survey, tmp_path, change, options, cause):
    survey |= {name: np.full(400, value) for name, value in change.items()}
    assert cause in plane(survey, out=tmp_path / "out", **options).refusal()
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_says_what_to_install(plane, survey, monkeypatch):
    monkeypatch.setitem(sys.modules, "astropy", None)
    assert 'needs astropy: run pip install ".[plane]"' in plane(survey).refusal()


def test_the_input_is_never_replaced(plane, survey, save, tmp_path):
    path = save(survey, "galaxies.csv")
    before = path.read_bytes()
    assert "would replace the input" in plane(path, out=tmp_path).refusal()
    assert "not a folder" in plane(path, out=path / "below").refusal()
    assert path.read_bytes() == before


def test_people_get_the_fits_by_name_the_tables_and_the_figures(plane, survey, tmp_path):
    odd = r"$\frac{$"
    survey["name"][:5] = ["=1+1", "@SUM(A1)", "-2+3", "-00 30 12", "007, the spy"]
    survey |= {odd: survey.pop("log_i"), "=id": np.char.zfill(np.arange(400).astype(str), 4)}
    outcome = plane(survey, columns=f"log_r,log_sigma,{odd}", out=tmp_path / "out")
    for phrase in ("orthogonal", "direct", "median z", "measurement errors are not corrected"):
        assert phrase in outcome.out

    rows, bins = (
        list(csv.DictReader((tmp_path / "out" / name).read_text().splitlines()))
        for name in ("galaxies.csv", "bins.csv")
    )
    names = ["'=1+1", "'@SUM(A1)", "'-2+3", "-00 30 12", "007, the spy"]
    assert [row["name"] for row in rows[:5]] == names
    assert rows[7]["'=id"] == "0007"
    assert [float(row["dec"]) for row in rows] == survey["dec"].tolist()
    written = [float(row["plane_density"] or "nan") for row in rows]
    np.testing.assert_allclose(written, densities(survey))
    assert {row["plane_dropped"] for row in rows if not row["plane_bin"]} == {"boundary"}
    for each in bins:
        assert int(each["count"]) == sum(row["plane_bin"] == each["bin"] for row in rows)
    pictures = sorted((tmp_path / "out").glob("figure*.png"))
    assert [imread(picture).std() > 0.05 for picture in pictures] == [True] * 3


def test_the_6dfgs_figures_match_an_independent_calculation(result, real_data):
    event = result(
        real_data / "galaxies/6dfgs_campbell2014.ascii",
        "--standardize",
        ra_unit="hour",
        redshift=None,
        cz="cz",
        bins=5,
        columns="logRe_K,logsigma,logIe_K",
    )
    in_plane = [round(100 * sum(each["variance"][:2]), 2) for each in event["bins"]]
    assert (event["galaxies"], in_plane) == (10_835, [96.07, 96.14, 96.17, 96.37, 96.44])
    assert [round(event["fits"][name]["a"], 2) for name in ("orthogonal", "direct")] == [1.26, 0.75]
