"""Small generated scenes whose right answer is known."""

import json
import warnings

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.warp import transform_geom

from eigenwatch.maps.assessment.check import Check
from eigenwatch.maps.inputs import MapInputs, open_scene
from eigenwatch.maps.labels.examples import read_labels
from eigenwatch.maps.labels.features import FeatureFile
from eigenwatch.maps.labels.sampling import trace_label_raster
from eigenwatch.maps.labels.saved import SAVED_CHECK, SavedFile
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.page.files import PageFiles
from eigenwatch.maps.scene.grid import Georeference

UTM = "EPSG:32633"
GRID = from_origin(500_000, 5_200_000, 10, 10)
NAMES = {1: "crops", 2: "forest", 3: "water"}
_MEANS = np.array([[0, 0, 0], [900, 1500, 600], [300, 500, 2500], [2000, 400, 200]])


def stripes(width=150, height=100):
    """True classes, in upright stripes 25 pixels wide."""
    return np.broadcast_to(np.arange(width) // 25 % 3 + 1, (height, width)).astype(np.uint8)


def bands_of(truth, noise=20):
    values = _MEANS[truth] + np.random.default_rng(0).normal(0, noise, (*truth.shape, 3))
    return np.moveaxis(values, -1, 0).clip(1).astype(np.uint16)


def two_dates():
    """Writes before.tif and after.tif. Returns 1 for flooded forest, and 2 for cleared."""
    kinds = np.zeros((100, 150), np.uint8)
    kinds[20:50, 27:47], kinds[60:80, 102:122] = 1, 2
    later = bands_of(np.choose(kinds, (stripes(), 3, 1))[::-1])[:, ::-1]  # with other noise
    write("before.tif", bands_of(stripes()))
    write("after.tif", later * np.float32(1.5) + 200)
    return kinds


def sparse(truth):
    """Labels: a patch in each stripe."""
    rows, columns = np.indices(truth.shape)
    return truth * ((rows >= 10) & (rows < 20) & (columns % 25 >= 5) & (columns % 25 < 20))


def write(path, values, crs=UTM, transform=GRID, **profile):
    values = values.reshape(-1, *values.shape[-2:])
    size = dict(zip(("count", "height", "width"), values.shape, strict=True))
    profile = {"driver": "GTiff", "crs": crs, "transform": transform, **size, **profile}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", dtype=values.dtype, **profile) as raster,
    ):
        raster.write(values)
    return path


def read(path):
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as raster:
        return raster.read(1)


def place_of(path):
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as raster:
        return Georeference(raster)


def reader_of(path, **options):
    return open_scene([path], MapOptions(**options), print)


def load_labels(path, place, warn):
    return read_labels(FeatureFile(str(path)), place, warn)


def load_check(path, place):
    return Check(place, SavedFile(SAVED_CHECK, path, {}))


def open_page(scene="scene.tif", **options):
    inputs = MapInputs([scene], MapOptions(serve=True, **options))
    files = PageFiles(inputs)
    if files.label_raster:
        files.editor.labels = traced(files.label_raster, inputs.reader)
    return files


def traced(path, reader, most=99):
    return list(trace_label_raster(path, reader, untracked, most))[-1]


def untracked(stage, steps):
    return iter(steps)


def square(column, row, side=10, crs="EPSG:4326"):
    corners = [(0, 0), (side, 0), (side, side), (0, side), (0, 0)]
    ring = [GRID @ (column + x, row + y) for x, y in corners]
    return transform_geom(UTM, crs, {"type": "Polygon", "coordinates": [ring]})


def squares(crs="EPSG:4326"):
    """(class name, geometry) in each of six stripes."""
    return [(NAMES[n % 3 + 1], square(25 * n + 5, 10, crs=crs)) for n in range(6)]


def write_geojson(path, examples, field="class"):
    features = [
        {"type": "Feature", "properties": {field: value}, "geometry": geometry}
        for value, geometry in examples
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
