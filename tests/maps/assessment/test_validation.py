"""`--validation`, on a map of three equal classes where some points say otherwise."""

import csv
import json

import numpy as np
import pytest
from maps.scenes import GRID, NAMES, UTM, open_page, square, squares, write_geojson
from rasterio.warp import transform

from eigenwatch.cli.commands.map.output import rounded

USUAL = ("scene.tif", "--labels=labels.geojson")
# Mapped as crops, 10 of 40 are forest. The 20 mapped as forest and the 10 as water are right.
MAPPED = np.repeat([1, 2, 3], (40, 20, 10))
TRUE = np.repeat([1, 2, 3], (30, 30, 10))
X, Y = GRID @ (25 * MAPPED - 12.5, 25.5 + np.arange(70))
LON, LAT = transform(UTM, 4326, X, Y)
NAMED = [NAMES[code] for code in TRUE]
OVERALL = pytest.approx((11 / 12, 1.96 * np.sqrt(0.25 * 0.75 / 39) / 3), rel=1e-4)


def write_points(path="p.csv", delimiter=",", encoding="utf-8", **columns):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [columns, *zip(*columns.values(), strict=True)]
        )
    return path


def with_commas(numbers):
    return [f"{number:.7f}".replace(".", ",") for number in numbers]


def as_geojson(folder):
    points = ({"type": "Point", "coordinates": place} for place in zip(LON, LAT, strict=True))
    return write_geojson(folder / "p.geojson", zip(NAMED, points, strict=True))


def beneath_a_title(folder):
    path = folder / write_points(x=X, y=Y, label=NAMED)
    path.write_text(f"Field survey\nJune, second week\n\n{path.read_text()}")
    return path


def designed(weights):
    return write_points(x=X, y=Y, label=NAMED, stratum=MAPPED, weight=np.array(weights)[MAPPED - 1])


@pytest.fixture
def assessed(mapped):
    return lambda *arguments: mapped(*USUAL, "--validation", *arguments).events("assessment")[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda _: write_points(x=X, y=Y, cover=NAMED),
        lambda _: write_points(
            id=range(70), Latitude=LAT, Longitude=LON, Class=map(str.upper, NAMED)
        ),
        lambda _: write_points(
            delimiter=";", lon=with_commas(LON), lat=with_commas(LAT), label=NAMED
        ),
        lambda _: write_points(x=X, y=Y, code=MAPPED, reference=NAMED),
        as_geojson,
        beneath_a_title,
    ],
)
def test_points_in_any_form_give_the_same_estimates(assessed, folder, make):
    told = assessed(make(folder))
    assert (told["overall"], told["margin"]) == OVERALL
    assert (told["points"], told["more_points"], told.get("warnings")) == (70, 210, None)
    crops, forest, water = told["classes"]
    assert (crops["precision"], crops["recall"], forest["recall"]) == pytest.approx(
        (0.75, 1, 0.8), 1e-4
    )
    assert (forest["hectares"], water["hectares"]) == pytest.approx((62.55, 50.04), 1e-4)
    assert forest["margin"] == pytest.approx(150.12 * told["margin"], 1e-4)
    assert told["confusion"][1] == pytest.approx([1 / 12, 1 / 3, 0], 1e-4)


@pytest.mark.parametrize(
    "weights",
    [(0.6, 0.3, 0.1), (9_000, 4_500, 1_500), (0.6 / 40, 0.3 / 20, 0.1 / 10), (225, 225, 150)],
)
def test_weights_are_those_of_the_strata_or_of_the_points(assessed, weights):
    told = assessed(designed(weights))
    assert (told["overall"], told.get("warnings")) == (pytest.approx(0.85), None)


