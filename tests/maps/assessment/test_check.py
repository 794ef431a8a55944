"""The sample that the page draws, and the file that holds its answers."""

import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from maps.scenes import (
    GRID,
    NAMES,
    load_check,
    open_page,
    place_of,
    square,
    stripes,
    untracked,
    write,
    write_geojson,
)
from rasterio.transform import from_origin

from eigenwatch.maps.assessment.check import draw_sample
from eigenwatch.maps.assessment.points import read_points
from eigenwatch.maps.classifiers.layers import Layers
from eigenwatch.maps.labels.classes import coloured
from eigenwatch.maps.labels.features import FeatureFile
from eigenwatch.maps.scene.pyramid import Box
from eigenwatch.system.errors import InputError

CLASSES = coloured(NAMES.items())


def sample_of(classes, place, count=2_000, seed=0):
    whole = Box(0, 0, place.width, place.height)
    tiles = [(box, Layers(classes[box.slices_in(whole)])) for box in whole.pieces(32)]
    return draw_sample(SimpleNamespace(place=place, tiles=lambda *_: tiles), count, seed, untracked)


@pytest.fixture
def check(folder):
    place = place_of("scene.tif")
    started = load_check(folder / "check.geojson", place)
    started.start(sample_of(stripes(), place), CLASSES)
    return started


def answer_truly(check, count):
    for _ in range(count):
        x, y = check.points.places[point := check.progress()["point"]].astype(int)
        check.apply({"do": "answer", "point": point, "code": int(stripes()[y, x])}, CLASSES)


def test_each_point_is_another_pixel_of_its_stratum(folder):
    classes = stripes().copy()
    classes[:10], classes[50, 50:53] = 0, 9
    sample = sample_of(classes, place_of("scene.tif"))
    x, y = sample.places.astype(int).T
    assert classes[y, x].tolist() == sample.strata and len(set(zip(x, y, strict=True))) == 2_000
    assert Counter(sample.strata)[9] == 3 and sample.shares[9] == pytest.approx(3 / 13_500, 1e-3)


def test_where_pixels_differ_in_area_every_hectare_has_the_same_chance(folder):
    classes = np.ones((180, 360), np.uint8)
    place = place_of(write("world.tif", classes, "EPSG:4326", from_origin(-180, 90, 1, 1)))
    rows = sample_of(classes, place).places[:, 1]
    assert (abs(rows - 90) < 30).mean() == pytest.approx(0.5, abs=0.04)  # a third of the pixels


def test_a_check_comes_back_as_it_was_left(check):
    answer_truly(check, 3)
    for step in {"do": "skip", "point": 3}, {"do": "reopen", "point": 1}, {"do": "extend"}:
        check.apply(step, CLASSES)
        loaded = load_check(check.file.path, place_of("scene.tif"))
        assert (loaded.asked, loaded.reserve) == (check.asked, check.reserve)
    assert [check.progress()[key] for key in ("point", "answered", "total")] == [1, 2, 250]
    assert not check.wants_sample and check.telling_points is None


@pytest.mark.parametrize(
    "grid", [(None, None), (None, GRID), ("EPSG:4326", from_origin(179, 9, 0.02, 0.02))]
)
def test_points_come_back_on_their_pixels_with_no_crs_and_across_the_antimeridian(folder, grid):
    place, path = place_of(write("placed.tif", stripes(), *grid)), folder / "check.geojson"
    sample = sample_of(stripes(), place, count=100)
    check = load_check(path, place)
    check.start(sample, CLASSES)
    check.apply({"do": "answer", "point": 0, "code": 1}, CLASSES)
    in_page = load_check(path, place).points
    headless = read_points(FeatureFile(str(path), role="validation"), place, lambda text: None)
    assert np.allclose(in_page.places, sample.places) and np.allclose(
        headless.places, sample.places
    )


def test_half_a_check_assesses_a_retrained_map(check, mapped):
    answer_truly(check, 40)
    assert check.telling_points
    classes = np.where(stripes() == 3, 2, stripes()).astype("u1")  # it now takes water for forest
    write("scene.tif", classes)
    write("labels.tif", classes)
    path = check.file.path
    path.write_text(path.read_text().replace("crops", "1").replace("forest", "2"))
    outcome = mapped("scene.tif", "--labels=labels.tif", "--validation", path)
    (told,) = outcome.events("assessment")
    assert (told["points"], told["overall"]) == (40, pytest.approx(2 / 3, 1e-4))
    assert [each["share"] for each in told["classes"]] == pytest.approx([1 / 3] * 3, 1e-4)


