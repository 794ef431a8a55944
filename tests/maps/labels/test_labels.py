"""Labels in every format mean the same thing."""

import json

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from maps.scenes import UTM, bands_of, read, sparse, square, squares, stripes, write, write_geojson

TRUTH = stripes()


def write_vectors(path, fields, crs="EPSG:3857", **options):
    shapes = [shapely.geometry.shape(geometry) for _, geometry in squares(crs)]
    columns = [np.array(values) for values in fields.values()]
    options |= {"crs": crs, "geometry_type": "Polygon"}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), **options)
    return path


def legend(outcome):
    return {each["code"]: each["name"] for each in outcome.events("map")[0]["classes"]}


@pytest.mark.parametrize("ending", ["geojson", "shp", "gpkg"])
def test_vectors_are_reprojected_and_names_are_numbered_in_order(mapped, ending):
    names = np.array(["blé", "forêt <b>", "水"] * 2, object)
    outcome = mapped("scene.tif", "--labels", write_vectors(f"v.{ending}", {"cover": names}))
    assert legend(outcome) == {1: "blé", 2: "forêt <b>", 3: "水"}
    assert np.array_equal(read("map.tif"), TRUTH)
    assert outcome.events("accuracy")[0]["confusion"] == (200 * np.eye(3)).tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_shapefile_that_does_not_name_its_encoding(mapped, folder, encoding):
    names = np.array(["blé", "forêt", "étang"] * 2, object)
    write_vectors("v.shp", {"clé": names, "n": range(6)}, encoding=encoding)
    (folder / "v.cpg").unlink()
    assert set(legend(mapped("scene.tif", "--labels=v.shp", "--label-field=clé")).values()) == set(
        names
    )


@pytest.mark.parametrize(
    ("damage", "warning"),
    [
        (lambda feature: feature.update(type="feature"), "1 malformed features"),
        (lambda feature: feature.pop("type"), "1 malformed features"),
        (lambda feature: feature["geometry"]["coordinates"].append([[0]]), "malformed parts"),
        (lambda feature: feature["geometry"].update(type="Blob"), "1 features with no shape"),
    ],
)
def test_malformed_features_are_told_of(mapped, folder, damage, warning):
    document = json.loads((folder / "labels.geojson").read_text())
    damage(document["features"][2])
    (folder / "labels.geojson").write_text(json.dumps(document))
    assert warning in str(mapped("scene.tif", "--labels=labels.geojson").events("warning"))


def test_numbers_are_kept_as_codes_even_beyond_a_byte(mapped):
    labels = write_vectors("v.gpkg", {"fid2": range(6), "corine": [211.0, 311.0, 512.0] * 2})
    assert "--label-field: fid2, corine" in mapped("scene.tif", "--labels", labels).refusal()
    assert list(legend(mapped("scene.tif", "--labels", labels, "--label-field=CORINE"))) == [
        211,
        311,
        512,
    ]
    assert np.array_equal(read("map.tif"), np.array([0, 211, 311, 512])[TRUTH])


def test_a_class_numbered_zero_is_not_mistaken_for_no_data(mapped):
    labels = write_vectors("v.gpkg", {"class": [0, 2, 10] * 2})
    assert legend(mapped("scene.tif", "--labels", labels)) == {1: "0", 2: "2", 3: "10"}


def test_a_file_with_several_layers_needs_a_choice(mapped):
    write_vectors("v.gpkg", {"class": [1, 2, 3] * 2}, layer="spring")
    write_vectors("v.gpkg", {"class": [4, 5, 6] * 2}, layer="autumn")
    assert "--label-layer: spring, autumn" in mapped("scene.tif", "--labels=v.gpkg").refusal()
    assert list(legend(mapped("scene.tif", "--labels=v.gpkg", "--label-layer=autumn"))) == [4, 5, 6]


def test_geojson_in_the_scenes_own_coordinates(mapped, folder):
    labels = write_geojson(folder / "utm.geojson", squares(UTM))
    assert mapped("scene.tif", "--labels", labels).events("map")
    assert np.array_equal(read("map.tif"), TRUTH)


