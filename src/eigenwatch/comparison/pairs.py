"""One column of both tables, in the bins that a drift watch would give it."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from eigenwatch.comparison.columns import Column, sampled
from eigenwatch.models.arrays import Vector
from eigenwatch.models.text import DOUBTFUL
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.binning import Values, presence_feature, scalar_feature
from eigenwatch.watches.drift.bins.clustering import vector_feature
from eigenwatch.watches.drift.bins.feature import Feature
from eigenwatch.watches.drift.bins.histograms import stretches
from eigenwatch.watches.drift.bins.reference import is_grouped
from eigenwatch.watches.drift.maths.levels import inflation_of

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


class ColumnPair:
    """Each of its lists has the reference's first, and then the current table's."""

    def __init__(
        self, feature: Feature, columns: list[Column], found: Sequence[Vector], skipped: str = ""
    ) -> None:
        """`found` has the codes of every row, and `skipped` why only its gaps are compared."""
        self.feature, self.columns, self.skipped = feature, columns, skipped
        self.bins = [feature.bins_of(side).astype(np.uint8) for side in found]
        tally = partial(np.bincount, minlength=len(feature.bins))
        self.stretches = [stretches(bins, tally) for bins in self.bins]
        self.counts: list[Vector] = [side.sum(axis=0) for side in self.stretches]
        self.inflation = 1.0
        """How many of its rows say as much as one independent row."""


def paired(name: str, old: Column, new: Column, named: bool) -> ColumnPair:
    """One that was `named` is compared even if it looks like an identifier or a time."""
    old, new = columns = [old.like(new), new.like(old)]
    try:
        if not (skipped := _unfit(name, old, named)) and old.type == "vector":
            feature, own = vector_feature(name, old.at(slice(None)), range(1, len(old) + 1))
            assert feature.cells
            return ColumnPair(feature, columns, (own, feature.cells.encode(new.at(slice(None)))))
        if not skipped:
            names = codes.commonest_names(old.at(sampled(len(old))), old.sample)
            feature = scalar_feature(
                name, (values := Values.of(old.sample, None, names)).type, values
            )
            return ColumnPair(feature, columns, (old.codes(), new.codes()))
    except InputError as error:
        is_text = old.type == "category"
        skipped = "it looks like an identifier or free text" if is_text else f"it {error}"
    return ColumnPair(presence_feature(name), columns, (_gaps(old), _gaps(new)), skipped)


def measure_inflation(pairs: Sequence[ColumnPair]) -> None:
    """In a table that is sorted by a feature, the likeness of neighbours means nothing."""
    measured = np.ones((2, len(pairs)))
    for side in (0, 1):
        if not any(_is_sorted(pair.columns[side].sample) for pair in pairs if not pair.skipped):
            measured[side] = [inflation_of(pair.stretches[side]) for pair in pairs]
    for pair, (before, now) in zip(pairs, measured.T.tolist(), strict=True):
        # Where the reference has no runs of like rows, those of today are a fault and no excuse.
        pair.inflation = min(max(now, before), before**2)


def _is_sorted(sample: Vector) -> bool:
    return is_grouped(sample) or (_is_monotonic(sample) and len(np.unique(sample)) > 2)


def _is_monotonic(sample: Vector) -> bool:
    steps = np.diff(sample[sample < codes.FIRST_TEXT])
    return bool(len(steps) > len(sample) / 2 and ((steps >= 0).all() or (steps <= 0).all()))


def _unfit(name: str, column: Column, named: bool) -> str:
    """Any later table has other times and identifiers, and that is no news."""
    if column.stored == "times":
        return "it holds times"
    sample, cells = column.sample, column.at(sampled(len(column)))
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
