"""The check of a map: random points, to which an analyst gives their true classes one by one."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from eigenwatch.maps.assessment.points import Points, sampled_area
from eigenwatch.maps.assessment.sampling import DrawnSample
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.labels.features import FeatureFile, read_features, text_of
from eigenwatch.maps.labels.saved import SAVED_CHECK, SavedFile
from eigenwatch.maps.scene.grid import Georeference, reproject
from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import InputError

DRAWN_POINTS = 2_000
"""All are drawn at once, because the map that gave them their strata will not last."""
_MORE_POINTS = 100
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


class Check:
    """Saved at every step. With no file, it only holds the points that it is `given`."""

    def __init__(
        self, place: Georeference, file: SavedFile | None, given: Points | None = None
    ) -> None:
        self.file, self.points, self._place = file, given, place
        self.asked: list[CheckPoint] = []
        self.reserve: list[CheckPoint] = []
        self._area = self._changed_s = 0.0
        """Lets a page tell which of two words about the check is the later."""
        if file and os.path.exists(file.path):
            asked, reserve, self._area = _load(file.path, place)
            self._take(file, asked, reserve)

    @property
    def wants_sample(self) -> bool:
        """Until it has an answer, a sample is better drawn afresh from the latest map."""
        return self.file is not None and all(point.waits for point in self.asked)

    @property
    def telling_points(self) -> Points | None:
        """Once each stratum has the two answers that a margin needs, or all that it will get."""
        answers = Counter(point.stratum for point in self.asked if point.name)
        enough = answers and all(answers[p.stratum] >= 2 for p in self.asked if p.waits)
        return self.points if enough or self.file is None else None

    def progress(self) -> Json | None:
        """None if the points were given. A point's stratum would give the map's answer away."""
        if self.file is None or self.points is None:
            return {"total": 0, "answered": 0, "skipped": 0} if self.file else None
        current = next((n for n, point in enumerate(self.asked) if point.waits), None)
        places = np.nan_to_num(self.points.places)
        return {
            "file": str(self.file.path),
            "changed": self._changed_s,
            "total": len(self.asked),
            "answered": sum(bool(point.name) for point in self.asked),
            "skipped": self.points.skipped,
            "more": min(len(self.reserve), _MORE_POINTS),
            "point": current,
            "last": len(self.asked[:current]) - 1,
            "place": None if current is None else places[current].tolist(),
        }

    def start(self, sample: DrawnSample, classes: Sequence[MapClass]) -> None:
        names, saved = {c.code: c.name for c in classes}, self._place.to_ground(sample.places)
        drawn = [
            CheckPoint(x, y, names.get(code, str(code)), sample.shares[code])
            for (x, y), code in zip(saved.tolist(), sample.strata, strict=True)
        ]
        first = int(np.clip(_POINTS_PER_CLASS * len(sample.shares), *_FIRST_POINTS))
        # The file's features must tell of every stratum, however many there are.
        first = max(first, *(sample.strata.index(code) + 1 for code in set(sample.strata)))
        self._area = sample.area
        self._save(drawn[:first], drawn[first:])

    def apply(self, step: Any, classes: Sequence[MapClass]) -> None:
        if not self.asked:
            raise InputError("no check has been started")
        names = {each.code: each.name for each in classes}
        match step:
            case {"do": "answer", "point": int(number), "code": int(code)} if code in names:
                self._answer(number, names[code])
            case {"do": "skip", "point": int(number)}:
                self._answer(number, skipped=True)
            case {"do": "reopen", "point": int(number)}:
                self._answer(number)
            case {"do": "extend"}:
                self._save(self.asked + self.reserve[:_MORE_POINTS], self.reserve[_MORE_POINTS:])
            case _:
                raise InputError("that is not a step of the check")

    def follow_renames(self, before: Sequence[MapClass], after: Sequence[MapClass]) -> None:
        """Answers hold names, because a removed class's code goes to the next that is added."""
        was = {each.code: each.name for each in before}
        renames = {was[c.code]: c.name for c in after if was.get(c.code, c.name) != c.name}
        if not (renames and self.file and self.points):
            return
        # Answers that merged could not be parted by an undo, so a removed class's step aside.
        answers = set(self.points.names)
        aside = {new: f"{new} (removed)" for old, new in renames.items() if {old, new} <= answers}
        renames = {f"{old} (removed)": old for old in renames} | aside | renames
        self._save([replace(p, name=renames.get(p.name, p.name)) for p in self.asked], self.reserve)

    def _answer(self, number: int, name: str = "", skipped: bool = False) -> None:
        """With neither a name nor `skipped`, the point waits again."""
        if not 0 <= number < len(asked := self.asked.copy()):
            raise InputError("the check has no such point")
        if (name or skipped) and not asked[number].waits:
            raise InputError("that point has been answered in another tab")
        asked[number] = replace(asked[number], name=name, skipped=skipped)
        self._save(asked, self.reserve)

    def _save(self, asked: list[CheckPoint], reserve: list[CheckPoint]) -> None:
        assert self.file is not None
        own = {"area": self._area, "reserve": [(p.x, p.y, p.stratum, p.weight) for p in reserve]}
        properties = [
            {
                "class": p.name or None,
                "stratum": p.stratum,
                "weight": p.weight,
                "skipped": p.skipped,
            }
            for p in asked
        ]
        self.file.write(own, properties, shapely.points([(p.x, p.y) for p in asked]))
        self._take(self.file, asked, reserve)

    def _take(self, file: SavedFile, asked: list[CheckPoint], reserve: list[CheckPoint]) -> None:
        self.asked, self.reserve, self._changed_s = asked, reserve, time.time()
        on_ground = np.array([(p.x, p.y) for p in asked])
        places = self._place.to_pixels(on_ground, self._place.ground_crs)
        design = [p.stratum for p in asked], np.array([p.weight for p in asked])
        names, skipped = [p.name for p in asked], sum(p.skipped and not p.name for p in asked)
        self.points = Points(str(file.path), places, names, *design, skipped, self._area)


def _load(path: Path, place: Georeference) -> tuple[list[CheckPoint], list[CheckPoint], float]:
    """A GIS may have filled in classes, or reprojected the features."""
    with SAVED_CHECK.reading(path) as (own, listed):
        features = read_features(FeatureFile(str(path), "class"), lambda text: None)
        if (shapely.get_type_id(features.shapes) != shapely.GeometryType.POINT).any():
            raise InputError("a feature is not a point")
        crs = features.crs if place.on_earth else None
        saved = reproject(shapely.get_coordinates(features.shapes), crs, place.ground_crs).tolist()
        fields = [feature["properties"] for feature in listed]
        asked = [
            CheckPoint(x, y, text_of(f["stratum"]), f["weight"], name, bool(f.get("skipped")))
            for (x, y), name, f in zip(saved, features.names, fields, strict=True)
        ]
        reserve = [CheckPoint(*row) for row in own["reserve"]]
        return asked, reserve, sampled_area(own)
