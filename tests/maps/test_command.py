"""`eigenwatch map --out`: its order, its files, and users' own code."""

import sys
from itertools import product

import numpy as np
import rasterio
from maps.scenes import GRID, UTM, bands_of, read, squares, stripes, write, write_geojson

from eigenwatch.maps.classifiers.layers import majority
from eigenwatch.maps.demo import CLASSES, landscape

TRUTH = stripes()
USUAL = ("scene.tif", "--labels=labels.geojson")


def tiles(outcome):
    return [(event["x"], event["y"]) for event in outcome.events("tile")]


def test_the_view_comes_first_and_every_tile_comes_once(mapped):
    order = tiles(mapped(*USUAL, "--focus=100,40"))
    assert set(order[:9]) == set(product((2, 3, 4), (0, 1, 2)))
    assert sorted(order) == list(product(range(5), range(4)))
    assert tiles(mapped(*USUAL, "--order=rows")) == [(x, y) for y in range(4) for x in range(5)]


def test_relevant_tiles_go_sooner_and_irrelevant_ones_are_skipped(mapped):
    relevance = np.ones(TRUTH.shape, np.float32)
    relevance[:, 64:96], relevance[99, 149] = 0, 50
    order = tiles(mapped(*USUAL, "--focus=0,0", "--relevance", write("r.tif", relevance)))
    assert (order[4], len(order)) == ((4, 3), 16)
    assert np.array_equal(read("map.tif"), TRUTH * (relevance > 0))


def test_the_map_is_a_cog_in_place_with_colours_names_and_areas(mapped, folder):
    areas = mapped(*USUAL).events("map")[0]["classes"]
    with rasterio.open("map.tif") as raster:
        assert (raster.crs, raster.transform, raster.nodata) == (UTM, GRID, 0)
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.colormap(1)[3], raster.tags(1)["CLASS_3"]) == ((57, 135, 229, 255), "water")
        assert np.array_equal(raster.read(1), TRUTH)
    assert "<Category>water</Category>" in (folder / "map.tif.aux.xml").read_text()
    # At its central meridian, UTM draws the ground at 0.9996 of its size.
    assert [(a["pixels"], round(a["hectares"], 2)) for a in areas] == [(5_000, 50.04)] * 3
    assert {path.name for path in folder.glob("*map*")} == {"map.tif", "map.tif.aux.xml"}


def test_smoothing_leaves_no_seams(mapped):
    noisy = write("noisy.tif", bands_of(TRUTH, noise=900)), "--labels=labels.tif"
    assert mapped(*noisy, "--tile-size=256").events("map")
    whole = read("map.tif")
    assert mapped(*noisy, "--tile-size=17", "--smooth=5").events("map")
    assert np.array_equal(read("map.tif"), majority(whole, 5))
    assert (read("map.tif") == TRUTH).mean() > (whole == TRUTH).mean() + 0.05


def test_confidence_and_unlike_are_separate_and_blank_nothing(mapped):
    bands = bands_of(TRUTH)
    bands[:, 60:70] = 9_000
    layers = "--confidence=sure.tif", "--unlike=unlike.tif"
    assert mapped(write("cloudy.tif", bands), USUAL[1], *layers).events("map")
    assert read("map.tif").all() and (read("sure.tif")[:60] == 100).all()
    assert (read("unlike.tif")[60:70] > 100).all() and (read("unlike.tif")[:60] <= 100).mean() > 0.9


def test_a_classifier_and_a_function_plug_in(mapped):
    assert mapped(*USUAL, "--classifier=maps.plugins:NearestMean").events("accuracy")
    assert np.array_equal(read("map.tif"), TRUTH)
    assert mapped("scene.tif", "--function=maps.plugins:bright").events("map")
    assert np.array_equal(read("map.tif"), (TRUTH == 3) + 1)


def test_a_failing_tile_is_reported_and_only_it_is_tried_again(mapped):
    expected = (TRUTH == 3) + 1
    expected[96:, 128:] = 0
    for tiles_made in (19, 0):
        outcome = mapped("scene.tif", "--function=maps.plugins:fails_in_the_corner")
        assert (outcome.code, outcome.out.count('"tile"')) == (1, tiles_made)
        assert '"failed", "level": 0, "x": 4, "y": 3, "cause": "ZeroDivisionError' in outcome.out
        assert "1 of 20 tiles failed" in outcome.err
        assert np.array_equal(read("map.tif"), expected)


def test_a_tile_that_hangs_does_not_stall_the_job(mapped):
    hanging = "--function=maps.plugins:hangs_in_the_corner", "--tile-timeout=0.4"
    outcome = mapped("scene.tif", *hanging)
    assert "1 of 20 tiles failed" in outcome.err and "more than 0.4 s" in outcome.err


def test_when_every_tile_fails_the_old_map_stays(mapped, folder):
    (folder / "map.tif").write_text("precious")
    outcome = mapped("scene.tif", "--function=maps.plugins:fractions")
    assert (outcome.code, "a whole number for each pixel" in outcome.err) == (1, True)
    assert (folder / "map.tif").read_text() == "precious"


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    for command in ("map", "worker"):
        assert 'pip install ".[map]"' in cli(command).refusal()


def test_the_demo_needs_nothing_and_tells_people_what_it_found(cli, folder):
    outcome = cli("map", "--demo", "--workers=1")
    assert "Generated data" in outcome.err
    assert all(part in outcome.out for part in ("held-out polygons", "Hectares", "forest"))
    codes = np.argsort(np.argsort(CLASSES)) + 1
    assert (read("eigenwatch-demo/map.tif") == codes[landscape(2304, 1536)[1]]).mean() > 0.95


async def test_a_class_name_that_the_locale_cannot_spell(daemons, cluster, folder, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    write_geojson(folder / "l.geojson", [(f"{name} 水", shape) for name, shape in squares()])
    asks = "scene.tif", "--labels=l.geojson", "--out=map.tif", f"--coordinator={cluster}"
    outcome = await daemons.run("map", *asks)
    assert outcome.code == 0 and "water ?" in outcome.out