def test_answers_follow_a_new_name_and_not_a_reused_code(check):
    answer_truly(check, 12)
    renamed = coloured((NAMES | {3: "sea"}).items())
    check.follow_renames(CLASSES, renamed)
    check.follow_renames(renamed, renamed[:2])
    check.follow_renames(renamed[:2], coloured((NAMES | {3: "cloud"}).items()))
    features = json.loads(check.file.path.read_text())["features"]
    assert {each["properties"]["class"] for each in features} == {"crops", "forest", "sea", None}


def test_taking_a_removed_classs_name_merges_no_answers_and_can_be_undone(check):
    answer_truly(check, 12)
    answers, kept = check.points.names, CLASSES[:2]
    renamed = coloured({1: NAMES[3], 2: NAMES[2]}.items())
    check.follow_renames(kept, renamed)
    now = {NAMES[1]: NAMES[3], NAMES[3]: f"{NAMES[3]} (removed)"}
    assert check.points.names == [now.get(name, name) for name in answers] != answers
    check.follow_renames(renamed, kept)
    assert check.points.names == answers


@pytest.mark.parametrize(
    "step",
    [
        {"do": "answer", "point": 0, "code": 1},
        {"do": "answer", "point": 1, "code": 4},
        {"do": "skip", "point": -1},
        {"do": "reopen", "point": 150},
        [],
    ],
)
def test_a_bad_step_changes_nothing(check, step):
    answer_truly(check, 1)
    before = check.asked.copy(), check.file.path.read_bytes()
    with pytest.raises(InputError):
        check.apply(step, CLASSES)
    assert (check.asked.copy(), check.file.path.read_bytes()) == before


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('"format": 1', '"format": 2', "its format is 2"),
        ('"weight": 0.', '"weight": -0.', "a weight from 0 to 1"),
        ('"stratum"', '"layer"', "it lacks 'stratum'"),
        ('"area": ', '"area": NaN, "was": ', "Expected `float` >= 0"),
        ('"Point"', '"Spot"', "not a point"),
        ('"reserve": [', '"reserve": [7, ', "damaged"),
    ],
)
def test_a_damaged_check_is_refused(check, right, wrong, cause):
    path = check.file.path
    path.write_text(path.read_text().replace(right, wrong, 1))
    with pytest.raises(InputError, match=cause):
        load_check(path, place_of("scene.tif"))


@pytest.mark.parametrize(
    ("sampled", "shown", "new"),
    [
        ((0, 100), (0, 100), 0),
        ((0, 100), (0, 60), 0),
        ((0, 40), (0, 100), 0.6),
        ((0, 60), (30, 90), 0.5),
    ],
)
def test_ground_that_a_check_never_sampled_widens_its_margins(mapped, folder, sampled, shown, new):
    def rows(top, bottom):
        return np.isin(np.indices((100, 150))[0], range(top, bottom))

    check = load_check(folder / "check.geojson", place := place_of("scene.tif"))
    check.start(sample_of(stripes() * rows(*sampled), place), CLASSES)
    answer_truly(check, 60)
    write("mask.tif", (~rows(*shown)).astype("u1"))
    write_geojson(folder / "l.geojson", [(NAMES[n + 1], square(25 * n + 5, 35)) for n in range(3)])
    asked = "--labels=l.geojson", "--mask=mask.tif", "--validation=check.geojson"
    (told,) = mapped("scene.tif", *asked).events("assessment")
    assert (told["overall"], told["margin"]) == pytest.approx((1, new), abs=0.09 if new else 1e-9)
    assert ("had no data when" in str(told.get("warnings"))) == bool(new)


def test_skipped_points_are_reported(check, cli, cluster):
    answer_truly(check, 30)
    for point in 30, 31:
        check.apply({"do": "skip", "point": point}, CLASSES)
    asked = "--labels=labels.geojson", "--validation=check.geojson", f"--coordinator={cluster}"
    assert "Skipped points: 2." in cli("map", "scene.tif", *asked, "--out=map.tif").out
    assert json.loads(Path("map.tif.assessment.json").read_text())["skipped"] == 2


@pytest.mark.parametrize("meddled", ["check.geojson", "labels.edited.geojson"])
def test_a_refused_rename_changes_neither_the_labels_nor_the_answers(check, folder, meddled):
    answer_truly(check, 12)
    page = open_page(labels="labels.geojson", validation="check.geojson")
    page.editor.apply({"do": "smooth", "size": 3})
    (folder / meddled).write_text((folder / meddled).read_text() + "\n")
    with pytest.raises(InputError, match="another program"):
        page.editor.apply({"do": "rename_class", "code": 3, "name": "sea"})
    for each in page, open_page(labels="labels.geojson", validation="check.geojson"):
        assert (each.editor.labels.classes, each.check.asked) == (CLASSES, check.asked)
