"""A map's accuracy and its classes' true areas, with 95% margins, from validation points.

These are the estimators of Stehman (2014), "Estimating area and map accuracy for stratified random
sampling when the strata are different from the map classes". When the strata are the map's classes
they reduce to those of Olofsson et al. (2014). As there, the finite population is not corrected
for, which errs on the wide side.
"""

import csv
import json
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.assessment.points import Points
from eigenwatch.maps.background import Warn
from eigenwatch.maps.classifiers.training import Folds
from eigenwatch.maps.events import Assessment, ClassArea, ClassEstimate
from eigenwatch.maps.labels.classes import MAX_CODE, MapClass, coloured
from eigenwatch.models.arrays import Mask, Vector
from eigenwatch.protocol.events import to_json
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import replacing
from eigenwatch.tables.names import folded

Z_95 = 1.96
_FEWEST_POINTS = 5
"""The usual rule for a normal approximation: this many of each outcome. They are counted in the
heaviest points, since it is the lack of one of those that makes a margin too narrow."""
_FEW_POINTS = 10
_SAME_TOTAL = 0.02
_SAME_GROUND = 0.001
_FORMULA_SIGNS = ("=", "+", "-", "@")

_Codes = NDArray[np.int64]


class Interval(NamedTuple):
    value: float
    margin: float
    """Half of a 95% interval."""
    rough: bool
    """Whether too few points lie behind it for the margin to be trusted."""


class StratifiedSample:
    """`strata` numbers each point's stratum from 0, and `areas` is what each point stands for.

    `unsampled` is the area of strata that have no point, about which nothing is known.

    >>> sample = StratifiedSample(np.repeat([0, 1], 50), np.repeat([9.0, 1.0], 50))
    >>> "{:.2f} ± {:.2f}".format(*sample.share(np.arange(100) < 40))
    '0.72 ± 0.10'
    """

    def __init__(self, strata: NDArray[np.intp], areas: Vector, unsampled: float = 0) -> None:
        self._strata = np.unique(strata, return_inverse=True)[1]
        self._counts = np.bincount(self._strata)
        self._unsampled = float(unsampled / (areas.sum() + unsampled))
        self.weights = areas / areas.sum()

    def share(self, hits: Mask) -> Interval:
        """Of the whole map."""
        estimate = self.ratio(hits, np.ones_like(hits))
        assert estimate is not None
        return estimate

    def ratio(self, hits: Mask, among: Mask, all_sampled: bool = False) -> Interval | None:
        """The share of the area `among` that is also `hits`. None if no point is among them.

        `all_sampled` says that none of that area can lie in a stratum that has no point.
        """
        if not among.any():
            return None
        whole = self.weights[among].sum()
        value = self.weights[hits & among].sum() / whole
        residuals = self.weights * among * (hits - value) / whole
        means = np.bincount(self._strata, residuals) / self._counts
        squares = np.bincount(self._strata, (residuals - means[self._strata]) ** 2)
        variance = squares @ (self._counts / np.maximum(self._counts - 1, 1))
        # A lone point shows no spread, so its stratum is given the largest that it could have.
        lone = among & (self._counts[self._strata] == 1)
        variance += ((self.weights[lone] / whole) ** 2).sum() / 4
        # All that was not sampled could be among them, so it weighs most where they are few.
        unknown = 0 if all_sampled else self._unsampled
        margin = Z_95 * np.sqrt(variance) + unknown / (unknown + whole * (1 - unknown))
        rough = min(value, 1 - value) * whole < _FEWEST_POINTS * self.weights.max()
        return Interval(float(value), min(float(margin), 1.0), bool(rough))


