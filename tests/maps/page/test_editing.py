"""What lies behind the page: saved labels, and overviews."""

import json
import os

import numpy as np
import pytest
from maps.scenes import (
    UTM,
    bands_of,
    load_labels,
    place_of,
    read,
    reader_of,
    squares,
    stripes,
    traced,
    untracked,
    write,
    write_geojson,
)
from rasterio.control import GroundControlPoint
from rasterio.warp import transform_geom

from eigenwatch.maps.labels.classes import Labels
from eigenwatch.maps.labels.examples import read_labels
from eigenwatch.maps.labels.features import FeatureFile
from eigenwatch.maps.labels.saved import SAVED_LABELS, SavedFile
from eigenwatch.maps.page.editing import Editor
from eigenwatch.maps.scene.pyramid import Pyramid
from eigenwatch.maps.scene.reader import SceneReader, build_overviews, with_overviews
from eigenwatch.system.errors import InputError

BENT = [
    GroundControlPoint(y, x, 10 + x / 100 + y * y / 1e5, 50 - y / 100 + x * y / 1e5)
    for x in (0, 50, 100, 150)
    for y in (0, 50, 100)
]


def rings(left):
    return [[[left, 10], [left + 15, 10], [left + 15, 30], [left, 30]]]


def editor_with_three_classes(folder, scene="scene.tif"):
    editor = Editor(
        Labels(), SavedFile(SAVED_LABELS, folder / "drawn.geojson", {}), place_of(scene)
    )
    for code, name in enumerate(("wheat", 'the "wood"', "étang"), 1):
        editor.apply({"do": "add_class", "name": name})
        editor.apply({"do": "draw", "code": code, "rings": rings(25 * code - 20)})
    return editor


@pytest.mark.parametrize(
    "place",
    [{}, {"crs": None, "transform": None}, {"crs": 4326, "transform": None, "gcps": BENT}],
)
def test_saved_labels_come_back_in_place_and_make_the_same_map_headless(mapped, folder, place):
    scene = write("placed.tif", bands_of(stripes()), **place)
    editor = editor_with_three_classes(folder, scene)
    loaded = load_labels(editor.file.path, place_of(scene), pytest.fail)
    assert loaded.classes == editor.labels.classes
    for before, after in zip(editor.labels.examples, loaded.examples, strict=True):
        assert (before.id, before.shape) == (after.id, after.shape)
    assert mapped(scene, "--labels", editor.file.path).events("map")
    assert np.array_equal(read("map.tif"), stripes())


@pytest.mark.parametrize("name", ["12:30:00", "2019/08/01", "7", "two  words", "[1]"])
def test_a_class_comes_back_under_its_own_name(folder, name):
    place = place_of("scene.tif")
    editor = Editor(Labels(), SavedFile(SAVED_LABELS, folder / "drawn.geojson", {}), place)
    for edit in {"do": "add_class", "name": name}, {"do": "draw", "code": 1, "rings": rings(5)}:
        editor.apply(edit)
        loaded = load_labels(editor.file.path, place, pytest.fail)
        assert loaded.classes == editor.labels.classes
    assert [example.code for example in loaded.examples] == [1]


def test_saved_labels_that_a_gis_reprojected_and_added_to(mapped, folder):
    path = editor_with_three_classes(folder).file.path
    document = json.loads(path.read_bytes())
    document["crs"] = {"type": "name", "properties": {"name": "EPSG:3857"}}
    for feature in document["features"]:
        feature["geometry"] = transform_geom(4326, 3857, feature["geometry"])
    first, _, last = document["features"]
    document["features"] += [first | {"properties": {"class": None}}, first | {"geometry": None}]
    last["properties"]["class"] = "lake"
    path.write_text(json.dumps(document))
    outcome = mapped("scene.tif", "--labels", path)
    assert "left out 2 features" in outcome.events("warning")[0]["text"]
    assert np.array_equal(read("map.tif"), np.array([0, 1, 2, 4])[stripes()])


def test_a_damaged_feature_in_saved_labels_is_not_skipped(mapped, folder):
    path = editor_with_three_classes(folder).file.path
    path.write_bytes(path.read_bytes().replace(b'"Feature",', b'"feature",', 1))
    assert "feature 1 has the type" in mapped("scene.tif", "--labels", path).refusal()


