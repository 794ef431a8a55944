"""A generated landscape with four bands, its true classes, and a few polygons to learn from."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.transform import from_origin
from scipy import ndimage

from eigenwatch.maps.scene.grid import Georeference
from eigenwatch.maps.scene.pyramid import Bytes
from eigenwatch.system.files import make_folder, replacing

CLASSES = ("water", "forest", "crops", "bare soil", "town")
_BANDS = ("blue", "green", "red", "near infrared")
_REFLECTANCE = np.array(
    [
        (620, 640, 380, 260),
        (330, 600, 370, 2900),
        (520, 980, 720, 3700),
        (980, 1280, 1560, 2400),
        (1300, 1360, 1440, 1950),
    ],
    np.float32,
)
_TEXTURE = np.array((0.03, 0.16, 0.05, 0.05, 0.24), np.float32)
_PARCEL_PIXELS = 44
_POLYGONS_PER_CLASS = 4
_POLYGON_RADIUS = 11

_Field = NDArray[np.float32]


def write_demo(folder: Path, width: int = 2304, height: int = 1536) -> tuple[Path, Path]:
    """The scene and its labels. Files that are already there are kept."""
    scene, labels = folder / "generated-scene.tif", folder / "generated-labels.geojson"
    if scene.exists() and labels.exists():
        return scene, labels
    make_folder(folder)
    bands, truth = landscape(width, height)
    grid = {"crs": "EPSG:32633", "transform": from_origin(500_000, 5_200_000, 10, 10)}
    layout = {"width": width, "height": height, "count": 4, "dtype": "uint16", "tiled": True}
    with replacing(scene) as draft, rasterio.open(draft, "w", "GTiff", **grid, **layout) as raster:
        raster.write(bands)
        raster.descriptions = _BANDS
        place = Georeference(raster)
    if not labels.exists():
        with replacing(labels) as draft:
            features = list(_polygons(truth, place))
            draft.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return scene, labels


def landscape(width: int, height: int) -> tuple[NDArray[np.uint16], Bytes]:
    """The bands, and each pixel's index in `CLASSES`."""
    random = np.random.default_rng(5)
    relief, river, people = (_hills(random, height, width, side) for side in (420, 900, 200))
    parcel = _parcels(random, relief)
    truth = np.where(parcel % 3, 2, 3).astype(np.uint8)
    truth[relief > np.quantile(relief[::8, ::8], 0.6)] = 1
    truth[(people - relief / 3 > np.quantile(people[::8, ::8], 0.94)) & (truth > 1)] = 4
    truth[(relief < np.quantile(relief[::8, ::8], 0.1)) | (abs(river) < 0.03)] = 0
    farmed = (truth == 2) | (truth == 3)
    grain = ndimage.gaussian_filter(random.standard_normal(truth.shape, np.float32), 0.9) * 3
    slope = np.clip(np.gradient(relief, axis=0) * 6, -0.3, 0.3) * (truth == 1)
    light = 1 + grain * _TEXTURE[truth] + slope + farmed * ((parcel % 17) / 40 - 0.2)
    bands = np.empty((len(_BANDS), height, width), np.uint16)
    for band, tint in enumerate(random.normal(1, 0.06, (len(_BANDS), 64)).astype(np.float32)):
        values = _REFLECTANCE[truth, band] * light * np.where(farmed, tint[parcel % 64], 1)
        values = ndimage.uniform_filter(values.astype(np.float32), 2)  # mixed pixels at every edge
        bands[band] = np.maximum(values + 22 * random.standard_normal(truth.shape, np.float32), 1)
    return bands, truth


def _hills(random: np.random.Generator, height: int, width: int, side: int) -> _Field:
    """Noise with detail at every scale below `side` pixels, and unit variance."""
    down, across = np.fft.fftfreq(height // 4 + 1)[:, None], np.fft.rfftfreq(width // 4 + 2)
    spectrum = (np.hypot(down, across) ** 2 + (4 / side) ** 2) ** -(1.25 if side > 500 else 1.0)
    coarse = np.fft.irfft2(spectrum * np.exp(2j * np.pi * random.random(spectrum.shape)))
    coarse = ((coarse - coarse.mean()) / coarse.std()).astype(np.float32)
    fine: _Field = ndimage.zoom(coarse, 4, order=1)[:height, :width]
    return fine


def _parcels(random: np.random.Generator, relief: _Field) -> NDArray[np.int32]:
    """A number for each field, in slanting strips."""
    y, x = np.ogrid[: relief.shape[0], : relief.shape[1]]
    strip = ((0.94 * y - 0.34 * x) // _PARCEL_PIXELS).astype(np.int32) % 256
    length, shift = random.uniform(0.8, 2.2, 256) * _PARCEL_PIXELS, random.uniform(0, 99, 256)
    along = ((0.94 * x + 0.34 * y + shift[strip]) // length[strip]).astype(np.int32) % 256
    return random.integers(0, 1 << 20, (256, 256), np.int32)[strip, along]


def _polygons(truth: Bytes, place: Georeference) -> Iterator[dict[str, object]]:
    random = np.random.default_rng(0)
    for index, name in enumerate(CLASSES):
        pure = ndimage.minimum_filter(truth == index, 2 * _POLYGON_RADIUS + 3, mode="constant")
        places = np.argwhere(pure)
        for y, x in random.choice(places, min(_POLYGONS_PER_CLASS, len(places)), replace=False):
            angles = np.linspace(0, 2 * np.pi, 6, endpoint=False) + random.uniform(0, 0.6, 6)
            ring = (x, y) + _POLYGON_RADIUS * np.column_stack((np.cos(angles), np.sin(angles)))
            closed = place.to_ground(np.vstack((ring, ring[0]))).tolist()
            geometry = {"type": "Polygon", "coordinates": [closed]}
            yield {"type": "Feature", "properties": {"class": name}, "geometry": geometry}