def test_one_sliver_teaches_a_class_and_useless_labels_are_counted(mapped, folder):
    useless = [("lava", square(9_000, 0)), (None, square(0, 0)), ("crops", None)]
    examples = [*squares()[:2], squares()[3], ("water", square(60.1, 50.1, 0.2)), *useless]
    outcome = mapped("scene.tif", "--labels", write_geojson(folder / "few.geojson", examples))
    assert np.array_equal(read("map.tif"), np.array([0, 1, 2, 4])[TRUTH])
    texts = " ".join(event["text"] for event in outcome.events("warning"))
    assert all(part in texts for part in ("left out 2", "1 of 5 labels", "'lava'"))
    assert [each["recall"] for each in outcome.events("accuracy")[0]["classes"]] == [1, None, None]


def test_a_class_dissolved_into_one_feature_is_held_out_part_by_part(mapped, folder):
    dissolved = [
        (name, {"type": "MultiPolygon", "coordinates": [one["coordinates"], two["coordinates"]]})
        for (name, one), (_, two) in zip(squares()[:3], squares()[3:], strict=True)
    ]
    outcome = mapped("scene.tif", "--labels", write_geojson(folder / "d.geojson", dissolved))
    assert outcome.events("accuracy")[0]["confusion"] == (200 * np.eye(3)).tolist()


@pytest.mark.parametrize(
    ("one", "other", "warns"),
    [
        ("Forest", "forest", True),
        ("bare soil", "bare_soil", True),
        ("water", "water.", True),
        ("1.12", "11.2", False),
    ],
)
def test_names_that_look_like_a_slip_draw_a_warning(mapped, folder, one, other, warns):
    examples = [(one, square(5, 10)), (other, square(30, 10))]
    outcome = mapped("scene.tif", "--labels", write_geojson(folder / "l.geojson", examples))
    assert legend(outcome) == {1: one, 2: other}
    assert (f"{one!r} and {other!r}" in str(outcome.out)) == warns


def test_a_label_raster_keeps_its_codes_and_a_patch_is_held_out_whole(mapped):
    truth = np.ones((1100, 1100), np.uint8)
    truth[:, :200] = 2
    labels = np.full(truth.shape, -1, np.float32)
    labels[1000:1050, 1000:1050] = 70  # across the edges of the pieces that are read
    labels[:9, :9] = labels[50:59, :9] = 9
    scene, labels = write("big.tif", bands_of(truth)[0]), write("l.tif", labels, nodata=-1)
    accuracy = mapped(scene, "--labels", labels, "--tile-size=512").events("accuracy")[0]
    tested = {
        each["code"]: (each["labelled_pixels"], each["recall"]) for each in accuracy["classes"]
    }
    assert tested == {9: (162, 1), 70: (2500, None)}
    assert np.array_equal(read("map.tif"), np.array([0, 70, 9])[truth])


def test_priors_follow_the_training_counts_unless_told_otherwise(mapped):
    noise = write("noise.tif", np.random.default_rng(0).normal(size=TRUTH.shape))
    labels = write("l.tif", np.where(TRUTH == 3, 2, 1).astype("u1"))
    for priors, commonest in (["--priors=counts"], 1), ([], 1), (["--priors=1=1,2=5"], 2):
        assert mapped(noise, "--labels", labels, *priors).events("map")
        assert (read("map.tif") == commonest).mean() > 0.99
    assert mapped(noise, "--labels", labels, "--priors=equal").events("map")
    assert 0.1 < (read("map.tif") == 1).mean() < 0.9


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda p: write_geojson(p, [(n, square(9e3, 0)) for n in "ab"]), "no label in"),
        (lambda p: write_geojson(p, squares()[:1]), "only 'crops' has any"),
        (lambda p: write_geojson(p, []), "no field"),
        (lambda p: write_geojson(p, [(n, square(0, 0)) for n in range(256)]), "255 classes"),
        (lambda p: p.write_text("x,y\n"), "neither vectors nor a raster"),
        (lambda p: p.write_text(json.dumps({"eigenwatch": {"format": 2, "classes": 0}})), "format"),
        (lambda p: None, "No such file"),
        (lambda p: write(p, sparse(TRUTH) / 2), "holds 0.5"),
        (lambda p: write(p, bands_of(TRUTH)), "3 bands"),
        (lambda p: write(p, sparse(TRUTH), rasterio.CRS.from_epsg(32610)), "does not overlap"),
    ],
)
def test_unusable_labels_get_one_line(mapped, folder, make, cause):
    make(folder / "bad")
    assert cause in mapped("scene.tif", "--labels=bad").refusal()
