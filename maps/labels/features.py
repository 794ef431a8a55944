"""Shapes with a class each, as a user's file has them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import shapely

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.classes import MAX_EXAMPLES, class_name
from eigenwatch.system.errors import InputError
from eigenwatch.tables.names import folded

_USUAL_FIELDS = ("class", "label", "classname", "class_name", "landcover", "class_id", "code")
_REFERENCE_FIELDS = ("reference", "reference_class", "truth")


@dataclass(frozen=True, slots=True)
class LabelChoice:
    path: str
    field: str | None = None
    layer: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    role: str = "label"
    """`label` or `validation`, as in the flags that choose a field and a layer."""

    def class_field(self, fields: Sequence[str]) -> str:
        if not fields:
            raise InputError(f"the features of {self.path} have no field to name their class")
        if self.field in fields or (self.field is None and len(fields) == 1):
            return self.field or fields[0]
        # In a file of validation points, `class` beside `reference` is the map's own answer.
        usual = (*(_REFERENCE_FIELDS if self.role == "validation" else ()), *_USUAL_FIELDS)
        if found := find_field(usual if self.field is None else [self.field], fields):
            return found
        listed = ", ".join(fields)
        raise InputError(f"choose a field of {self.path} with --{self.role}-field: {listed}")

    def check_count(self, features: int) -> None:
        if features > MAX_EXAMPLES:
            advice = ": use a label raster" if self.role == "label" else ""
            raise InputError(f"{self.path} has over {MAX_EXAMPLES:,} features{advice}")


@dataclass(frozen=True, slots=True)
class Features:
    shapes: Any
    names: list[str]
    """Empty for a feature with no class."""
    crs: Any
    others: dict[str, list[str]] = field(default_factory=dict)
    """The further fields that were asked for and found, as text."""

    @property
    def usable(self) -> Any:
        has_shape = ~(shapely.is_missing(self.shapes) | shapely.is_empty(self.shapes))
        return has_shape & np.array([bool(name) for name in self.names], bool)

    def labelled(self, path: str, warn: Warn) -> "Features":
        """Those with both a shape and a class."""
        usable = self.usable
        if not usable.all():
            warn(f"{path}: left out {(~usable).sum():,} features with no shape or no class")
        names = list(compress(self.names, usable))
        if alike := _spelled_alike(names):
            warn(f"{path}: {' and '.join(map(repr, alike))} are mapped as different classes")
        others = {name: list(compress(cells, usable)) for name, cells in self.others.items()}
        return Features(self.shapes[usable], names, self.crs, others)


def find_field(wanted: Sequence[str], fields: Sequence[str]) -> str | None:
    """The first of the wanted that is there, in any case and with spaces for underscores."""
    by_folded = {folded(each.replace("_", " ")): each for each in fields}
    keys = (folded(name.replace("_", " ")) for name in wanted)
    return next((by_folded[key] for key in keys if key in by_folded), None)


def text_of(value: Any) -> str:
    if isinstance(value, float | np.floating):
        # A column of whole numbers with gaps in it arrives as floats.
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else class_name(str(value))


def _spelled_alike(names: list[str]) -> list[str]:
    """Some names that differ only in case or punctuation, which is usually a slip."""
    by_letters = defaultdict(list)
    for name in sorted(set(names)):
        by_letters[re.sub(r"[\W_]+(?!\d)", "", name.casefold())].append(name)
    return next((alike for alike in by_letters.values() if len(alike) > 1), [])