def test_the_assessment_lies_beside_its_map_and_no_other(assessed, mapped, folder):
    told = assessed(write_points(x=X, y=Y, label=[*NAMED[:-1], "=1+1"]))
    assert "no class '=1+1'" in told["warnings"][0]
    assert json.loads((folder / told.pop("files")[0]).read_text()) == told
    with open("map.tif.assessment.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["crops", "forest", "water", "'=1+1"]
    assert (float(rows[3]["hectares"]), rows[3]["recall"]) == (pytest.approx(5.004, 1e-3), "0.0")
    assert mapped(*USUAL).events("map") and not list(folder.glob("*assessment*"))


def test_people_get_a_table(cli, cluster, folder):
    points = write_points(x=X, y=Y, label=NAMED)
    out = cli("map", *USUAL, "--validation", points, "--out=m.tif", "--coordinator", cluster).out
    assert all(
        part in out for part in ("optimistic", "91.7% ± 4.5%*", "62.6 ± 6.8 ha ", "210 more")
    )


@pytest.mark.parametrize(
    ("make", "warning"),
    [
        (lambda: write_points(x=X[:60], y=Y[:60], label=NAMED[:60]), "33.3% of the map"),
        (lambda: write_points(x=X[:63], y=Y[:63], label=NAMED[:63]), "only 3 of its points"),
        (lambda: write_points(x=[0, *X[1:]], y=Y, label=NAMED), "left out 1 points where"),
        (lambda: write_points(x=X, y=Y, label=["NA", *NAMED[1:]]), "no place or no class"),
        (lambda: write_points(x=X, y=[(GRID @ (0, 15.5))[1]] * 70, label=NAMED), "70 points of"),
        (lambda: designed((3, 2, 2)), "add up to 7"),
    ],
)
def test_a_doubtful_sample_draws_a_warning(mapped, make, warning):
    assert warning in str(mapped(*USUAL, "--validation", make()).events("warning"))


def test_a_stratum_with_no_point_widens_each_margin_as_far_as_it_could_move_the_figure(assessed):
    crops, *_ = assessed(write_points(x=X[:60], y=Y[:60], label=NAMED[:60]))["classes"]
    # A quarter of the map is found to be crops, and the unsampled third could be crops too.
    assert (crops["recall"], crops["recall_margin"]) == pytest.approx((1, 4 / 7), 1e-4)
    assert crops["precision_margin"] == pytest.approx(1.96 * np.sqrt(0.25 * 0.75 / 39), 1e-4)


def test_points_on_a_label_raster_were_trained_on_too(mapped):
    points = write_points(x=X, y=[(GRID @ (0, 15.5))[1]] * 70, label=TRUE)
    outcome = mapped("scene.tif", "--labels=labels.tif", "--validation", points)
    assert "70 points of p.csv lie on the labels" in outcome.events("warning")[0]["text"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda _: write_points(x=LON, y=LAT, label=NAMED), "degrees go in lon and lat"),
        (lambda _: write_points(a=X, b=Y, label=NAMED), "needs the columns x and y"),
        (lambda _: write_points(x=X, y=Y, a=TRUE, b=TRUE), "--validation-field: a, b"),
        (lambda _: write_points(x=X, y=Y, label=TRUE), "'1', and the map has 'crops'"),
        (lambda _: write_points(x=X, y=Y, label=TRUE + 10), "classes such as '11'"),
        (lambda _: write_points(x=["east", *X[1:]], y=Y, label=TRUE), "row 1: in column 'x'"),
        (lambda _: write_points(x=X, y=Y, label=TRUE, stratum=MAPPED), "both stratum and weight"),
        (lambda _: designed((1, 0, 1)), "point 41 lacks"),
        (lambda f: write_geojson(f / "p.geojson", squares()), "lines or polygons"),
        (lambda f: write_geojson(f / "p.geojson", [(None, square(0, 0))]), "no point with"),
        (lambda _: "absent.csv", "No such file"),
    ],
)
def test_unusable_points_get_one_line_before_any_work(mapped, folder, make, cause):
    assert cause in mapped(*USUAL, "--validation", make(folder)).refusal()
    assert not list(folder.glob("map.tif*"))


def test_a_csv_of_points_is_labels_too(mapped):
    names = [f"é{NAMES[code]}" for code in MAPPED]
    labels = "--labels", write_points(encoding="cp1252", x=X, y=Y, label=names)
    assert "--encoding" in mapped("scene.tif", *labels).refusal()
    areas = mapped("scene.tif", *labels, "--encoding=cp1252").events("map")[0]["classes"]
    assert [(a["name"], a["pixels"]) for a in areas] == [(f"é{n}", 5_000) for n in NAMES.values()]


@pytest.mark.parametrize(("labels", "classes"), [("geojson", NAMED), ("tif", TRUE * 1.0)])
def test_given_points_follow_a_renamed_class_after_a_restart(mapped, labels, classes):
    points = write_points(x=X, y=Y, label=classes)
    editor = open_page(labels=f"labels.{labels}", validation=points).editor
    for code, name in (1, "wheat"), (2, "wood"), (1, "barley"):
        editor.apply({"do": "rename_class", "code": code, "name": name})
    outcome = mapped("scene.tif", "--labels", editor.file.path, "--validation", points)
    (told,) = outcome.events("assessment")
    assert (told["overall"], told["margin"]) == OVERALL
    assert [each["name"] for each in told["classes"]][:2] == ["barley", "wood"]


def test_an_earlier_name_does_not_merge_two_classes_of_the_points(mapped):
    editor = open_page(labels="labels.geojson").editor
    editor.apply({"do": "rename_class", "code": 3, "name": "marsh"})
    points = write_points(x=X, y=Y, label=[*NAMED[:-5], *["marsh"] * 5])
    outcome = mapped("scene.tif", "--labels", editor.file.path, "--validation", points)
    assert outcome.events("assessment")[0]["classes"][2]["precision"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("figure", "shown"),
    [((48_213.7, 2_149.2), ("48,200", "2,100")), ((0.0432, 0.0061), ("0.0432", "0.0061"))],
)
def test_a_figure_is_rounded_to_its_margin(figure, shown):
    assert rounded(*figure) == shown
