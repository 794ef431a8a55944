"""The sample that the page draws, and the file that holds its answers."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from maps.scenes import GRID, NAMES, place_of, stripes, untracked, write
from rasterio.transform import from_origin

from eigenwatch.maps.assessment.check import MapCheck, load_check, save_check
from eigenwatch.maps.assessment.points import read_points
from eigenwatch.maps.assessment.sampling import draw_sample
from eigenwatch.maps.classifiers.layers import Layers
from eigenwatch.maps.labels.classes import coloured
from eigenwatch.maps.labels.features import LabelChoice
from eigenwatch.maps.labels.geojson import SavedFile
from eigenwatch.maps.page.checking import Checker
from eigenwatch.maps.queue.pyramid import Box
from eigenwatch.system.errors import InputError

CLASSES = coloured(NAMES.items())


def sample_of(classes, place, count=2_000, seed=0):
    whole = Box(0, 0, place.width, place.height)
    tiles = [(box, Layers(classes[box.slices_in(whole)])) for box in whole.pieces(32)]
    return draw_sample(SimpleNamespace(place=place, tiles=lambda *_: tiles), count, seed, untracked)


@pytest.fixture
def checker(folder):
    place = place_of("scene.tif")
    started = Checker(place, SavedFile(folder / "check.geojson", {}))
    started.save(MapCheck.of(sample_of(stripes(), place), NAMES, place))
    return started


def answer_truly(checker, count):
    for _ in range(count):
        x, y = checker.points.places[point := checker.check.current].astype(int)
        checker.apply({"do": "answer", "point": point, "code": int(stripes()[y, x])}, CLASSES)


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


def test_a_check_comes_back_as_it_was_left(checker):
    answer_truly(checker, 3)
    for step in {"do": "skip", "point": 3}, {"do": "reopen", "point": 1}, {"do": "extend"}:
        checker.apply(step, CLASSES)
        assert load_check(checker.file.path, place_of("scene.tif")) == checker.check
    assert (checker.check.current, checker.check.answered, len(checker.check.points)) == (1, 2, 250)
    assert not checker.wants_sample and checker.telling_points is None


@pytest.mark.parametrize(
    "grid", [(None, None), (None, GRID), ("EPSG:4326", from_origin(179, 9, 0.02, 0.02))]
)
def test_points_come_back_on_their_pixels_with_no_crs_and_across_the_antimeridian(folder, grid):
    place, path = place_of(write("placed.tif", stripes(), *grid)), folder / "check.geojson"
    sample = sample_of(stripes(), place, count=100)
    save_check(MapCheck.of(sample, NAMES, place).with_answer(0, "crops"), SavedFile(path, {}))
    in_page = load_check(path, place).as_points("", place)
    headless = read_points(LabelChoice(str(path), role="validation"), place, lambda text: None)
    assert np.allclose(in_page.places, sample.places) and np.allclose(
        headless.places, sample.places
    )


def test_half_a_check_assesses_a_retrained_map(checker, mapped):
    answer_truly(checker, 40)
    assert checker.telling_points
    classes = np.where(stripes() == 3, 2, stripes()).astype("u1")  # it now takes water for forest
    write("scene.tif", classes)
    write("labels.tif", classes)
    path = checker.file.path
    path.write_text(path.read_text().replace("crops", "1").replace("forest", "2"))
    outcome = mapped("scene.tif", "--labels=labels.tif", "--validation", path)
    (told,) = outcome.events("assessment")
    assert (told["points"], told["overall"]) == (40, pytest.approx(2 / 3, 1e-4))
    assert [each["share"] for each in told["classes"]] == pytest.approx([1 / 3] * 3, 1e-4)


def test_answers_follow_a_new_name_and_not_a_reused_code(checker):
    answer_truly(checker, 12)
    renamed = coloured((NAMES | {3: "sea"}).items())
    checker.follow_renames(CLASSES, renamed)
    checker.follow_renames(renamed, renamed[:2])
    checker.follow_renames(renamed[:2], coloured((NAMES | {3: "cloud"}).items()))
    features = json.loads(checker.file.path.read_text())["features"]
    assert {each["properties"]["class"] for each in features} == {"crops", "forest", "sea", None}


def test_taking_a_removed_classs_name_merges_no_answers_and_can_be_undone(checker):
    answer_truly(checker, 12)
    answers, kept = checker.points.names, CLASSES[:2]
    renamed = coloured({1: NAMES[3], 2: NAMES[2]}.items())
    checker.follow_renames(kept, renamed)
    now = {NAMES[1]: NAMES[3], NAMES[3]: f"{NAMES[3]} (removed)"}
    assert checker.points.names == [now.get(name, name) for name in answers] != answers
    checker.follow_renames(renamed, kept)
    assert checker.points.names == answers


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
def test_a_bad_step_changes_nothing(checker, step):
    answer_truly(checker, 1)
    before = checker.check, checker.file.path.read_bytes()
    with pytest.raises(InputError):
        checker.apply(step, CLASSES)
    assert (checker.check, checker.file.path.read_bytes()) == before


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('"format": 1', '"format": 2', "its format is 2"),
        ('"weight": 0.', '"weight": -0.', "a weight from 0 to 1"),
        ('"stratum"', '"layer"', "it lacks 'stratum'"),
        ('"Point"', '"Spot"', "not a point"),
        ('"reserve": [', '"reserve": [7, ', "damaged"),
    ],
)
def test_a_damaged_check_is_refused(checker, folder, right, wrong, cause):
    save_check(checker.check, SavedFile(path := folder / "copy.geojson", {}))
    path.write_text(path.read_text().replace(right, wrong, 1))
    with pytest.raises(InputError, match=cause):
        load_check(path, place_of("scene.tif"))
