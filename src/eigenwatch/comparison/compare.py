"""Which features have drifted between two tables, over all their rows and in each segment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eigenwatch.comparison import faults
from eigenwatch.comparison.columns import Column, as_frame, sampled
from eigenwatch.comparison.pairs import ColumnPair, measure_inflation, paired
from eigenwatch.comparison.report import FeatureReport, Report
from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.models.text import DOUBTFUL
from eigenwatch.system.errors import InputError
from eigenwatch.system.phrases import listed
from eigenwatch.tables import TableFormat
from eigenwatch.tables.names import find_fields, matching, require_fields
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.binning import presence_feature
from eigenwatch.watches.drift.bins.histograms import divergence_terms
from eigenwatch.watches.drift.maths import levels
from eigenwatch.watches.drift.maths.explanation import describe, most_telling, percent
from eigenwatch.watches.drift.maths.levels import FEWEST_REFERENCE_ROWS, FEWEST_ROWS

_FALSE_DRIFT, _FALSE_FAULT, _FALSE_CORRELATION = 0.005, 0.0025, 0.0025
"""The chances that unchanged tables show any, in all their features and segments together."""
_MOST_SEGMENTS = 100
_NAMED = 3
_VANISHED = 10
"""A segment has vanished once its share has fallen by this factor."""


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
    lone = [
        FeatureReport(name, faults=("is gone" if name in frames[0].names else "is new",))
        for name in names
        if name not in shared
    ]
    if not (common := [name for name in frames[0].names if name in frames[1].names]):
        raise InputError(f"the tables have no column in common: they have {listed(every)}")
    read = [*shared, *keys] or common[:1]
    old, new = (frame.read(read) for frame in frames)
    rows = len(old[read[0]]), len(new[read[0]])
    if reason := _too_few(*rows):
        raise InputError(f"too few rows to tell: {reason}")

    pairs = [paired(name, old[name], new[name], name in named) for name in shared]
    segments = _Segments(keys[0], [old[keys[0]], new[keys[0]]]) if keys else None
    report = _judge(pairs, segments, Report(*rows, lone)) if pairs or keys else Report(*rows, lone)
    if report.passed and all(f.status in ("skipped", "untold") for f in report.features):
        raise InputError(f"cannot tell: {report.features[0].feature}: {report.features[0].change}")
    return report


def _names(names: Sequence[str] | str | None) -> list[str]:
    return [] if names is None else list(map(str, [names] if np.isscalar(names) else names))


def _too_few(reference: int, current: int) -> str:
    if reference < FEWEST_REFERENCE_ROWS:
        return f"the reference has {reference}, and needs {FEWEST_REFERENCE_ROWS}"
    return f"there are {current} now, and it takes {FEWEST_ROWS}" * int(current < FEWEST_ROWS)


class _Segments:
    """The largest of those that have rows enough. The others share a last place."""

    def __init__(self, name: str, columns: list[Column]) -> None:
        reference, current = columns
        if reference.stored == "times":
            raise InputError("times cannot name segments: make a column of their days, say")
        found = [codes.as_words(column.codes()) for column in columns]
        if any((each == codes.LIST).any() for each in found):
            raise InputError("vectors cannot name segments: split by a column of single values")
        self.pair = ColumnPair(presence_feature(name), columns, found, "it names the segments")
        distinct, first, which = np.unique(np.concatenate(found), True, True)
        sides = np.split(which, [len(reference)])
        old, new = (np.bincount(side, minlength=len(distinct)) for side in sides)
        if new.max() < FEWEST_ROWS:
            raise InputError("too few rows to tell in any segment: use a column of fewer values")
        self.keys, self.untold, self.vanished = list[Any](), dict[Any, str](), list[str]()
        places, rows = np.full(len(distinct), _MOST_SEGMENTS), (len(current), len(reference))
        chance = _FALSE_FAULT / faults.CHECKS / len(distinct)
        for at in np.argsort(-new, kind="stable").tolist():
            side = int(not old[at])
            (cell,) = columns[side].at(first[[at]] - side * len(reference))
            key = None if distinct[at] == codes.MISSING else _key(cell)
            now, was = new[at] / len(current), old[at] / len(reference)
            gone = key is not None and was > _VANISHED * now
            if gone and faults.has_grown(new[at], old[at], *rows, chance):
                self.vanished.append(f"{faults.named(key)} ({percent(was)} → {percent(now)})")
            # A value that the reference lacks, such as a canary's, is held to all of it.
            if reason := _too_few(old[at] or len(reference), new[at]):
                self.untold[key] = reason
            elif len(self.keys) == _MOST_SEGMENTS:
                self.untold[key] = f"only the {_MOST_SEGMENTS} largest are compared"
            else:
                places[at] = len(self.keys)
                self.keys.append(key)
        self._places = [places[side].astype(np.uint16) for side in sides]

    def reports(
        self, pairs: list[ColumnPair], by_chance: float, fault_chance: float
    ) -> dict[Any, Report]:
        sizes, counts, found = self._counts(self.pair), list(map(self._counts, pairs)), {}
        for place, key in enumerate(self.keys):
            old, new = (int(side[place].sum()) for side in sizes)
            features, own = [], self._places[1] == place
            for pair, (before, after) in zip(pairs, counts, strict=True):
                both = before[place] if old else pair.counts[0], after[place]
                gaps = faults.bad_cells(pair, *both, fault_chance / len(self.keys))
                features.append(replace(_drift(pair, *both, by_chance, own), faults=tuple(gaps)))
            found[key] = Report(old or len(self._places[0]), new, features, new=not old)
        return found

    def _counts(self, pair: ColumnPair) -> list[Matrix]:
        """By segment and bin, of the reference and of the current rows."""
        size = len(pair.feature.bins)
        cells = (places * size + bins for places, bins in zip(self._places, pair.bins, strict=True))
        every = (np.bincount(each, None, size * (_MOST_SEGMENTS + 1)) for each in cells)
        return [counts.reshape(-1, size).astype(float) for counts in every]


def _key(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else float(cell)
    return cell.removeprefix(DOUBTFUL) if isinstance(cell, str) else cell


def _judge(pairs: list[ColumnPair], segments: _Segments | None, report: Report) -> Report:
    """Each feature is looked at as a whole, and in each segment."""
    keys, pairs = (segments.keys, [*pairs, segments.pair]) if segments else ([], pairs)
    measure_inflation(pairs)
    by_chance = _FALSE_DRIFT / (1 + len(keys)) / max(sum(not pair.skipped for pair in pairs), 1)
    fault_chance = _FALSE_FAULT / faults.CHECKS / len(pairs)
    each = {pair: _whole(pair, by_chance, fault_chance) for pair in pairs}
    # A column that is known to have changed would change every correlation that it has.
    calm = [pair for pair, one in each.items() if (one.type, one.status) == ("number", "ok")]
    more = list(faults.correlations(calm, _FALSE_CORRELATION))
    if segments:
        more += [(segments.pair, f"has lost {listed(segments.vanished)}")] * bool(segments.vanished)
        judged = [pair for pair, one in each.items() if one.distance is not None]
        parts = segments.reports(judged, by_chance, fault_chance)
        by = segments.pair.feature.name
        report = replace(report, by=by, segments=parts, untold=segments.untold)
    for pair, text in more:
        each[pair] = replace(each[pair], faults=(*each[pair].faults, text))
    return replace(report, features=[*report.features, *each.values()])


def _whole(pair: ColumnPair, by_chance: float, fault_chance: float) -> FeatureReport:
    if changed := faults.other_type(pair):
        return FeatureReport(pair.feature.name, pair.feature.type, faults=(changed,))
    drift = _drift(pair, pair.counts[0], pair.counts[1], by_chance)
    return replace(drift, faults=tuple(faults.faults(pair, fault_chance)))


def _drift(
    pair: ColumnPair, before: Vector, after: Vector, chance: float, rows: Mask | bool = True
) -> FeatureReport:
    feature, inflation = pair.feature, pair.inflation
    if pair.skipped:
        return FeatureReport(feature.name, change=pair.skipped)
    # Bins with few rows stray further than χ² says. This is Williams's correction for that.
    pooled = (before + after)[before + after > 0]
    quantiles = np.array([levels.chi_squares(feature, pooled, chance)])
    quantiles *= 1 + (0.5 / pooled).mean()
    own = levels.Levels(quantiles, before.sum(), np.array(inflation), levels.LEAST_EFFECT)
    was, now, level = before / before.sum(), after / after.sum(), own.level(after.sum()).item()
    distance, change = float(divergence_terms(now, was).sum()), ""
    if distance > level:
        change = describe(feature, was, now)
        if most_telling(feature, was, now) in feature.others:
            change += _commonest_other(pair, rows)
    elif level >= levels.BLIND_LEVEL:
        alike = f", since {inflation:,.0f} neighbours count as one" * (inflation >= 2)
        change = f"too few rows to tell{alike}"
    shares = zip(feature.bins, was.tolist(), now.tolist(), strict=True)
    bins = {name: (a, b) for name, a, b in shares if a or b}
    return FeatureReport(feature.name, feature.type, distance, level, change, bins)


def _commonest_other(pair: ColumnPair, rows: Mask | bool) -> str:
    """The values without a bin that stand out among these current rows."""
    found = np.flatnonzero(np.isin(pair.bins[1], pair.feature.others) & rows)
    cells = pair.columns[1].at(found[sampled(len(found))])
    common = Counter(map(faults.named, cells)).most_common(_NAMED)
    names = [name for name, count in common if count > len(cells) / 10]
    return f"; most often {listed(names)}" * bool(names)
