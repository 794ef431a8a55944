"""A map's accuracy and its classes' true areas, estimated from validation points, and reported."""

import csv
import json
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.assessment.estimators import StratifiedSample
from eigenwatch.maps.assessment.points import Points
from eigenwatch.maps.background import Warn
from eigenwatch.maps.classifiers.layers import Flags
from eigenwatch.maps.classifiers.samples import Folds
from eigenwatch.maps.events import Assessment, ClassArea, ClassEstimate
from eigenwatch.maps.labels.classes import MAX_CODE
from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.events import to_json
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import replacing
from eigenwatch.tables.names import folded

_FEW_POINTS = 10
_SAME_TOTAL = 0.02
_FORMULA_SIGNS = ("=", "+", "-", "@")

_Codes = NDArray[np.int64]


def assess(
    points: Points, mapped: _Codes, areas: Sequence[ClassArea], training: Folds | None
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
    codes = reference_codes(points, {each.code: each.name for each in areas})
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
    return assessment.replace(warnings=tuple(warnings))


def reference_codes(points: Points, names: dict[int, str]) -> dict[str, int]:
    """A point names its class, or gives its code. A class that the map lacks gets a free code."""
    by_name = {folded(name): code for code, name in names.items()}
    # Where classes are named 0, 2 and 10, and coded 1, 2 and 3, a number is a name.
    by_code = all(name == str(code) or not name.isdecimal() for code, name in names.items())
    by_name = ({str(code): code for code in names} if by_code else {}) | by_name
    exact = {name: code for code, name in names.items()}
    given = sorted(set(points.names) - {""})
    codes = {name: exact.get(name) or by_name.get(folded(name), 0) for name in given}
    if not any(codes.values()):
        raise InputError(
            f"{points.source} has classes such as {given[0]!r}, and the map has "
            f"{', '.join(map(repr, list(names.values())[:8]))}: try --validation-field"
        )
    for name in given:
        if not codes[name]:
            own = int(name) if name.isdecimal() and len(name) < 6 else 0
            taken = {*names, *codes.values()}
            free = (code for code in count(1) if code not in taken)
            codes[name] = own if own <= MAX_CODE and own not in taken else next(free)
    return codes


def _sample(
    points: Points, mapped: _Codes, used: Flags, areas: Sequence[ClassArea], warn: Warn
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
    return StratifiedSample(own, stand_for, sizes[counts == 0].sum())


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
