"""Shapes as examples, each placed both in the scene's pixels and on the ground."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from eigenwatch.maps.labels.classes import MAX_EXAMPLES, Example
from eigenwatch.maps.labels.features import Features
from eigenwatch.maps.scene.georeference import Georeference, reproject
from eigenwatch.system.errors import InputError


def placed_examples(
    codes: Sequence[int], features: Features, place: Georeference
) -> tuple[Example, ...]:
    """One for each part of a shape, so that a class dissolved into one feature can be held out."""
    shapes, owners = shapely.get_parts(features.shapes, return_index=True)
    if len(shapes) > MAX_EXAMPLES:
        raise InputError(f"the labels hold over {MAX_EXAMPLES:,} shapes: use a label raster")
    crs = believable_crs(shapes, features.crs)
    in_pixels = _moved(shapes, lambda points: place.to_pixels(points, crs))
    on_ground = _moved(shapes, lambda points: reproject(points, crs or place.crs, place.saved_crs))
    saved_ids = features.others.get("id")
    ids = lasting_ids(on_ground, [saved_ids[owner] if saved_ids else "" for owner in owners])
    rows = zip(ids, (codes[owner] for owner in owners), in_pixels, on_ground, strict=True)
    return tuple(Example(*row) for row in rows)


def believable_crs(shapes: Any, crs: Any) -> Any:
    """GeoJSON that names no CRS is said to be in degrees, even when it cannot be."""
    beyond_degrees = abs(shapely.get_coordinates(shapes)) > 360
    impossible = crs and crs.is_geographic and beyond_degrees.sum() > beyond_degrees.size / 2
    return None if impossible else crs


def lasting_ids(shapes: Any, saved: Sequence[str]) -> list[str]:
    """A shape with none saved, or with a copy of another's, gets the same one at every start."""
    ids: dict[str, None] = {}
    for number, (shape, own) in enumerate(zip(shapely.to_wkb(shapes), saved, strict=True)):
        made = own or hashlib.sha256(shape).hexdigest()[:12]
        while made in ids:
            made = hashlib.sha256(f"{made} {number}".encode()).hexdigest()[:12]
        ids[made] = None
    return list(ids)


def drawn_example(identity: str, code: int, shape: Any, place: Georeference) -> Example:
    on_ground = _moved([shape], place.to_saved)[0]
    if on_ground.is_empty:
        raise InputError("that shape reaches off the Earth")
    return as_read_back([Example(identity, code, shape, on_ground)], place)[0]


def as_read_back(examples: Sequence[Example], place: Georeference) -> tuple[Example, ...]:
    """The last digit decides on which side of an edge a pixel's centre falls."""
    on_ground = [each.on_ground for each in examples]
    shapes = _moved(on_ground, lambda points: place.to_pixels(points, place.saved_crs))
    return tuple(replace(each, shape=shape) for each, shape in zip(examples, shapes, strict=True))


def _moved(shapes: Any, move: Any) -> Any:
    """A shape with a point that cannot be moved comes back empty."""
    shapes = shapely.force_2d(np.array(shapes, object))
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    if not len(points):
        return shapes
    points = move(points)
    lost = ~np.isfinite(points).all(axis=1)
    points[lost] = 0
    moved = shapely.set_coordinates(shapes.copy(), points)
    moved[owners[lost]] = shapely.Polygon()
    return moved