def test_every_edit_can_be_undone_and_redone_on_disk(folder):
    editor = editor_with_three_classes(folder)
    first, _, last = (each.id for each in editor.labels.examples)
    saved = [editor.file.path.read_bytes()]
    for edit in (
        {"do": "reshape", "id": first, "rings": rings(80)},
        {"do": "relabel", "id": first, "code": 2},
        {"do": "rename_class", "code": 1, "name": "barley"},
        {"do": "recolour_class", "code": 1, "colour": "#123456"},
        {"do": "smooth", "size": 5},
        {"do": "erase", "id": last},
        {"do": "remove_class", "code": 2},
    ):
        editor.apply(edit)
        saved.append(editor.file.path.read_bytes())
    assert len(set(saved)) == 8 and not editor.labels.examples
    for action, states in ("undo", saved[-2::-1]), ("redo", saved[1:]):
        for expected in states:
            editor.apply({"do": action})
            assert editor.file.path.read_bytes() == expected


@pytest.mark.parametrize(
    "edit",
    [
        [],
        {"do": "add_class", "name": "wheat"},
        {"do": "add_class", "name": " "},
        {"do": "recolour_class", "code": 1, "colour": "url(x)"},
        {"do": "rename_class", "code": 9, "name": "a"},
        {"do": "smooth", "size": 4},
        {"do": "draw", "code": 9, "rings": rings(0)},
        {"do": "draw", "code": 1, "rings": rings(9_000)},
        {"do": "draw", "code": 1, "rings": rings(float("nan"))},
        {"do": "draw", "code": 1, "rings": [[[0, 0], [1, 1]]]},
        {"do": "draw", "code": 1, "rings": []},
        {"do": "erase", "id": "absent"},
    ],
)
def test_a_bad_edit_changes_nothing(folder, edit):
    editor = editor_with_three_classes(folder)
    before = editor.labels, editor.file.path.read_bytes(), len(editor.histories[""][0])
    with pytest.raises(InputError):
        editor.apply(edit)
    assert (editor.labels, editor.file.path.read_bytes(), len(editor.histories[""][0])) == before


def test_each_tab_undoes_its_own_edits_and_never_the_others(folder):
    editor = editor_with_three_classes(folder)
    start = editor.labels
    editor.apply({"do": "erase", "id": start.examples[0].id}, "one")
    editor.apply({"do": "add_class", "name": "snow"}, "one")
    editor.apply({"do": "draw", "code": 4, "rings": rings(90)}, "two")
    with pytest.raises(InputError, match="another tab"):
        editor.apply({"do": "undo"}, "one")
    editor.apply({"do": "undo"}, "one")
    assert editor.labels.examples[:3] == start.examples and editor.labels.examples[3].code == 4
    editor.apply({"do": "reshape", "id": editor.labels.examples[3].id, "rings": rings(99)}, "one")
    with pytest.raises(InputError, match="another tab"):
        editor.apply({"do": "undo"}, "two")
    assert len(editor.labels.examples) == 4


def test_polygons_keep_their_identities_and_copies_get_their_own(folder):
    editor, place = editor_with_three_classes(folder), place_of("scene.tif")
    first, *others = (each.id for each in editor.labels.examples)
    editor.apply({"do": "erase", "id": first})
    document = json.loads(editor.file.path.read_bytes())
    document["features"] += [document["features"][0]] * 2
    editor.file.path.write_text(json.dumps(document))
    once, again = (load_labels(editor.file.path, place, pytest.fail).examples for _ in range(2))
    ids = [each.id for each in once]
    assert ids[:2] == others and len(set(ids)) == 4 and ids == [each.id for each in again]


def test_imported_labels_become_those_of_the_saved_file_at_the_first_edit(folder):
    place = place_of("scene.tif")
    source = FeatureFile(str(write_geojson(folder / "utm.geojson", squares(UTM))))
    file = SavedFile(SAVED_LABELS, folder / "saved.geojson", {})
    editor = Editor(read_labels(source, place, pytest.fail), file, place)
    for edit in {"do": "smooth", "size": 3}, {"do": "undo"}:
        editor.apply(edit)
        loaded = load_labels(file.path, place, pytest.fail)
        assert [e.shape for e in loaded.examples] == [e.shape for e in editor.labels.examples]


