"""Features from GeoJSON, shapefiles, GeoPackages and whatever else GDAL reads as vectors."""

import contextlib
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyogrio
import shapely
from rasterio.crs import CRS

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.classes import MAX_EXAMPLES
from eigenwatch.maps.labels.features import Features, LabelChoice, find_field, text_of
from eigenwatch.system.errors import InputError

_AS_WRITTEN = {"DATE_AS_STRING": "YES"}
"""GDAL would take a GeoJSON class such as 2019/08/01 for a date, and respell it."""
_UNREADABLE = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError)


def vector_layers(path: str) -> list[str]:
    """Empty if this is not a vector file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return [name for name, geometry in pyogrio.list_layers(path) if geometry]
    except _UNREADABLE:
        return []


def why_not_vectors(path: str) -> str | None:
    """None if GDAL takes the file for no kind of vectors at all."""
    try:
        pyogrio.list_layers(path)
    except (pyogrio.errors.DataSourceError, UnicodeError) as error:
        return None if "not recognized" in str(error) else str(error).split(f"{path}: ")[-1]
    return "it holds no shapes"


def read_vectors(choice: LabelChoice, others: Sequence[str], warn: Warn) -> Features:
    layers = vector_layers(choice.path)
    layer = choice.layer or (layers[0] if len(layers) == 1 else None)
    if layer not in layers:
        flag = f"--{choice.role}-layer"
        raise InputError(f"choose a layer of {choice.path} with {flag}: {', '.join(layers)}")
    try:
        with warnings.catch_warnings(action="ignore"):
            driver = pyogrio.read_info(choice.path, layer)["driver"]
            features = _in_its_encoding(choice, layer, driver, others)
    except _UNREADABLE as error:
        raise InputError(f"cannot read {choice.path}: {error}") from error
    if driver in ("GeoJSON", "GeoJSONSeq"):
        _check_nothing_skipped(choice.path, driver, features.shapes, warn)
    return features


def _in_its_encoding(
    choice: LabelChoice, layer: str, driver: str, others: Sequence[str]
) -> Features:
    if driver not in ("ESRI Shapefile", "CSV"):
        return _read(choice, layer, None, others)
    # Without a .cpg file GDAL takes UTF-8 for Latin-1. Real Latin-1 is all but never valid UTF-8.
    with contextlib.suppress(UnicodeError):
        return _read(choice, layer, choice.encoding or "utf-8", others)
    return _read(choice, layer, choice.encoding, others)


def _read(choice: LabelChoice, layer: str, encoding: str | None, others: Sequence[str]) -> Features:
    options = {"layer": layer, "encoding": encoding, **_AS_WRITTEN}
    fields = list(pyogrio.read_info(choice.path, **options)["fields"])
    found = {name: field for name in others if (field := find_field([name], fields))}
    field = choice.class_field([f for f in fields if f not in found.values()] or fields)
    about, _, shapes, values = pyogrio.raw.read(
        choice.path, columns=[field, *found.values()], max_features=MAX_EXAMPLES + 1, **options
    )
    choice.check_count(len(shapes))
    cells = {f: list(map(text_of, each)) for f, each in zip(about["fields"], values, strict=True)}
    return Features(
        shapely.from_wkb(shapes, on_invalid="fix"),
        cells[field],
        about["crs"] and CRS.from_user_input(about["crs"]),
        {name: cells[each] for name, each in found.items()},
    )


def _check_nothing_skipped(path: str, driver: str, shapes: Any, warn: Warn) -> None:
    """GDAL passes over a feature, a part or a hole that is malformed, and tells nobody."""
    # What only GDAL can open, such as a URL or a file in an archive, goes unchecked.
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        text = Path(path).read_bytes()
        if driver == "GeoJSON":
            listed = json.loads(text)["features"]
        else:
            records = text.split(b"\x1e" if text.startswith(b"\x1e") else b"\n")
            listed = [record for record in records if record.strip()]
        if (skipped := len(listed) - len(shapes)) > 0:
            warn(f'{path}: left out {skipped:,} malformed features, with no "type": "Feature"')
            return
        read = shapely.get_num_coordinates(shapes)
        for number, (feature, count) in enumerate(zip(listed, read, strict=True), 1):
            feature = json.loads(feature) if isinstance(feature, bytes) else feature
            if count and count < _positions(feature["geometry"].get("coordinates", [])):
                warn(f"{path}: left out malformed parts of shapes, first in feature {number:,}")
                return


def _positions(coordinates: list[Any]) -> int:
    inner = [each for each in coordinates if isinstance(each, list)]
    return sum(map(_positions, inner)) if inner else int(bool(coordinates))
