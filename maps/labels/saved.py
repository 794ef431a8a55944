"""The labels that the page saves, with their classes and their smoothing."""

import dataclasses
from pathlib import Path

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.classes import Labels, MapClass, class_name, with_class
from eigenwatch.maps.labels.examples import placed_examples
from eigenwatch.maps.labels.features import LabelChoice
from eigenwatch.maps.labels.geojson import SavedFile, has_member, reading
from eigenwatch.maps.labels.vectors import read_vectors
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.protocol.events import Json

LABELS_FORMAT = 1
_MEMBER = "eigenwatch"


def is_saved_labels(path: Path) -> bool:
    return has_member(path, _MEMBER)


def save_labels(labels: Labels, file: SavedFile) -> None:
    classes = [dataclasses.asdict(each) for each in labels.classes]
    own = {"format": LABELS_FORMAT, "classes": classes, "smooth": labels.smooth}
    names = {each.code: each.name for each in labels.classes}
    properties = [{"class": names[e.code], "code": e.code, "id": e.id} for e in labels.examples]
    file.write(_MEMBER, own, properties, [example.on_ground for example in labels.examples])


def origin_of_labels(path: Path) -> Json | None:
    with reading(path, _MEMBER, LABELS_FORMAT, "labels") as (own, _):
        return dict(own["origin"]) if "origin" in own else None


def load_labels(path: Path, place: Georeference, warn: Warn) -> Labels:
    """The features are read like any others, since a GIS may have edited or reprojected them."""
    with reading(path, _MEMBER, LABELS_FORMAT, "labels") as (own, listed):
        classes = tuple(MapClass(c["code"], c["name"], c["colour"]) for c in own["classes"])
        bare = Labels(classes, smooth=own.get("smooth", 1))
    if not listed:
        return bare
    features = read_vectors(LabelChoice(str(path), "class"), ["id"], warn).labelled(str(path), warn)
    codes = {class_name(each.name): each.code for each in classes}
    for name in features.names:
        if name not in codes:
            classes = with_class(classes, name)
            codes[name] = classes[-1].code
    if not place.on_earth:  # GeoJSON claims degrees even for pixels
        features = dataclasses.replace(features, crs=None)
    examples = placed_examples([codes[name] for name in features.names], features, place)
    return Labels(classes, examples, bare.smooth)
