"""One column of both tables, in the bins that a drift watch would give it."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from eigenwatch.comparison.columns import Column
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.table import DOUBTFUL
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.binning import (
    Values,
    presence_feature,
    scalar_feature,
    vector_feature,
)
from eigenwatch.watches.drift.bins.clustering import fit_cells
from eigenwatch.watches.drift.bins.examples import Examples
from eigenwatch.watches.drift.bins.feature import Feature
from eigenwatch.watches.drift.bins.histograms import STRETCHES
from eigenwatch.watches.drift.bins.reference import is_grouped
from eigenwatch.watches.drift.bins.vectors import as_vector

Bins = NDArray[np.uint8]

_SAMPLED = 20_000
"""So many rows choose the bins. All are counted."""
_FEW_EDGES = 64
"""Comparing with each of so many is quicker than a binary search."""
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|row))$|[a-z](Id|ID)$|^Unnamed: \d")
_TIME_NAME = re.compile(
    r"(?i:^time$|timestamp|(^|[\W_])(date|datetime|epoch|ts|at|[mbh]?jd)([\W_]|$))|[a-z](At|Date)$"
)
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(\b|T)|\d\d?([-/.])(\d\d?|\w{3})\2\d{4}\b|\d\d?/\d\d?/\d\d\b"
)
_TIMES = [(6e8 * unit, 4.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
_TIMES += [(19_000_101, 21_001_231), (2.4e6, 2.5e6), (4e4, 7e4)]
"""Counts since 1970, dates as digits, and Julian days, whole or modified."""


@dataclass(frozen=True, slots=True)
class Side:
    column: Column
    bins: Bins
    type: str
    """As a drift watch would infer it, or "" if it is empty."""
    sample: Vector
    """The codes of rows that are the same for every column, and in their order."""

    def stretches(self, size: int) -> Matrix:
        parts = np.array_split(self.bins, STRETCHES)
        return np.array([np.bincount(part, minlength=size) for part in parts], float)


@dataclass(frozen=True, slots=True)
class Pair:
    feature: Feature
    reference: Side
    current: Side
    skipped: str = ""
    """Why only its gaps are compared, if so."""
    examples: Examples = Examples()


@lru_cache(maxsize=4)
def sampled(rows: int) -> NDArray[np.intp]:
    if rows <= _SAMPLED:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, _SAMPLED, replace=False))


def paired(name: str, reference: Column, current: Column, named: bool) -> Pair:
    """One that was `named` is compared even if it looks like an identifier or a time."""
    columns = reference, current
    cells, samples = reference.at(sampled(len(reference))), list(map(_sample, columns))
    values = Values.of(samples[0], None, codes.commonest_names(cells, samples[0]))
    kinds = [_type(values), _type(Values.of(samples[1], None, {}))]
    skipped, examples = _unfit(name, reference, cells, samples[0], named), Examples()
    feature, found = presence_feature(name), None
    try:
        if not skipped and values.type == "vector":
            every = reference.at(slice(None))
            space, own, examples = fit_cells(every, range(1, len(every) + 1))
            feature, found = (
                vector_feature(name, space),
                [own, space.encode(current.at(slice(None)))],
            )
        elif not skipped:
            feature = scalar_feature(name, values.type, values)
    except InputError as error:
        is_text = kinds[0] == "category"
        skipped = "it looks like an identifier or free text" if is_text else f"it {error}"
    found = found or [_gaps(column) if skipped else column.codes() for column in columns]
    sides = map(Side, columns, (_bins(feature, each) for each in found), kinds, samples)
    return Pair(feature, next(sides), next(sides), skipped, examples)


def segmenting(name: str, reference: Column, current: Column) -> Pair:
    """The column that names the segments, whose shares may change as they like."""
    feature, columns = presence_feature(name), (reference, current)
    sides = (Side(c, _bins(feature, codes.as_words(c.codes())), "", np.empty(0)) for c in columns)
    return Pair(feature, next(sides), next(sides), "it names the segments")


def is_sorted(pairs: list[Pair], side: str) -> bool:
    """Whether a table is sorted by a feature, so that the likeness of neighbours means nothing."""
    samples = (getattr(pair, side).sample for pair in pairs if not pair.skipped)
    return any(is_grouped(s) or (_is_monotonic(s) and len(np.unique(s)) > 2) for s in samples)


def _is_monotonic(sample: Vector) -> bool:
    steps = np.diff(sample[sample < codes.FIRST_TEXT])
    return bool(len(steps) > len(sample) / 2 and ((steps >= 0).all() or (steps <= 0).all()))


def _sample(column: Column) -> Vector:
    """Its codes, with a list that was saved as text taken for a list."""
    found = column.codes(rows := sampled(len(column)))
    texts = np.flatnonzero(codes.is_text(found))
    if len(texts) and as_vector(column.at(rows[texts[:1]])[0]) is not None:
        found[texts] = codes.LIST
    return found


def _type(values: Values) -> str:
    return "" if (values.codes >= codes.MISSING).all() else values.type


def _unfit(name: str, column: Column, cells: codes.Column, sample: Vector, named: bool) -> str:
    """Any later table has other times and identifiers, and that is no news."""
    if column.stored == "times":
        return "it holds times"
    numbers, present = sample[sample < codes.FIRST_TEXT], cells[sample < codes.MISSING][:100]
    if named or not len(present):
        return ""
    if len(numbers) < (sample < codes.MISSING).sum() / 2:
        return "it holds times" * all(isinstance(c, str) and bool(_DATE.match(c)) for c in present)
    low, high = np.quantile(numbers, [0.05, 0.95])
    # A response_time of 50,000 is a duration, but none lies in the narrow range of recent dates.
    ranges = _TIMES if _TIME_NAME.search(name) else _TIMES[:4] * ("time" in name.lower())
    if any(first < low <= high < last for first, last in ranges):
        return "it holds times"
    whole, distinct = (numbers == numbers.round()).all(), len(np.unique(numbers))
    dense = np.ptp(numbers) < 2 * len(column)
    serial = distinct == len(numbers) and (dense or _is_monotonic(sample))
    is_id = whole and (serial or (_ID_NAME.search(name) and distinct > 32))
    return "it looks like an identifier" if is_id else ""


def _gaps(column: Column) -> Vector:
    """Codes that tell only the gaps, which spares hashing a million identifiers."""
    cells = column.cells
    if cells.dtype == object:
        short = (0.0 if isinstance(c, str) and c.strip()[:1] not in DOUBTFUL else c for c in cells)
        cells = np.fromiter(short, object, len(cells))
    return Column(cells, column.picks).codes()


def _bins(feature: Feature, found: Vector) -> Bins:
    if len(feature.edges) > _FEW_EDGES:
        places = np.searchsorted(feature.edges, found, "right")
    else:
        places = np.zeros(len(found), np.uint8)
        for edge in feature.edges:
            places += (found >= edge).view(np.uint8)
    bins: Bins = feature.targets.astype(np.uint8).take(places)
    return bins
