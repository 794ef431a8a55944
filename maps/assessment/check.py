"""The check of a map: random points, to which an analyst gives their true classes one by one."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from eigenwatch.maps.assessment.points import Points, sampled_area
from eigenwatch.maps.background import Track
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.labels.features import FeatureFile, read_features, text_of
from eigenwatch.maps.labels.saved import SAVED_CHECK, SavedFile
from eigenwatch.maps.output.job import FinishedMap
from eigenwatch.maps.scene.areas import Areas
from eigenwatch.maps.scene.grid import Georeference, reproject
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import InputError

DRAWN_POINTS = 2_000
"""All are drawn at once, because the map that gave them their strata will not last."""
_MORE_POINTS = 100
_POINTS_PER_CLASS = 50
_FIRST_POINTS = 100, 500


class DrawnSample(NamedTuple):
    places: Matrix
    """The centres of pixels. However early it is cut short, the list is a stratified sample."""
    strata: list[int]
    shares: dict[int, float]
    """Of the map's area, by the code of each stratum."""
    area: float
    """That of the map, in hectares, or in pixels if it has no place on the Earth."""


def interleaved(shares: Vector, most: NDArray[np.int64], count: int, seed: int) -> NDArray[np.intp]:
    """The stratum of each of `count` points, in an order that can be cut short anywhere.

    Half of the points are spread by area, which suits overall accuracy and areas, and half evenly,
    which suits the rare classes. Stratum `h` gets no more than `most[h]`.
    """
    rates = (shares / shares.sum() + 1 / len(shares)) / 2
    offered = np.minimum(most, count)
    strata = np.repeat(np.arange(len(shares)), offered)
    turns = np.concatenate([np.arange(each) for each in offered])
    # The jitter keeps the order from giving a point's stratum away.
    times = (turns + np.random.default_rng(seed).random(len(turns))) / rates[strata]
    return strata[np.argsort(times)[:count]]


def draw_sample(finished: FinishedMap, count: int, seed: int, track: Track) -> DrawnSample:
    """The strata are the map's classes. Within one, every hectare has the same chance."""
    random, areas = np.random.default_rng(seed), Areas(finished.place)
    lots: dict[int, Matrix] = defaultdict(lambda: np.empty((0, 3)))
    sizes: dict[int, float] = defaultdict(float)
    for box, layers in finished.tiles("Sampling", track):
        # Each pixel draws a lot, and the lowest win (Efraimidis and Spirakis).
        pixel_areas = np.broadcast_to(areas.of_rows(box)[:, None], box.shape)
        with np.errstate(divide="ignore"):
            drawn = random.standard_exponential(box.shape) / pixel_areas
        by_code = np.bincount(layers.classes.ravel(), pixel_areas.ravel())
        for code in (np.flatnonzero(by_code[1:]) + 1).tolist():
            sizes[code] += by_code[code]
            to_beat = lots[code][-1, 0] if len(lots[code]) == count else np.inf
            rows, columns = np.nonzero((layers.classes == code) & (drawn < to_beat))
            if len(rows):
                more = np.column_stack((drawn[rows, columns], columns + box.left, rows + box.top))
                joined = np.vstack((lots[code], more), dtype=np.float64)
                lowest = joined[np.argpartition(joined[:, 0], min(count, len(joined)) - 1)[:count]]
                lots[code] = lowest[np.argsort(lowest[:, 0])]
    if not sizes:
        raise InputError("the map has no pixel with data")
    codes = sorted(sizes)
    shares = np.array([sizes[code] for code in codes]) / sum(sizes.values())
    most = np.array([len(lots[code]) for code in codes])
    strata = interleaved(shares, most, count, int(random.integers(1 << 62)))
    places = np.empty((len(strata), 2))
    for stratum, code in enumerate(codes):
        places[strata == stratum] = lots[code][: (strata == stratum).sum(), 1:] + 0.5
    by_stratum = dict(zip(codes, shares.tolist(), strict=True))
    area = float(sum(sizes.values())) / (1e4 if finished.place.on_earth else 1)
    return DrawnSample(places, [codes[stratum] for stratum in strata], by_stratum, area)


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