def test_labels_that_another_program_changed_are_not_overwritten(folder):
    editor = editor_with_three_classes(folder)
    editor.file.path.write_text("edited elsewhere")
    with pytest.raises(InputError, match="another program"):
        editor.apply({"do": "undo"})
    assert editor.file.path.read_text() == "edited elsewhere"


def test_a_label_raster_becomes_polygons_to_edit(folder):
    labels = traced("labels.tif", reader_of("scene.tif"), most=6)
    found = [(tuple(np.round(each.shape.bounds, 4)), each.code) for each in labels.examples]
    assert found == [((25 * n + 5, 10, 25 * n + 20, 20), n % 3 + 1) for n in range(6)]


def test_a_patch_across_the_pieces_that_are_read_is_one_polygon(folder):
    codes = np.zeros((40, 1_100), np.uint8)
    codes[10:20, 1_000:1_050] = 7
    reader = reader_of(write("long.tif", codes))
    (patch,) = traced("long.tif", reader).examples
    assert (reader.piece_side, patch.shape.area) == (1_024, pytest.approx(500))


def test_overviews_that_another_user_keeps_private_are_done_without(folder):
    values = np.random.default_rng(0).integers(1, 9, (1, 16, 2101)).astype(np.uint8)
    reader, pyramid = reader_of(write("long.tif", values)), Pyramid.whole(2101, 16, 256)
    build_overviews(
        with_overviews(reader, pyramid.levels, folder / "cache"), pyramid.levels, untracked
    )
    stranger = SceneReader(with_overviews(reader, pyramid.levels, folder / "cache"))
    (folder / "cache").chmod(0)
    is_root = os.getuid() == 0
    try:
        if is_root:  # whom no permission stops
            os.setresuid(65_534, 65_534, 0)
        bands, valid = stranger.read(pyramid.extent(2), 2)
    finally:
        if is_root:
            os.setresuid(0, 0, 0)
        (folder / "cache").chmod(0o700)
    assert valid.all() and np.array_equal(bands, reader.read(pyramid.extent(2), 2)[0])


def test_overviews_are_built_once_and_keep_the_mask(folder):
    values = np.random.default_rng(0).integers(0, 9, (2, 301, 2101)).astype(np.int16)
    reader, pyramid = reader_of(write("long.tif", values), nodata=0), Pyramid.whole(2101, 301, 256)
    stages = []

    def track(stage, steps):
        stages.append(stage)
        return iter(steps)

    draft = with_overviews(reader, pyramid.levels, folder / "cache")
    for _ in range(2):
        build_overviews(draft, pyramid.levels, track)
    scene = with_overviews(reader, pyramid.levels, folder / "cache")
    assert (draft.draft, scene.draft) == (True, False)
    assert len(stages) == pyramid.levels - 2 == 3
    for level in range(2, pyramid.levels):
        bands, valid = SceneReader(scene).read(pyramid.extent(level), level)
        assert np.array_equal(bands, values[:, :: 1 << level, :: 1 << level])
        assert np.array_equal(valid, bands.all(axis=0))
        assert reader.read(pyramid.extent(level), level)[0].shape == bands.shape


@pytest.mark.parametrize(("compress", "blocks"), [("none", 256), ("deflate", 64)])
def test_a_draft_decodes_few_blocks_unless_the_file_is_uncompressed(folder, compress, blocks):
    numbers = np.arange(256, dtype=np.uint8).reshape(16, 16)
    write("large.tif", numbers.repeat(256, 0).repeat(256, 1), tiled=True, compress=compress)
    reader = SceneReader(with_overviews(reader_of("large.tif"), 5, folder / "cache"))
    (values,), valid = reader.read(reader.extent.at(4), 4)
    assert valid.all() and len(np.unique(values)) == blocks
    assert abs(values.astype(int) - numbers.repeat(16, 0).repeat(16, 1)).max() <= 17
