"""The shapes of a file as examples, each placed both in the scene's pixels and on the ground."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.classes import (
    MAX_EXAMPLES,
    Example,
    Labels,
    class_name,
    codes_of,
    coloured,
    with_class,
)
from eigenwatch.maps.labels.features import FeatureFile, read_features
from eigenwatch.maps.labels.saved import SAVED_LABELS, SavedFile
from eigenwatch.maps.scene.grid import Georeference, reproject
from eigenwatch.system.errors import InputError


def read_labels(file: FeatureFile, place: Georeference, warn: Warn) -> Labels:
    """Saved labels' features are read like any others, since a GIS may have edited them."""
    path, saved = Path(file.path), None
    if file.field in (None, "class", "code") and SAVED_LABELS.is_kind_of(path):
        with SAVED_LABELS.reading(path) as (own, listed):
            saved, file = msgspec.convert(own, Labels), FeatureFile(file.path, "class")
        if not listed:
            return saved
    features = read_features(file, warn, ["id"] if saved else [])
    kept = np.flatnonzero(features.usable)
    names = {features.names[n]: None for n in kept}
    if left_out := len(features.names) - len(kept):
        warn(f"{file.path}: left out {left_out:,} features with no shape or no class")
    if alike := _spelled_alike(names):
        warn(f"{file.path}: {' and '.join(map(repr, alike))} are mapped as different classes")
    if saved:
        known = {class_name(each.name) for each in saved.classes}
        classes = reduce(with_class, (name for name in names if name not in known), saved.classes)
    elif names:
        classes = coloured((code, name) for name, code in codes_of(set(names)).items())
    else:
        raise InputError(f"{file.path} holds no feature with both a shape and a class")
    # An example for each part, so that a class dissolved into one feature can be held out.
    shapes, owners = shapely.get_parts(features.shapes[kept], return_index=True)
    if len(shapes) > MAX_EXAMPLES:
        raise InputError(f"the labels hold over {MAX_EXAMPLES:,} shapes: use a label raster")
    crs = None if saved and not place.on_earth else features.crs  # GeoJSON calls pixels degrees
    in_pixels = _moved(shapes, lambda points: place.to_pixels(points, crs))
    on_ground = _moved(shapes, lambda points: reproject(points, crs or place.crs, place.ground_crs))
    code_of, saved_ids = {class_name(c.name): c.code for c in classes}, features.others.get("id")
    codes = [code_of[features.names[n]] for n in kept[owners]]
    ids = lasting_ids(on_ground, [saved_ids[n] if saved_ids else "" for n in kept[owners]])
    examples = tuple(map(Example, ids, codes, in_pixels, on_ground))
    return replace(saved or Labels(), classes=classes, examples=examples)


def save_labels(labels: Labels, file: SavedFile) -> None:
    names = {each.code: each.name for each in labels.classes}
    properties = [{"class": names[e.code], "code": e.code, "id": e.id} for e in labels.examples]
    own = msgspec.to_builtins(replace(labels, examples=()))
    del own["examples"]
    file.write(own, properties, [example.on_ground for example in labels.examples])


def lasting_ids(shapes: Any, saved: Sequence[str]) -> list[str]:
    """A shape with none saved, or with a copy of another's, gets the same one at every start."""
    ids: dict[str, None] = {}
    for number, (shape, own) in enumerate(zip(shapely.to_wkb(shapes), saved, strict=True)):
        made = own or hashlib.sha256(shape).hexdigest()[:12]
        while made in ids:
            made = hashlib.sha256(f"{made} {number}".encode()).hexdigest()[:12]
        ids[made] = None
    return list(ids)


def drawn_examples(
    codes: Sequence[int], shapes: Any, ids: Sequence[str], place: Georeference
) -> tuple[Example, ...]:
    on_ground = _moved(shapes, place.to_ground)
    if shapely.is_empty(on_ground).any():
        raise InputError("that shape reaches off the Earth")
    return as_read_back(list(map(Example, ids, codes, shapes, on_ground)), place)


def as_read_back(examples: Sequence[Example], place: Georeference) -> tuple[Example, ...]:
    """The last digit decides on which side of an edge a pixel's centre falls."""
    on_ground = [each.on_ground for each in examples]
    shapes = _moved(on_ground, lambda points: place.to_pixels(points, place.ground_crs))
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


def _spelled_alike(names: Iterable[str]) -> list[str]:
    """Some names that differ only in case or punctuation, which is usually a slip."""
    by_letters = defaultdict(list)
    for name in sorted(names):
        by_letters[re.sub(r"[\W_]+(?!\d)", "", name.casefold())].append(name)
    return next((alike for alike in by_letters.values() if len(alike) > 1), [])
