"""Public scenes, when EIGENWATCH_DATA is set."""

import warnings

import numpy as np
import pytest
import rasterio
from maps.scenes import read, write

AWKWARD = (
    *("389225main_sw_1965_1024.jpg", "RGB.byte.tif", "cog.tif", "cog_dateline.tif"),
    *("cog_fullearth.tif", "cog_gcps.tif", "cog_nodata_nan.tif", "cog_scale.tif"),
    *("mosaic_cog1.tif", "no_geo.jpg", "nocog.tif", "white-gemini-iv.vrt"),
)


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_raster_keeps_its_grid_and_mask(real_data, mapped, name):
    path = real_data / "rasters/awkward" / name
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as raster:
        bands = np.ma.masked_invalid(raster.read(masked=True))
        grid = raster.crs, raster.transform, len(raster.gcps[0])
    valid = ~np.ma.getmaskarray(bands).any(axis=0)
    low, high = np.percentile(bands.data[0][valid], (30, 70))
    labels = valid * ((bands.data[0] <= low) + 2 * (bands.data[0] > high))
    outcome = mapped(
        path, "--labels", write("l.tif", labels.astype("u1"), *grid[:2]), "--tile-size=200"
    )
    assert outcome.events("map")
    with warnings.catch_warnings(action="ignore"), rasterio.open("map.tif") as raster:
        assert (raster.crs, raster.transform, len(raster.gcps[0])) == grid
    assert np.array_equal(read("map.tif") > 0, valid)
    assert (read("map.tif") == labels)[labels > 0].mean() > 0.85


def test_a_landsat_download(real_data, mapped):
    files = sorted((real_data / "rasters/awkward/landsat8_perband").glob("*.TIF"))
    bands, clouds = np.array([read(file) for file in files[:6]]), read(files[-1]) & 16 > 0
    with rasterio.open(files[0]) as raster:
        water_or_land = (1 + (bands[3] > bands[2])).astype("u1")
        labels = write("l.tif", water_or_land, raster.crs, raster.transform)
    assert mapped(*files, "--labels", labels, "--nodata=0", f"--mask={files[-1]}:4").events("map")
    clear, result = bands.all(axis=0) & ~clouds, read("map.tif")
    assert not result[~clear].any()
    assert (result == water_or_land)[clear].mean() > 0.95


@pytest.mark.parametrize(
    ("rasters", "labels", "least"),
    [
        ("amazon_sentinel2/sen2.tif", "amazon_sentinel2/polygons.geojson", 0.97),
        ("nc_landsat7/lsat7_2000_[1-5]0.tif", "nc_landsat7/landsat96_polygons.shp", 0.68),
    ],
)
def test_accuracy_on_held_out_polygons(real_data, mapped, rasters, labels, least):
    files = sorted((real_data / "rasters").glob(rasters))
    outcome = mapped(*files, "--labels", real_data / "rasters" / labels)
    assert outcome.events("accuracy")[0]["overall"] > least
