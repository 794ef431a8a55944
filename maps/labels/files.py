"""Telling what kind of file holds the labels, and reading it."""

import re
from collections.abc import Sequence
from pathlib import Path

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.classes import Labels, codes_of, coloured
from eigenwatch.maps.labels.examples import placed_examples
from eigenwatch.maps.labels.features import Features, LabelChoice
from eigenwatch.maps.labels.point_tables import read_point_table
from eigenwatch.maps.labels.saved import is_saved_labels, load_labels
from eigenwatch.maps.labels.vectors import read_vectors, vector_layers, why_not_vectors
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.maps.worker.rasters import open_raster
from eigenwatch.system.errors import InputError

_DELIMITED = re.compile(r"\.(csv|tsv)(\.\w{2,3})?$", re.IGNORECASE)
_OTHER_TABLES = re.compile(r"\.(txt|parquet|arrow|feather|jsonl|ndjson)(\.\w{2,3})?$", re.I)


def is_label_raster(path: str) -> bool:
    # A GeoPackage may hold both, and GDAL takes a CSV of points on a lattice for a raster.
    if _DELIMITED.search(path) or vector_layers(path):
        return False
    try:
        open_raster(path).close()
    except InputError:
        return False
    return True


def read_label_shapes(choice: LabelChoice, place: Georeference, warn: Warn) -> Labels:
    if is_saved_labels(Path(choice.path)) and choice.field in (None, "class", "code"):
        return load_labels(Path(choice.path), place, warn)
    features = read_features(choice, warn).labelled(choice.path, warn)
    if not features.names:
        raise InputError(f"{choice.path} holds no feature with both a shape and a class")
    codes = codes_of(set(features.names))
    examples = placed_examples([codes[name] for name in features.names], features, place)
    return Labels(coloured((code, name) for name, code in codes.items()), examples)


def placing_advice(path: str) -> str:
    """For shapes that all miss the scene."""
    if vector_layers(path) or is_label_raster(path):
        return "check the coordinate systems of both"
    return "x and y are in the scene's coordinates, and degrees go in lon and lat"


def read_features(
    choice: LabelChoice, warn: Warn, texts: Sequence[str] = (), numbers: Sequence[str] = ()
) -> Features:
    """`texts` and `numbers` name further fields, which the file need not have."""
    if vector_layers(choice.path):
        return read_vectors(choice, (*texts, *numbers), warn)
    if _DELIMITED.search(choice.path) or _OTHER_TABLES.search(choice.path):
        return read_point_table(choice, texts, numbers, warn)
    what, other = ("labels", " nor a raster") if choice.role == "label" else ("points", "")
    cause = why_not_vectors(choice.path) or f"it is neither vectors{other} nor a .csv file"
    raise InputError(f"cannot read {what} from {choice.path}: {cause}")
