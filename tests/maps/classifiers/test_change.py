"""Change between two generated dates, in which a flood and a clearing are all that changed."""

import numpy as np
import pytest
from maps.scenes import (
    GRID,
    bands_of,
    open_page,
    read,
    square,
    stripes,
    two_dates,
    write,
    write_geojson,
)
from rasterio.transform import from_origin

from eigenwatch.maps.classifiers.change import ChangeModel
from eigenwatch.system.errors import InputError

DATES = ("after.tif", "--before=before.tif")


def found(after, before):
    patch = np.concatenate((after, before)), np.ones(after.shape[1:], bool)
    return ChangeModel.fit([patch]).strength(*patch) > 1


def agrees(mapped, truth):
    return (mapped == truth).mean() > 0.995


@pytest.fixture
def kinds(folder):
    return two_dates()


@pytest.mark.parametrize("bands", [1, 2, 3, 6, 12])
@pytest.mark.parametrize("noise", [0, 0.3, 5])
def test_dates_that_differ_only_in_gain_and_noise_give_an_almost_empty_map(bands, noise):
    random = np.random.default_rng(bands)
    before = random.gamma(3, 20, (bands, 120, 120)).round()
    assert found(random.normal(before, noise) * 1.7 + 300, before).mean() < 0.003


@pytest.mark.parametrize("side", [3, 20, 65])
@pytest.mark.parametrize("noise", [0, 2])
def test_a_strong_change_keeps_its_outline_whether_small_or_large(side, noise):
    random = np.random.default_rng(side)
    before, truth = random.gamma(3, 20, (4, 120, 120)), np.zeros((120, 120), bool)
    truth[10 : 10 + side, 10 : 10 + side] = True
    changed = found(
        np.where(truth, random.normal(200, 20, before.shape), random.normal(before, noise)), before
    )
    assert changed[truth].all() and changed[~truth].mean() < 0.005


def test_a_cloud_does_not_hide_lesser_change_and_useless_bands_do_no_harm():
    random = np.random.default_rng(0)
    before = random.gamma(3, 20, (4, 120, 120))
    after = random.normal(before, 2)
    after[:, :10, :30], after[0, 50:80, 50:80] = 30_000, after[0, 50:80, 50:80] + 30
    flat = np.full((1, 120, 120), 0.1)
    changed = found(*(np.concatenate((date, date[:1], flat)) for date in (after, before)))
    assert changed[51:79, 51:79].all() and changed[:10, :30].all() and changed[90:].mean() < 0.003


def test_a_change_map_needs_no_labels_and_has_no_seams(mapped, kinds):
    (written,) = mapped(*DATES, "--unlike=strength.tif").events("map")
    named = [(each["code"], each["name"]) for each in written["classes"]]
    assert named == [(1, "unchanged"), (2, "changed")]
    classes, strength = read("map.tif"), read("strength.tif")
    assert agrees(classes, 1 + (kinds > 0)) and np.array_equal(strength > 100, classes == 2)
    mapped(*DATES, "--unlike=strength.tif", "--tile-size=256")
    assert np.array_equal(read("strength.tif"), strength)
    mapped(*DATES, "--threshold=0.25")
    assert (read("map.tif") >= classes).all() and (read("map.tif") > classes).any()


def test_the_dates_may_differ_in_grid_extent_files_and_masks(mapped, kinds):
    """The earlier date has a file to a band, starts 20 columns in, and has a collar and a cloud."""
    earlier, shifted = bands_of(stripes())[:, :, 20:], from_origin(500_200, 5_200_000, 10, 10)
    cloud = np.zeros((100, 130), np.uint8)
    earlier[:, 90:], earlier[:, :5], cloud[:5] = 0, 9_000, 4
    files = [
        write(f"b{n}.tif", band, transform=shifted, nodata=0) for n, band in enumerate(earlier)
    ]
    write("cloud.tif", cloud, transform=shifted)
    outcome = mapped("after.tif", *(f"--before={f}" for f in files), "--before-mask=cloud.tif:2")
    expected = np.zeros_like(kinds)
    expected[5:90, 20:] = 1 + (kinds[5:90, 20:] > 0)
    assert agrees(read("map.tif"), expected) and "covers only" in str(outcome.events("warning"))
    assert np.array_equal(read("map.tif") == 0, expected == 0)


def test_examples_name_kinds_of_change_and_points_measure_them(mapped, kinds, folder):
    write_geojson(folder / "kinds.geojson", [("flood", square(30, 25))])
    rows, columns = np.mgrid[2:100:5, 2:150:5].reshape(2, -1)
    names = np.array(["unchanged", "flood", "changed"])[kinds[rows, columns]]
    lines = map("{},{},{}".format, *(GRID @ (columns + 0.5, rows + 0.5)), names)
    (folder / "p.csv").write_text("\n".join(("x,y,class", *lines)))
    (told,) = mapped(*DATES, "--labels=kinds.geojson", "--validation=p.csv").events("assessment")
    assert agrees(read("map.tif"), np.array([1, 3, 2])[kinds])
    assert [each["name"] for each in told["classes"]] == ["unchanged", "changed", "flood"]
    assert [each["hectares"] for each in told["classes"]] == pytest.approx([140, 4, 6], abs=0.6)


def test_each_pair_of_dates_has_its_own_labels_which_keep_their_two_classes(kinds, folder):
    (folder / "older").mkdir()
    write("older/before.tif", bands_of(stripes(), noise=30))
    editor = open_page("after.tif", before=["before.tif"]).editor
    editor.apply({"do": "threshold", "factor": 2})
    editor.apply({"do": "recolour_class", "code": 2, "colour": "#123456"})
    for edit in {"do": "remove_class", "code": 1}, {"do": "threshold", "factor": 0}:
        with pytest.raises(InputError):
            editor.apply(edit)
    assert open_page("after.tif", before=["before.tif"]).editor.labels == editor.labels
    assert open_page("after.tif", before=["older/before.tif"]).editor.labels.threshold == 1
    assert not open_page("after.tif").editor.labels.classes


@pytest.mark.parametrize(
    ("earlier", "arguments", "cause"),
    [
        ({"values": stripes()}, [], "has 3 bands and the earlier has 1"),
        ({"values": np.full((3, 100, 150), 7, "u1")}, [], "one value nearly everywhere"),
        ({"values": np.zeros((3, 100, 150), "u1"), "nodata": 0}, [], "too few pixels"),
        ({"values": stripes(), "transform": from_origin(0, 0, 10, 10)}, [], "does not overlap"),
        ({"values": stripes()}, ["--threshold=nan"], "from 0.25 to 4"),
        ({"values": stripes()}, ["--confidence=sure.tif"], "no --confidence"),
        ({"values": bands_of(stripes())}, ["--out=before.tif"], "already an input"),
    ],
)
def test_dates_that_cannot_be_compared_get_one_line(mapped, kinds, earlier, arguments, cause):
    write("before.tif", **earlier)
    assert cause in mapped(*DATES, *arguments).refusal()


def test_rarer_ground_is_no_change_where_one_date_is_noisier():
    random = np.random.default_rng(0)
    before = random.normal(500, 10, (4, 120, 120))
    before[:, :20] += random.normal(150, 150, (4, 20, 120))
    assert found(random.normal(before, 40), before).mean() < 0.01