def assess(
    points: Points,
    mapped: _Codes,
    areas: Sequence[ClassArea],
    training: Folds | None,
    classes: Sequence[MapClass] = (),
) -> Assessment:
    """`mapped` is the map's class at each point."""
    warnings: list[str] = []
    warn = warnings.append
    answered = np.array([bool(name) for name in points.names])
    used = answered & (mapped > 0)
    if not used.any():
        raise InputError(f"no point of {points.source} lies where the map has data")
    if lost := int((answered & ~used).sum()):
        warn(f"{points.source}: left out {lost:,} points where the map has no data")
    codes = reference_codes(points, classes or coloured((each.code, each.name) for each in areas))
    truth = np.array([codes.get(name, 0) for name in points.names])[used]
    sample = _sample(points, mapped, used, areas, warn)
    if training:
        # A random point may fall on a label by chance, and then it belongs in the sample.
        trained = training.covers(points.places[used])
        share, margin, _ = sample.share(trained)
        if share - margin > 2 * training.pixels.total() / sum(each.pixels for each in areas):
            warn(
                f"{trained.sum():,} points of {points.source} lie on the labels that the map was "
                "trained on, more than chance explains: the accuracy is optimistic"
            )
    known = {each.code for each in areas}
    strangers = {code: name for name, code in codes.items() if code not in known}
    if strangers:
        listed = ", ".join(map(repr, list(strangers.values())[:5]))
        warn(f"{points.source}: the map has no class {listed}, so it is wrong at those points")
    rows = [*areas, *(ClassArea(code, name, 0, 0.0) for code, name in strangers.items())]
    assessment = _assessment(sample, mapped[used], truth, rows, points.strata is None)
    return assessment.replace(skipped=points.skipped, warnings=tuple(warnings))


def reference_codes(points: Points, classes: Sequence[MapClass]) -> dict[str, int]:
    """By name alone, since a named class's code was made up here. A stranger gets a free code."""
    given = sorted(set(points.names) - {""})
    names, used = {each.code: each.name for each in classes}, set(map(_key, given))
    # Points that use a class's present name mean something else by its earlier ones.
    renamed = (each for each in classes if _key(each.name) not in used)
    by_key = {_key(name): each.code for each in renamed for name in each.formerly}
    by_key |= {_key(name): code for code, name in names.items()}
    exact = {name: code for code, name in names.items()}
    codes = {name: exact.get(name) or by_key.get(_key(name), 0) for name in given}
    if not any(codes.values()):
        raise InputError(
            f"{points.source} has classes such as {given[0]!r}, and the map has "
            f"{', '.join(map(repr, list(names.values())[:8]))}: name them alike in both files, "
            "or choose other fields with --validation-field or --label-field"
        )
    for name in given:
        if not codes[name]:
            own = int(name) if name.isdecimal() and len(name) < 6 else 0
            taken = {*names, *codes.values()}
            free = (code for code in count(1) if code not in taken)
            codes[name] = own if own <= MAX_CODE and own not in taken else next(free)
    return codes


def _key(name: str) -> str:
    return name.lstrip("0") if name.isdecimal() else folded(name)


def _sample(
    points: Points, mapped: _Codes, used: Mask, areas: Sequence[ClassArea], warn: Warn
) -> StratifiedSample:
    if points.strata is None:
        present = [each for each in areas if each.pixels]
        names = [each.name for each in present]
        sizes = np.array([each.hectares or each.pixels for each in present], float)
        numbers = {each.code: n for n, each in enumerate(present)}
        strata = np.array([numbers.get(code, 0) for code in mapped.tolist()])
        counted = used
    else:
        distinct, strata = np.unique(points.strata, return_inverse=True)
        names = distinct.tolist()
        sizes = _stratum_sizes(points.source, strata, points.weights, areas, warn)
        # Where the map has no data now, its stratum has shrunk.
        counted = np.array([bool(name) for name in points.names])
    counts = np.bincount(strata[counted], minlength=len(sizes))
    if not counts.all():
        share = sizes[counts == 0].sum() / sizes.sum()
        warn(
            f"{points.source} has no point in the stratum {names[counts.argmin()]!r}: the "
            f"{share:.1%} of the map that was not sampled widens the margins"
        )
    if 0 < (fewest := counts[counts > 0].min()) < _FEW_POINTS:
        warn(
            f"{points.source} has only {fewest} of its points in the stratum "
            f"{names[counts.tolist().index(fewest)]!r}, so the margins are rough"
        )
    totals = np.bincount(strata[counted], points.weights[counted], len(sizes))
    own = strata[used]
    stand_for = sizes[own] * points.weights[used] / totals[own]
    unsampled = sizes[counts == 0].sum()
    if points.area == 0:
        warn(
            f"{points.source} is from a release that did not record the ground it sampled: "
            "it holds only if the rasters, --bands, --mask and --nodata are as they were"
        )
    elif points.area and (new := _new_ground(points.area, strata, sizes, mapped > 0, areas)):
        warn(
            f"{new:.1%} of the map had no data when {points.source} was drawn, and widens the "
            "margins: to check all of it, move that file away and start again"
        )
        unsampled += (stand_for.sum() + unsampled) * new / (1 - new)
    return StratifiedSample(own, stand_for, unsampled)


