"""Which files a page takes for its own."""

import shutil
from pathlib import Path

import pytest
from maps.scenes import bands_of, open_page, squares, stripes, write, write_geojson
from rasterio.transform import from_origin

from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.page.files import PageFiles
from eigenwatch.system.errors import InputError

RELEASED_LABELS = Path(__file__).parents[2] / "fixtures/v1/maps/scene.labels.geojson"


class Opened:
    def __init__(self, scene, labels=None):
        inputs = MapInputs([scene], MapOptions(serve=True, labels=labels))
        self.files = PageFiles(inputs)
        self.editor, self.warnings = self.files.editor, inputs.warnings

    def add(self, name):
        self.editor.apply({"do": "add_class", "name": name})
        return str(self.editor.file.path)

    def names(self):
        return [each.name for each in self.editor.labels.classes]


@pytest.fixture(autouse=True)
def namesakes(folder):
    """a/ and b/ hold the same scene, and far/ one elsewhere."""
    for name in "a", "b", "far":
        (folder / name).mkdir()
        shutil.copy("scene.tif", name)
    write("far/scene.tif", bands_of(stripes()), transform=from_origin(400_000, 5e6, 10, 10))


def test_each_scene_finds_its_own_labels_again(folder):
    assert Opened("a/scene.tif").add("first") == "scene.labels.geojson"
    second = Opened("b/scene.tif")
    assert second.add("second") == "b-scene.labels.geojson" and "other work" in second.warnings[0]
    assert Opened(str(folder / "b/../a/scene.tif")).names() == ["first"]
    (folder / "scene.labels.geojson").unlink()
    assert Opened("b/scene.tif").names() == ["second"]


def test_labels_follow_a_scene_that_moved_and_not_one_that_took_its_place(folder):
    Opened("a/scene.tif").add("first")
    (folder / "a").rename("moved")
    assert (Opened("moved/scene.tif").names(), Opened("far/scene.tif").names()) == (["first"], [])


def test_pages_that_are_open_at_once_do_not_share_a_file():
    one, same, other = map(Opened, ("a/scene.tif", "a/scene.tif", "b/scene.tif"))
    assert (one.add("x"), other.add("y")) == ("scene.labels.geojson", "b-scene.labels.geojson")
    with pytest.raises(InputError, match="another program"):
        same.add("z")


def test_released_labels_and_maps_go_to_the_scene_on_which_they_lie():
    shutil.copy(RELEASED_LABELS, ".")
    write("scene.map.tif", stripes())
    near, far = Opened("a/scene.tif"), Opened("far/scene.tif")
    assert (len(near.editor.labels.examples), far.names()) == (6, [])
    assert [str(each.files.outputs()[0][0]) for each in (near, far)] == [
        "scene.map.tif",
        "far-scene.map.tif",
    ]


def test_imported_labels_of_one_name_are_edited_apart(folder):
    write_geojson(folder / "labels.json", squares()[:2])
    assert Opened("a/scene.tif", "labels.geojson").add("x") == "labels.edited.geojson"
    assert Opened("a/scene.tif", "labels.json").names() == ["crops", "forest"]
    assert "x" not in Opened("b/scene.tif", "labels.geojson").names()
    assert "x" in Opened("a/scene.tif", "labels.geojson").names()


def test_another_scenes_labels_can_be_asked_for_and_stay_that_scenes():
    borrowed = Opened("b/scene.tif", Opened("a/scene.tif").add("first"))
    borrowed.add("second")
    assert "was made for a/scene.tif" in borrowed.warnings[0]
    assert Opened("a/scene.tif").names() == ["first", "second"]


def test_the_same_command_does_not_reset_the_smoothing_chosen_in_the_page():
    open_page(smooth=3).editor.apply({"do": "smooth", "size": 7})
    assert [open_page(smooth=flag).editor.labels.smooth for flag in (3, None, 5)] == [7, 7, 5]
