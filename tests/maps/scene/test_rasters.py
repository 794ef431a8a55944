"""Whatever rasterio opens is mapped correctly, or refused in one line."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from maps.scenes import GRID, UTM, bands_of, read, reader_of, sparse, stripes, write, write_geojson
from rasterio.control import GroundControlPoint
from rasterio.transform import from_origin
from rasterio.warp import calculate_default_transform, reproject

from eigenwatch.maps.inputs import open_scene
from eigenwatch.maps.options import MapOptions

TRUTH = stripes()
BANDS = bands_of(TRUTH)
LABELS = "--labels=labels.tif"


def classes(outcome):
    assert outcome.events("map")
    return read("map.tif")


def without(*areas):
    expected = TRUTH.copy()
    for area in areas:
        expected[area] = 0
    return expected


def test_bands_of_mixed_types_each_keep_their_own_nodata(mapped):
    one, two, three = BANDS[0].astype("f4"), BANDS[1].astype("i2"), BANDS[2].astype("f8")
    one[50:55], two[60:65], three[70:75], three[80] = -99999, -32768, np.nan, np.inf
    two[90] = 0  # real data, here
    files = write("1.tif", one, nodata=-99999), write("2.tif", two, nodata=-32768)
    result = classes(mapped(*files, write("3.tif", three), LABELS))
    expected = without(np.s_[50:55], np.s_[60:65], np.s_[70:75], 80)
    assert np.array_equal(result > 0, expected > 0)
    assert np.array_equal(result[:90], expected[:90])


def test_a_download_with_a_collar_a_cloud_band_and_a_finer_band(mapped):
    bands, quality = BANDS.copy(), np.full(TRUTH.shape, 0b100000, np.uint16)
    bands[:, 90:], quality[40:50, 30:70] = 0, 0b110000
    fine = write("B8.TIF", bands[2].repeat(2, 0).repeat(2, 1), transform=GRID @ Affine.scale(0.5))
    files = write("B2.TIF", bands[0]), write("B3.TIF", bands[1]), fine, write("BQA.TIF", quality)
    outcome = mapped(*files, LABELS, "--nodata=0", "--mask=BQA.TIF:0,4")
    assert np.array_equal(classes(outcome), without(np.s_[90:], np.s_[40:50, 30:70]))


def test_a_coarse_mask_hides_only_what_it_covers(mapped):
    mask = write(
        "mask.tif", np.array([[0, 1]], "u1"), transform=GRID @ Affine.scale(20), nodata=255
    )
    result = classes(mapped("scene.tif", LABELS, f"--mask={mask}"))
    assert np.array_equal(result, without(np.s_[:20, 20:40]))


@pytest.mark.parametrize("scale", [1, 2])
def test_a_masks_fill_value_hides_pixels_on_any_grid(mapped, scale):
    quality = np.full((100 // scale, 150 // scale), 64, np.uint16)
    quality[60 // scale :] = 1
    write("qa.tif", quality, transform=GRID @ Affine.scale(scale), nodata=1)
    result = classes(mapped("scene.tif", LABELS, "--mask=qa.tif:0"))
    assert np.array_equal(result, without(np.s_[60:]))


def test_a_coarse_first_band_draws_a_warning_but_one_fine_band_does_not(mapped):
    coarse = write("B01.tif", BANDS[0, ::5, ::5], transform=GRID @ Affine.scale(5))
    fine = write("B02.tif", BANDS[1]), write("B03.tif", BANDS[2])
    (warning,) = mapped(coarse, *fine, LABELS).events("warning")
    assert warning["text"].endswith("B02.tif first")
    assert "warning" not in mapped(coarse, fine[0], LABELS).out


def test_a_band_in_another_crs_is_aligned_without_seams(mapped):
    bounds = rasterio.transform.array_bounds(100, 150, GRID)
    grid, width, height = calculate_default_transform(UTM, 4326, 600, 400, *bounds)
    turned = np.zeros((height, width), np.uint16)
    reproject(BANDS[2], turned, GRID, src_crs=UTM, dst_transform=grid, dst_crs="EPSG:4326")
    other = write("other.tif", turned, "EPSG:4326", grid, nodata=0)
    result = classes(mapped("scene.tif", other, "--bands=1,4", LABELS))
    assert np.array_equal(result, TRUTH)


def test_a_band_that_covers_a_part_maps_that_part_and_says_so(mapped):
    outcome = mapped("scene.tif", write("part.tif", BANDS[0, :50]), LABELS)
    assert "covers only 50%" in outcome.events("warning")[0]["text"]
    assert np.array_equal(classes(outcome), without(np.s_[50:]))


def test_a_mosaic_with_a_gap(mapped, folder):
    write("west.tif", BANDS[0, :, :80]), write("east.tif", BANDS[0, :, 90:])
    parts = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}.tif</SourceFilename>'
        f'<SrcRect xOff="0" yOff="0" xSize="{size}" ySize="100"/>'
        f'<DstRect xOff="{left}" yOff="0" xSize="{size}" ySize="100"/></SimpleSource>'
        for name, left, size in (("west", 0, 80), ("east", 90, 60))
    )
    (folder / "mosaic.vrt").write_text(
        '<VRTDataset rasterXSize="150" rasterYSize="100"><VRTRasterBand dataType="UInt16">'
        f"<NoDataValue>0</NoDataValue>{parts}</VRTRasterBand></VRTDataset>"
    )
    assert np.array_equal(classes(mapped("mosaic.vrt", LABELS)), without(np.s_[:, 80:90]))


def test_alpha_hides_pixels_unless_it_is_really_a_fourth_band(mapped):
    alpha = 255 * (without(np.s_[60:]) > 0)
    rgba = write("rgba.tif", np.vstack((BANDS // 16, alpha[None])).astype("u1"))
    assert np.array_equal(classes(mapped(rgba, LABELS)), without(np.s_[60:]))
    infrared = np.vstack((0 * BANDS + 9, BANDS[None, 2] // 16)).astype("u1")
    assert np.array_equal(classes(mapped(write("rgbn.tif", infrared), LABELS)), TRUTH)


def test_a_fourth_band_tagged_as_alpha_is_data_on_another_grid_too(mapped):
    infrared = np.vstack((0 * BANDS + 9, (TRUTH[None] - 1) * 60)).astype("u1")
    infrared[3, 50, 50] = 255
    finer = infrared.repeat(2, 1).repeat(2, 2)
    write("rgbn.tif", finer, transform=GRID @ Affine.scale(0.5))
    assert classes(mapped("scene.tif", "rgbn.tif", LABELS)).all()


def test_an_internal_mask_is_no_data_and_so_is_a_tag_beside_it(mapped):
    write("scene.tif", BANDS * (without(50) > 0), nodata=0)
    with rasterio.open("scene.tif", "r+") as raster:
        raster.write_mask(without(np.s_[60:]) > 0)
    assert np.array_equal(classes(mapped("scene.tif", LABELS)), without(50, np.s_[60:]))


def finer(values, scale):
    return values.repeat(scale, -2).repeat(scale, -1), UTM, GRID @ Affine.scale(1 / scale)


@pytest.mark.parametrize("scale", [1, 2])
def test_a_rounded_nodata_tag_and_a_mask_for_each_band_count_on_any_grid(mapped, scale):
    floats, masks = BANDS[0].astype("f4"), np.full((2, *TRUTH.shape), 255, "u1")
    floats[50:55], masks[1, 60:65] = np.finfo("f4").min, 0
    write("rounded.tif", *finer(floats, scale), nodata=-3.40282e38)
    write("a & <b>.tif", *finer(BANDS[1:], scale))
    with rasterio.open(write("a & <b>.tif.msk", *finer(masks, scale)), "r+") as raster:
        raster.update_tags(INTERNAL_MASK_FLAGS_1=0, INTERNAL_MASK_FLAGS_2=0)
    result = classes(mapped("scene.tif", "rounded.tif", "a & <b>.tif", "--bands=4-6", LABELS))
    assert np.array_equal(result, without(np.s_[50:55], np.s_[60:65]))


@pytest.mark.parametrize("scale", [1, 2])
def test_a_palette_is_its_colours_and_scale_and_offset_apply_after_nodata(folder, scale):
    with rasterio.open(write("paletted.tif", *finer(TRUTH, scale)), "r+") as raster:
        raster.write_colormap(1, {n: (10 * n, 20 * n, 30 * n) for n in range(4)})
    with rasterio.open(
        write("scaled.tif", *finer(1_000 * TRUTH.astype("u2"), scale)), "r+"
    ) as raster:
        raster.scales, raster.offsets = [1e-4], [-0.1]
    options = MapOptions(bands="4-5", nodata=3_000)
    reader = open_scene(["scene.tif", "paletted.tif", "scaled.tif"], options, print)
    bands, valid = reader.read(reader.extent)
    assert np.allclose(bands, [10 * TRUTH, 20 * TRUTH, 30 * TRUTH, TRUTH / 10 - 0.1], atol=1e-6)
    assert reader.bands == 4 and np.array_equal(valid, TRUTH != 3)


def test_a_label_raster_with_a_palette_is_its_codes(mapped):
    with rasterio.open("labels.tif", "r+") as raster:
        raster.write_colormap(1, dict.fromkeys(range(4), (9, 9, 9)))
    assert np.array_equal(classes(mapped("scene.tif", LABELS)), TRUTH)


def test_a_change_to_what_gdal_keeps_beside_a_raster_makes_another_scene(folder):
    scenes = [reader_of("scene.tif").scene]
    for value in 1, 22:
        band = f'<PAMRasterBand band="1"><NoDataValue>{value}</NoDataValue></PAMRasterBand>'
        (folder / "scene.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
        scenes += reader_of("scene.tif").scene, reader_of("scene.tif").scene
    assert len(set(scenes)) == 3


def test_a_picture_with_no_place_maps_in_pixels(mapped):
    picture = write("picture.png", (BANDS // 16).astype("u1"), None, None, driver="PNG")
    outcome = mapped(picture, LABELS)
    assert np.array_equal(classes(outcome), TRUTH)
    assert outcome.events("map")[0]["classes"][0]["hectares"] is None


def test_ground_control_points_place_the_labels_and_are_kept(mapped):
    corners = [(0, 0), (150, 0), (0, 100), (150, 100)]
    points = [GroundControlPoint(y, x, *(GRID @ (x, y))) for x, y in corners]
    scene = write("swath.tif", BANDS, transform=None, gcps=points)
    assert np.array_equal(classes(mapped(scene, "--labels=labels.geojson")), TRUTH)
    with rasterio.open("map.tif") as raster:
        assert (len(raster.gcps[0]), raster.gcps[1]) == (4, UTM)


def test_a_scene_across_the_antimeridian(mapped, folder):
    scene = write("pacific.tif", BANDS, "EPSG:4326", from_origin(179.5, 1, 0.01, 0.01))
    places = {"crops": 179.6, "forest": 179.85, "water": -179.9}
    points = [(name, {"type": "Point", "coordinates": [x, 0.5]}) for name, x in places.items()]
    labels = write_geojson(folder / "points.geojson", points)
    assert np.array_equal(classes(mapped(scene, "--labels", labels)), TRUTH)


def test_areas_are_on_the_ground(mapped):
    grid = from_origin(-180, 90, 2.4, 1.8)
    world, labels = (write(f"{n}.tif", v, 4326, grid) for n, v in enumerate([BANDS, sparse(TRUTH)]))
    areas = mapped(world, "--labels", labels).events("map")[0]["classes"]
    assert [each["hectares"] for each in areas] == pytest.approx([5.10066e10 / 3] * 3, rel=1e-3)


def cut_short(folder):
    (folder / "bad.tif").write_bytes((folder / "scene.tif").read_bytes()[:9_000])


@pytest.mark.parametrize(
    ("make", "arguments", "cause"),
    [
        (None, ["absent.tif"], "absent.tif as a raster: No such file"),
        (None, ["labels.geojson"], "labels.geojson as a raster"),
        (cut_short, ["bad.tif"], "cannot read"),
        (lambda _: write("bad.tif", BANDS.astype("c8")), ["bad.tif"], "complex"),
        (lambda _: write("bad.tif", 0 * BANDS, nodata=0), ["bad.tif"], "where it has data"),
        (lambda _: write("bad.tif", BANDS, "EPSG:32610"), ["scene.tif", "bad.tif"], "not overlap"),
        (
            lambda _: write("bad.tif", BANDS[:, :9], None, None),
            ["scene.tif", "bad.tif"],
            "cannot be aligned",
        ),
        (None, ["scene.tif", "--bands=1,4"], "from 1 to 3"),
        (None, ["scene.tif", "--bands=red"], "from 1 to 3"),
        (None, ["scene.tif", "--mask=labels.tif:8"], "no bit 8"),
        (None, ["scene.tif", "--mask=labels.tif:cloud"], "a list like"),
        (None, ["scene.tif", "--tile-size=8"], "16 to 1024"),
        (None, ["scene.tif", "--smooth=4"], "odd"),
        (None, ["scene.tif", "--focus=150,0"], "outside the scene"),
        (None, ["scene.tif", "--focus=middle"], "COLUMN,ROW"),
        (None, ["scene.tif", "--out=scene.tif"], "already an input"),
        (
            lambda _: write("bad.tif", BANDS),
            ["scene.tif", "bad.tif", "--bands=1,2", "--out=bad.tif"],
            "already an input",
        ),
        (None, ["scene.tif", "--out=nowhere/map.tif"], "no folder"),
        (None, ["scene.tif", "--priors=1=2"], "no weight for the class '2'"),
        (None, ["scene.tif", "--priors=1=-2"], "positive"),
        (None, ["scene.tif", "--classifier=no.such:thing"], "cannot load"),
        (None, ["scene.tif", "--classifier=maps.plugins:Unteachable"], "will not learn"),
        (None, ["scene.tif", "--classifier=maps.plugins:Gated"], "not started with --plugin"),
        (lambda _: write("bad.tif", 0 * TRUTH), ["scene.tif", "--relevance=bad.tif"], "of 0"),
        (None, [], "name the rasters"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing_behind(mapped, folder, make, arguments, cause):
    if make:
        make(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cause in mapped(*arguments, LABELS).refusal()
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("profile", "flags", "warns"),
    [
        ({"compress": "jpeg", "nodata": 0}, [], True),
        ({"compress": "jpeg"}, ["--nodata=0"], True),
        ({"compress": "jpeg"}, [], False),
        ({"compress": "deflate", "nodata": 0}, [], False),
    ],
)
def test_a_nodata_value_under_lossy_compression_draws_a_warning(mapped, profile, flags, warns):
    scene = write("photo.tif", (bands_of(stripes()) // 12).astype("u1"), **profile)
    outcome = mapped(scene, "--labels=labels.tif", *flags)
    assert outcome.events("map") and ("lossy compression" in outcome.out) == warns
