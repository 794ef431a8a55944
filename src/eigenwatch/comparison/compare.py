"""Which features have drifted between two tables, over all their rows and in each segment."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eigenwatch.comparison import faults
from eigenwatch.comparison.columns import Column, Frame, as_frame
from eigenwatch.comparison.pairs import Pair, is_sorted, paired, sampled, segmenting
from eigenwatch.comparison.report import FeatureReport, Report
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.table import DOUBTFUL
from eigenwatch.system.errors import InputError
from eigenwatch.system.phrases import listed
from eigenwatch.tables import TableFormat
from eigenwatch.tables.names import find_fields, matching, require_fields
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.feature import quoted
from eigenwatch.watches.drift.bins.histograms import Histograms, Mask, divergence_terms
from eigenwatch.watches.drift.maths.explanation import describe, most_grown
from eigenwatch.watches.drift.maths.levels import (
    FEWEST_REFERENCE_ROWS,
    FEWEST_ROWS,
    LEAST_EFFECT,
    Levels,
    chi_squares,
    least_visible_share,
    measure_inflation,
)

_FALSE_DRIFT, _FALSE_FAULT, _FALSE_CORRELATION = 0.005, 0.0025, 0.0025
"""The chances that unchanged tables show any, in all their features and segments together."""
_MOST_SEGMENTS = 100
_NAMED = 3


def compare(
    reference: Any,
    current: Any,
    columns: Sequence[str] | str | None = None,
    exclude: Sequence[str] | str = (),
    by: str | None = None,
    *,
    table_format: TableFormat = TableFormat(),
) -> Report:
    """Which features of `current` have drifted from `reference`, and which are broken.

    Each is a frame, an array, a dict of columns, a list of dicts or the path of a file. A * in
    `columns` or `exclude` is any text. Each value of the column `by` is judged by itself too.
    It raises `InputError` if there are too few rows to tell.

    >>> before = {"age": np.arange(1000) % 47, "plan": ["free", "pro"] * 500}
    >>> compare(before, before | {"plan": ["pro"] * 1000}).drifted
    ['plan']
    """
    wanted, keys = _names(columns) or ["*"], _names(by)
    if keys[1:]:
        raise InputError("segments are by one column: join these into one")
    named = [name for name in wanted if "*" not in name]
    frames = [as_frame(rows, table_format, [*keys, *named]) for rows in (reference, current)]
    frames[1] = frames[1].named_like(frames[0])
    every = list(dict.fromkeys(name for frame in frames for name in frame.names))
    named = [every[at] for at in require_fields(named, every).values()]
    for frame in frames:
        keys = [frame.names[at] for at in require_fields(keys, frame.names).values()]
    chosen = find_fields(matching(wanted, every, _names(exclude)), every).values()
    names = [every[at] for at in chosen if every[at] not in keys]
    shared = [name for name in names if all(name in frame.names for frame in frames)]
    lone = [_lone(name, frames[0]) for name in names if name not in shared]
    if not (common := [name for name in frames[0].names if name in frames[1].names]):
        raise InputError(f"the tables have no column in common: they have {listed(every)}")
    read = [*shared, *keys] or common[:1]
    old, new = (frame.read(read) for frame in frames)
    rows = len(old[read[0]]), len(new[read[0]])
    if reason := _too_few(*rows):
        raise InputError(f"too few rows to tell: {reason}")

    pairs = [paired(name, old[name], new[name], name in named) for name in shared]
    pairs += (segmenting(name, old[name], new[name]) for name in keys)
    if not pairs:
        return Report(*rows, lone)
    segments = _Segments(old[keys[0]], new[keys[0]]) if keys else None
    judge = _Judge(pairs, 1 + len(segments.keys if segments else ()))
    report = Report(*rows, [*lone, *judge.whole()], by=keys[0] if keys else None)
    if segments:
        report = replace(report, segments=dict(judge.each(segments)), untold=segments.untold)
    if report.passed and all(f.status in ("skipped", "untold") for f in report.features):
        raise InputError(f"cannot tell: {report.features[0].feature}: {report.features[0].change}")
    return report


def _names(names: Sequence[str] | str | None) -> list[str]:
    return [] if names is None else list(map(str, [names] if np.isscalar(names) else names))


def _lone(name: str, reference: Frame) -> FeatureReport:
    return FeatureReport(name, faults=("is gone" if name in reference.names else "is new",))


def _too_few(reference: int, current: int) -> str:
    if reference < FEWEST_REFERENCE_ROWS:
        return f"the reference has {reference}, and needs {FEWEST_REFERENCE_ROWS}"
    return f"there are {current} now, and it takes {FEWEST_ROWS}" * int(current < FEWEST_ROWS)


class _Segments:
    """The largest of those that have rows enough. The others share a last place."""

    def __init__(self, reference: Column, current: Column) -> None:
        if reference.stored == "times":
            raise InputError("times cannot name segments: make a column of their days, say")
        found = [codes.as_words(column.codes()) for column in (reference, current)]
        if any((each == codes.LIST).any() for each in found):
            raise InputError("vectors cannot name segments: split by a column of single values")
        distinct, first, which = np.unique(np.concatenate(found), True, True)
        sides = np.split(which, [len(reference)])
        old, new = (np.bincount(side, minlength=len(distinct)) for side in sides)
        self.keys: list[Any] = []
        self.untold: dict[Any, str] = {}
        places = np.full(len(distinct), _MOST_SEGMENTS)
        order = np.argsort(-new, kind="stable")
        if new.max() < FEWEST_ROWS:
            raise InputError(
                "too few rows to tell in any segment: split by a column of fewer values"
            )
        for at in order.tolist():
            column, row = (
                (reference, first[at]) if old[at] else (current, first[at] - len(reference))
            )
            key = None if distinct[at] == codes.MISSING else _key(column.at(np.array([row]))[0])
            # A value that the reference lacks, such as a canary's, is held to all of it.
            if reason := _too_few(old[at] or len(reference), new[at]):
                self.untold[key] = reason
            elif len(self.keys) == _MOST_SEGMENTS:
                self.untold[key] = f"only the {_MOST_SEGMENTS} largest are compared"
            else:
                places[at] = len(self.keys)
                self.keys.append(key)
        self.places = [places[side].astype(np.uint16) for side in sides]

    def counts(self, pair: Pair) -> list[Matrix]:
        """By segment and bin, of the reference and of the current rows."""
        size, sides = len(pair.feature.bins), (pair.reference, pair.current)
        cells = (places * size + s.bins for places, s in zip(self.places, sides, strict=True))
        return [
            np.bincount(c, None, size * (_MOST_SEGMENTS + 1)).reshape(-1, size).astype(float)
            for c in cells
        ]


def _key(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else float(cell)
    return cell.removeprefix(DOUBTFUL) if isinstance(cell, str) else cell


def _commonest_other(pair: Pair, rows: Mask | bool) -> str:
    """The values without a bin that stand out among these current rows."""
    found = np.flatnonzero(np.isin(pair.current.bins, pair.feature.others) & rows)
    cells = pair.current.column.at(found[sampled(len(found))])
    common = Counter(codes.name_of(str(cell)) for cell in cells).most_common(_NAMED)
    names = [quoted(name) for name, count in common if count > len(cells) / 10]
    return f"; most often {listed(names)}" * bool(names)


class _Judge:
    def __init__(self, pairs: list[Pair], looks: int) -> None:
        """Each feature is looked at so many times: as a whole, and in each segment."""
        self._pairs, self._counts = pairs, list[list[Vector]]()
        self._chance = _FALSE_DRIFT / looks / max(sum(not pair.skipped for pair in pairs), 1)
        histograms, measured = Histograms([pair.feature for pair in pairs]), []
        for side in ("reference", "current"):
            each = [getattr(pair, side).stretches(len(pair.feature.bins)) for pair in pairs]
            self._counts.append([stretches.sum(axis=0) for stretches in each])
            own = measure_inflation(histograms, np.hstack(each))
            measured.append(np.ones(len(pairs)) if is_sorted(pairs, side) else own)
        # Where the reference has no runs of like rows, those of today are a fault and no excuse.
        self._inflation = measured[1].clip(measured[0], measured[0] ** 2)

    def whole(self) -> list[FeatureReport]:
        found, chance = {}, _FALSE_FAULT / faults.CHECKS / len(self._pairs)
        for at, (pair, before, after) in enumerate(zip(self._pairs, *self._counts, strict=True)):
            if changed := faults.other_type(pair):
                report = FeatureReport(pair.feature.name, pair.feature.type, faults=(changed,))
            else:
                broken = faults.faults(pair, before, after, chance, self._inflation[at])
                report = replace(self._drift(at, before, after), faults=tuple(broken))
            found[report.feature] = report
        # A column that is known to have changed would change every correlation that it has.
        calm = [at for at, f in enumerate(found.values()) if (f.type, f.status) == ("number", "ok")]
        numbers = [self._pairs[at] for at in calm]
        for name, text in faults.correlations(numbers, _FALSE_CORRELATION, self._inflation[calm]):
            found[name] = replace(found[name], faults=(*found[name].faults, text))
        return list(found.values())

    def each(self, segments: _Segments) -> Iterator[tuple[Any, Report]]:
        counts = {at: segments.counts(pair) for at, pair in enumerate(self._pairs)}
        judged = [at for at, p in enumerate(self._pairs) if not (p.skipped or faults.other_type(p))]
        chance = _FALSE_FAULT / faults.CHECKS / len(self._pairs) / max(len(segments.keys), 1)
        for place, key in enumerate(segments.keys):
            rows, features = [int(side[place].sum()) for side in counts[0]], []
            own = segments.places[1] == place
            for at in judged:
                before, after = (side[place] for side in counts[at])
                before = before if rows[0] else self._counts[0][at]
                gaps = faults.bad_cells(self._pairs[at], before, after, chance, self._inflation[at])
                features.append(replace(self._drift(at, before, after, own), faults=tuple(gaps)))
            yield (
                key,
                Report(
                    rows[0] or int(self._counts[0][0].sum()), rows[1], features, new=not rows[0]
                ),
            )

    def _drift(
        self, at: int, before: Vector, after: Vector, rows: Mask | bool = True
    ) -> FeatureReport:
        pair, inflation = self._pairs[at], self._inflation[at : at + 1]
        feature = pair.feature
        if pair.skipped:
            return FeatureReport(feature.name, change=pair.skipped)
        # Bins with few rows stray further than χ² says. This is Williams's correction for that.
        pooled = (before + after)[before + after > 0]
        quantiles = np.array([chi_squares(feature, pooled, self._chance)]) * (
            1 + (0.5 / pooled).mean()
        )
        level = Levels(quantiles, before.sum(), inflation, LEAST_EFFECT).level(after.sum()).item()
        was, now = before / before.sum(), after / after.sum()
        distance, change = float(divergence_terms(now, was).sum()), ""
        if distance > level:
            change = describe(feature, was, now, pair.examples)
            if most_grown(was, now)[0] in feature.others:
                change += _commonest_other(pair, rows)
        elif not least_visible_share(level):
            alike = f", since {inflation[0]:,.0f} neighbours count as one" * int(inflation[0] >= 2)
            change = f"too few rows to tell{alike}"
        bins: Mapping[str, tuple[float, float]] = {
            name: (a, b)
            for name, a, b in zip(feature.bins, was.tolist(), now.tolist(), strict=True)
            if a or b
        }
        return FeatureReport(feature.name, feature.type, distance, level, change, bins)