def _new_ground(
    sampled: float, strata: NDArray[np.intp], sizes: Vector, kept: Mask, areas: Sequence[ClassArea]
) -> float:
    """The share of the map beyond what is left of the area `sampled`, which the points tell."""
    left = StratifiedSample(strata, (sizes / np.bincount(strata))[strata]).share(kept)
    old = sampled / sum(each.hectares or each.pixels for each in areas)
    is_certain = old * min(left.value + left.margin, 1) < 1 - _SAME_GROUND
    return 1 - old * left.value if is_certain else 0


def _stratum_sizes(
    source: str, strata: NDArray[np.intp], weights: Vector, areas: Sequence[ClassArea], warn: Warn
) -> Vector:
    """A weight is its stratum's size. Survey software writes each point's own part of that."""
    counts = np.bincount(strata)
    summed: Vector = np.bincount(strata, weights).astype(float)
    sizes: Vector = summed / counts
    if np.ptp(counts) == 0 or not np.allclose(weights, sizes[strata], rtol=1e-6, atol=0):
        return summed
    hectares = sum(each.hectares or 0 for each in areas)
    wholes = [1, 100, sum(each.pixels for each in areas), hectares, hectares * 1e4, hectares / 100]
    for reading, totals in (sizes, wholes), (summed, [*wholes, len(weights)]):
        if np.isclose(reading.sum(), totals, rtol=_SAME_TOTAL, atol=0).any():
            return reading
    warn(
        f"{source}: each weight is taken as its stratum's share of the map, "
        f"but those add up to {sizes.sum():.6g} and not to 1"
    )
    return sizes


def _assessment(
    sample: StratifiedSample,
    mapped: _Codes,
    truth: _Codes,
    areas: Sequence[ClassArea],
    classes_are_strata: bool,
) -> Assessment:
    hectares = None if areas[0].hectares is None else sum(each.hectares or 0 for each in areas)
    right, classes = mapped == truth, []
    for each in areas:
        share = sample.share(truth == each.code)
        recall = sample.ratio(right, truth == each.code)
        precision = sample.ratio(right, mapped == each.code, all_sampled=classes_are_strata)
        figures = {"share": share, "recall": recall, "precision": precision}
        area = [None if hectares is None else hectares * part for part in share[:2]]
        row = ClassEstimate(
            code=each.code,
            name=each.name,
            points=int((truth == each.code).sum()),
            mapped_hectares=None if hectares is None else each.hectares,
            hectares=area[0],
            margin=area[1],
            share=share.value,
            share_margin=share.margin,
            recall=recall.value if recall else None,
            recall_margin=recall.margin if recall else None,
            precision=precision.value if precision else None,
            precision_margin=precision.margin if precision else None,
            rough=[name for name, figure in figures.items() if figure and figure.rough],
        )
        classes.append(row)
    numbers = {each.code: n for n, each in enumerate(areas)}
    confusion = np.zeros((len(areas), len(areas)))
    cells = tuple([numbers[code] for code in codes.tolist()] for codes in (truth, mapped))
    np.add.at(confusion, cells, sample.weights)
    # A margin shrinks with the square root of the number of points.
    more, overall = 3 * len(truth), sample.share(right)
    return Assessment(
        len(truth), overall.value, overall.margin, overall.rough, more, classes, confusion.tolist()
    )


def report_paths(map_path: Path) -> tuple[Path, Path]:
    return Path(f"{map_path}.assessment.json"), Path(f"{map_path}.assessment.csv")


def write_report(map_path: Path, assessment: Assessment) -> Assessment:
    """All of it as JSON, and its classes for a spreadsheet. Returns it with those files' names."""
    whole, table = report_paths(map_path)
    with replacing(whole) as draft:
        text = json.dumps(to_json(assessment), indent=1, ensure_ascii=False)
        draft.write_text(f"{text}\n", "utf-8", "backslashreplace")
    # Without the byte order mark, Excel garbles names.
    with replacing(table) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        columns = [*ClassEstimate.__struct_fields__, "overall", "overall_margin"]
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        overall = {"overall": assessment.overall, "overall_margin": assessment.margin}
        for each in assessment.classes:
            name = f"'{each.name}" if each.name.startswith(_FORMULA_SIGNS) else each.name
            writer.writerow(to_json(each) | overall | {"name": name, "rough": " ".join(each.rough)})
    return assessment.replace(files=(str(whole), str(table)))
