"""Validation points: their places, their true classes, and how they were sampled."""

from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
import shapely

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.classes import check_class_count
from eigenwatch.maps.labels.features import FeatureFile, read_features
from eigenwatch.maps.labels.saved import SAVED_CHECK
from eigenwatch.maps.scene.grid import Georeference
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.protocol.events import Json
from eigenwatch.protocol.limits import check_name
from eigenwatch.system.errors import InputError

_POINT_TYPES = (shapely.GeometryType.POINT, shapely.GeometryType.MULTIPOINT)


class Points(NamedTuple):
    source: str
    places: Matrix
    """Rows of x and y, in the scene's pixels."""
    names: list[str]
    """Empty for a point that has no class yet. It still tells of its stratum."""
    strata: list[str] | None
    """Without them, the map's classes are the strata."""
    weights: Vector
    skipped: int = 0
    area: float | None = None
    """Of the map on which the page drew them. An earlier release left it at 0."""


def read_points(file: FeatureFile, place: Georeference, warn: Warn) -> Points:
    path, features = file.path, read_features(file, warn, ["stratum"], ["weight"])
    if not features.usable.any():
        raise InputError(f"{path} holds no point with a class")
    skipped, area = 0, None
    if SAVED_CHECK.is_kind_of(Path(path)):
        with SAVED_CHECK.reading(Path(path)) as (own, listed):
            marks = (feature["properties"].get("skipped") for feature in listed)
            skipped = sum(
                bool(m) and not name for m, name in zip(marks, features.names, strict=True)
            )
            area = sampled_area(own)
    if left_out := int((~features.usable).sum()) - skipped:
        warn(f"{path}: left out {left_out:,} points with no place or no class")
    if not np.isin(shapely.get_type_id(features.shapes[features.usable]), _POINT_TYPES).all():
        raise InputError(f"{path} holds lines or polygons, and --validation takes random points")
    check_class_count(len(names := set(features.names) - {""}))
    for name in names:
        check_name(name, "class")
    coordinates, owners = shapely.get_coordinates(features.shapes, return_index=True)
    file.check_count(len(owners))
    places = place.to_pixels(coordinates, features.crs if place.on_earth else None)
    if not ((places >= 0) & (places < (place.width, place.height))).all(axis=1).any():
        raise InputError(f"no point of {path} lies on the scene: {file.placing_advice()}")
    design = {name: [cells[n] for n in owners] for name, cells in features.others.items()}
    if len(design) == 1:
        raise InputError(f"{path} has a field {next(iter(design))!r}: give both stratum and weight")
    strata, weights = design.get("stratum"), np.ones(len(owners))
    if strata:
        weights = np.array([_number(text) for text in design["weight"]])
        if (lacking := ~(np.isfinite(weights) & (weights > 0)) | np.equal(strata, "")).any():
            number = lacking.argmax() + 1
            raise InputError(f"{path}: point {number} lacks a stratum or a weight above 0")
    return Points(path, places, [features.names[n] for n in owners], strata, weights, skipped, area)


def sampled_area(own: Json) -> float:
    """From our own member of a saved check."""
    area: float = msgspec.convert(own.get("area", 0), Annotated[float, msgspec.Meta(ge=0, le=1e18)])
    return area


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
