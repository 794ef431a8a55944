"""Validation points: their places, their true classes, and how they were sampled."""

from dataclasses import dataclass

import numpy as np
import shapely

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.classes import check_class_count
from eigenwatch.maps.labels.examples import believable_crs
from eigenwatch.maps.labels.features import LabelChoice
from eigenwatch.maps.labels.files import placing_advice, read_features
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.protocol.limits import check_name
from eigenwatch.system.errors import InputError

_POINT_TYPES = (shapely.GeometryType.POINT, shapely.GeometryType.MULTIPOINT)


@dataclass(frozen=True, slots=True)
class Design:
    """Each point's stratum, and its weight."""

    strata: list[str]
    weights: Vector


@dataclass(frozen=True, slots=True)
class Points:
    source: str
    places: Matrix
    """Rows of x and y, in the scene's pixels."""
    names: list[str]
    """Empty for a point that has no class yet. It still tells of its stratum."""
    design: Design | None
    """Without one, the map's classes are the strata."""


def read_points(choice: LabelChoice, place: Georeference, warn: Warn) -> Points:
    path, features = choice.path, read_features(choice, warn, ["stratum"], ["weight"])
    if not features.usable.any():
        raise InputError(f"{path} holds no point with a class")
    if not features.usable.all():
        warn(f"{path}: left out {(~features.usable).sum():,} points with no place or no class")
    if not np.isin(shapely.get_type_id(features.shapes[features.usable]), _POINT_TYPES).all():
        raise InputError(f"{path} holds lines or polygons, and --validation takes random points")
    check_class_count(len(names := set(features.names) - {""}))
    for name in names:
        check_name(name, "class")
    coordinates, owners = shapely.get_coordinates(features.shapes, return_index=True)
    choice.check_count(len(owners))
    crs = believable_crs(features.shapes, features.crs) if place.on_earth else None
    places = place.to_pixels(coordinates, crs)
    if not ((places >= 0) & (places < (place.width, place.height))).all(axis=1).any():
        raise InputError(f"no point of {path} lies on the scene: {placing_advice(path)}")
    others = {name: [cells[n] for n in owners] for name, cells in features.others.items()}
    return Points(path, places, [features.names[n] for n in owners], _design(path, others))


def _design(path: str, fields: dict[str, list[str]]) -> Design | None:
    if not fields:
        return None
    if len(fields) == 1:
        raise InputError(f"{path} has a field {next(iter(fields))!r}: give both stratum and weight")
    weights = np.array([_number(text) for text in fields["weight"]])
    lacking = ~(np.isfinite(weights) & (weights > 0)) | np.equal(fields["stratum"], "")
    if lacking.any():
        raise InputError(
            f"{path}: point {lacking.argmax() + 1} lacks a stratum or a weight above 0"
        )
    return Design(fields["stratum"], weights)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
