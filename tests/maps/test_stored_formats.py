"""Files that earlier releases wrote. The fixtures are never regenerated."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from maps.scenes import bands_of, load_check, load_labels, place_of, read, stripes, write

from eigenwatch.maps.classifiers.gaussian import Gaussian
from eigenwatch.maps.output.job import fingerprint_of
from eigenwatch.maps.queue.messages import MapModel, RasterBands, Scene, TileRecipe
from eigenwatch.system.plugins import load_plugin

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = os.environ.get("RELEASED_EIGENWATCH")


@pytest.mark.parametrize(("version", "smooth"), [("v1", 1), ("v2", 3)])
def test_labels_open_whole(mapped, version, smooth):
    path = FIXTURES / version / "maps/scene.labels.geojson"
    labels = load_labels(path, place_of("scene.tif"), pytest.fail)
    assert [each.name for each in labels.classes] == ["blé", 'the "wood"', "water", "not yet drawn"]
    assert (labels.classes[0].colour, labels.smooth) == ("#123456", smooth)
    assert [each.code for each in labels.examples] == [1, 1, 2, 2, 3, 3]
    assert labels.examples[0].shape.bounds == pytest.approx((2, 5, 22, 41), abs=1e-6)
    assert mapped("scene.tif", "--labels", path).events("map")
    assert np.array_equal(read("map.tif"), stripes())


def test_a_check_opens_whole(mapped):
    labels, path = (FIXTURES / f"v2/maps/scene.{kind}.geojson" for kind in ("labels", "check"))
    check = load_check(path, place_of("scene.tif"))
    progress = check.progress()
    assert [progress[key] for key in ("point", "answered", "total", "more")] == [20, 19, 150, 9]
    (told,) = mapped("scene.tif", "--labels", labels, "--validation", path).events("assessment")
    assert (told["points"], told["overall"]) == (19, 1)
    assert told["skipped"] == 1 and "did not record the ground" in str(told["warnings"])


def test_an_unfinished_map_resumes(mapped):
    """A fingerprint covers paths and times, so the fixture is given that of this folder."""
    asked = "scene.tif", "--function=maps.plugins:fails_in_the_corner"
    mapped(*asked)
    with closing(sqlite3.connect("map.tif.partial")) as store:
        fingerprint = store.execute("SELECT made_by FROM tiles").fetchone()
    shutil.copy(FIXTURES / "v1/maps/map.tif.partial", ".")
    with closing(sqlite3.connect("map.tif.partial")) as store, store:
        store.execute("UPDATE tiles SET made_by = ?", fingerprint)
    assert '"resumed": 19' in mapped(*asked).out
    assert np.array_equal(read("map.tif")[:96], (stripes()[:96] != 2) + 1)


def test_fingerprints_are_those_that_the_release_stored():
    scene = Scene("/a.tif", 9, 8, (RasterBands("/b.tif", (1, 3), 4),), "stamp", -1.0, "/m.tif", 17)
    *arrays, pixels = np.arange(10.0).reshape(5, 2)
    model = MapModel((1, 300), Gaussian(*arrays), pixels, (1, 1))
    recipes = TileRecipe(scene, 16, 1, model, None, 3, True), TileRecipe(scene, 32, 1, None, "a:b")
    assert list(map(fingerprint_of, recipes)) == [27637250397140481, 56970077370701349]


def test_an_edited_plug_in_file_is_another_recipe(folder):
    recipe, seen = TileRecipe(Scene("a", 9, 8, (), ""), 16, 1, None, "mine.py:water"), set()
    for body in "1", "1 + 1":
        (folder / "mine.py").write_text(f"def water(bands): return {body}")
        seen.add(fingerprint_of(recipe, load_plugin(recipe.plugin)))
    assert len(seen) == 2


@pytest.mark.slow
@pytest.mark.skipif(not RELEASED, reason="set RELEASED_EIGENWATCH to the released command")
@pytest.mark.parametrize(
    "method",
    [
        ["--function=map_plugins:water"],
        [
            "--classifier=map_plugins:NearestMean",
            f"--labels={FIXTURES / 'v1/maps/scene.labels.geojson'}",
            "--confidence=sure.tif",
        ],
    ],
)
def test_a_map_that_the_release_began_with_its_plug_in_is_finished(
    cli, folder, monkeypatch, method
):
    monkeypatch.setenv("PYTHONPATH", str(FIXTURES / "released"))
    monkeypatch.syspath_prepend(FIXTURES / "released")
    write("scene.tif", bands_of(stripes(), noise=700))
    asked = ["map", "scene.tif", *method, "--tile-size=32", "--workers=1", "--json"]
    whole = subprocess.run([RELEASED, *asked, "--out=released.tif"], capture_output=True, text=True)
    broken = os.environ | {"BREAK": "1"}
    assert subprocess.run([RELEASED, *asked, "--out=map.tif"], env=broken).returncode == 1
    (written,) = cli(*asked, "--out=map.tif").events("map")
    assert written["resumed"] == 19 and np.array_equal(read("map.tif"), read("released.tif"))
    assert written["classes"] == json.loads(whole.stdout.splitlines()[-1])["classes"]
