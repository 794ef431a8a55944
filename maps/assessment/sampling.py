"""Drawing a stratified random sample of a map's pixels."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.background import Track
from eigenwatch.maps.output.job import FinishedMap
from eigenwatch.maps.scene.areas import Areas
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.system.errors import InputError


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
