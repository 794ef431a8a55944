"""The check of a map: random points, to which an analyst gives their true classes one by one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from eigenwatch.maps.assessment.points import Design, Points
from eigenwatch.maps.assessment.sampling import DrawnSample
from eigenwatch.maps.labels.features import LabelChoice, text_of
from eigenwatch.maps.labels.geojson import SavedFile, has_member, reading
from eigenwatch.maps.labels.vectors import read_vectors
from eigenwatch.maps.scene.georeference import Georeference, reproject
from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import InputError

CHECK_FORMAT = 1
DRAWN_POINTS = 2_000
"""All are drawn at once, because the map that gave them their strata will not last."""
MORE_POINTS = 100
_MEMBER = "eigenwatch_check"
_POINTS_PER_CLASS = 50
_FIRST_POINTS = 100, 500


@dataclass(frozen=True, slots=True)
class CheckPoint:
    x: float
    y: float
    """On the ground, as it is saved."""
    stratum: str
    weight: float
    """The stratum's share of the map."""
    name: str = ""
    skipped: bool = False

    def __post_init__(self) -> None:
        if not (np.isfinite([self.x, self.y]).all() and self.stratum and 0 < self.weight <= 1):
            raise InputError("a point lacks its place, its stratum or a weight from 0 to 1")

    @property
    def waits(self) -> bool:
        return not (self.name or self.skipped)


@dataclass(frozen=True, slots=True)
class MapCheck:
    points: tuple[CheckPoint, ...]
    reserve: tuple[CheckPoint, ...]

    @classmethod
    def of(cls, sample: DrawnSample, names: Mapping[int, str], place: Georeference) -> Self:
        saved = place.to_saved(sample.places).tolist()
        drawn = tuple(
            CheckPoint(x, y, names[code], sample.shares[code])
            for (x, y), code in zip(saved, sample.strata, strict=True)
        )
        first = int(np.clip(_POINTS_PER_CLASS * len(sample.shares), *_FIRST_POINTS))
        # The file's features must tell of every stratum, however many there are.
        first = max(first, *(sample.strata.index(code) + 1 for code in set(sample.strata)))
        return cls(drawn[:first], drawn[first:])

    @property
    def current(self) -> int | None:
        return next((n for n, point in enumerate(self.points) if point.waits), None)

    @property
    def answered(self) -> int:
        return sum(bool(point.name) for point in self.points)

    @property
    def is_telling(self) -> bool:
        """Whether each stratum has the two answers that a margin needs, or all that it will get."""
        answers = Counter(point.stratum for point in self.points if point.name)
        return bool(answers) and all(answers[p.stratum] >= 2 for p in self.points if p.waits)

    def with_answer(self, number: int, name: str = "", skipped: bool = False) -> Self:
        """With neither a name nor `skipped`, the point waits again."""
        if not 0 <= number < len(self.points):
            raise InputError("the check has no such point")
        if (name or skipped) and not self.points[number].waits:
            raise InputError("that point has been answered in another tab")
        point = replace(self.points[number], name=name, skipped=skipped)
        return replace(self, points=(*self.points[:number], point, *self.points[number + 1 :]))

    def extended(self) -> Self:
        more, reserve = self.reserve[:MORE_POINTS], self.reserve[MORE_POINTS:]
        return replace(self, points=(*self.points, *more), reserve=reserve)

    def renamed(self, names: Mapping[str, str]) -> Self:
        points = tuple(replace(p, name=names.get(p.name, p.name)) for p in self.points)
        return replace(self, points=points)

    def as_points(self, source: str, place: Georeference) -> Points:
        places = place.to_pixels(np.array([(p.x, p.y) for p in self.points]), place.saved_crs)
        design = Design([p.stratum for p in self.points], np.array([p.weight for p in self.points]))
        return Points(source, places, [p.name for p in self.points], design)


def is_saved_check(path: Path) -> bool:
    return has_member(path, _MEMBER)


def origin_of_check(path: Path) -> Json:
    with reading(path, _MEMBER, CHECK_FORMAT, "check") as (own, _):
        return dict(own["origin"])


def save_check(check: MapCheck, file: SavedFile) -> None:
    reserve = [(p.x, p.y, p.stratum, p.weight) for p in check.reserve]
    properties = [
        {"class": p.name or None, "stratum": p.stratum, "weight": p.weight, "skipped": p.skipped}
        for p in check.points
    ]
    shapes = shapely.points([(p.x, p.y) for p in check.points])
    file.write(_MEMBER, {"format": CHECK_FORMAT, "reserve": reserve}, properties, shapes)


def load_check(path: Path, place: Georeference) -> MapCheck:
    """A GIS may have filled in classes, or reprojected the features."""
    with reading(path, _MEMBER, CHECK_FORMAT, "check") as (own, listed):
        features = read_vectors(LabelChoice(str(path), "class"), (), lambda text: None)
        if (shapely.get_type_id(features.shapes) != shapely.GeometryType.POINT).any():
            raise InputError("a feature is not a point")
        crs = features.crs if place.on_earth else None
        saved = reproject(shapely.get_coordinates(features.shapes), crs, place.saved_crs).tolist()
        fields = [feature["properties"] for feature in listed]
        points = tuple(
            CheckPoint(x, y, text_of(f["stratum"]), f["weight"], name, bool(f.get("skipped")))
            for (x, y), name, f in zip(saved, features.names, fields, strict=True)
        )
        return MapCheck(points, tuple(CheckPoint(*row) for row in own["reserve"]))
