"""Chooses a feature's type and bins from the values of the reference."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.text import is_gap
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.feature import GAPS, NOT_A_NUMBER, OTHER, PARTS, Feature

_MOST_CATEGORIES = 32
FEWEST_OF_A_CATEGORY = 5
_LEAST_COMMON_SHARE = 0.05
_MOST_DISCRETE = 20
_QUANTILES = 10
_ROWS_PER_QUANTILE = 25
_TAIL, _ROWS_FOR_TAILS = 0.01, 1_000
_MOSTLY = 0.9
_SINGLE_ROUNDING, _TINY = 1e-7, 1e-290
_LONG_TAIL = 0.02
"""If more of a category's rows have no bin, one value could swell unseen among them."""


class Values(Record, tag="values"):
    """A column's distinct codes in order, and how many rows have each."""

    codes: Vector
    weights: Vector
    names: tuple[str, ...]
    """For each code that is text. Only the common ones need be known."""

    def __post_init__(self) -> None:
        sizes = len(self.codes), codes.is_text(self.codes).sum()
        if sizes != (len(self.weights), len(self.names)) or (self.weights <= 0).any():
            raise ValueError("its parts do not fit together")

    @classmethod
    def of(cls, found: Vector, weights: Vector | None, names: Mapping[float, str]) -> "Values":
        distinct, positions = np.unique(found, return_inverse=True)
        spelt = tuple(names.get(code, "") for code in distinct[codes.is_text(distinct)].tolist())
        return cls(distinct, np.bincount(positions, weights).astype(np.float64), spelt)

    @property
    def spellings(self) -> dict[float, str]:
        spelt = zip(self.codes[codes.is_text(self.codes)].tolist(), self.names, strict=True)
        return {code: name for code, name in spelt if name}

    def commonest(self, least: float) -> dict[float, str]:
        """The codes that earn a category's bins, with their names: none, if they cover few rows."""
        nameable = ~codes.is_text(self.codes) | np.isin(self.codes, list(self.spellings))
        fit = nameable & (self.codes < codes.MISSING) & (self.weights >= least)
        ranked = np.argsort(-self.weights, kind="stable")
        common = ranked[fit[ranked]][:_MOST_CATEGORIES]
        matter = len(common) and self.share(common) >= _LEAST_COMMON_SHARE
        spelt, chosen = self.spellings, self.codes[common].tolist() if matter else []
        return {code: spelt.get(code) or codes.spell(code) for code in chosen}

    def share(self, chosen: np.ndarray) -> float:
        """Among the rows that are not gaps."""
        return float(self.weights[chosen].sum() / self.weights[self.codes < codes.MISSING].sum())

    @property
    def type(self) -> str:
        if (self.codes >= codes.MISSING).all():
            raise InputError("is empty in every row")
        if self.share(self.codes == codes.LIST) > 1 / 2:
            return "vector"
        if self.share(np.isin(self.codes, (codes.FALSE, codes.TRUE))) >= _MOSTLY:
            return "boolean"
        return "number" if self.share(self.codes < codes.FIRST_TEXT) >= _MOSTLY else "category"


def scalar_feature(name: str, kind: str, values: Values) -> Feature:
    """Raises InputError with the rest of a sentence about the feature."""
    if kind == "number":
        return _number(name, values)
    if kind == "category":
        return _category(name, values)
    bins = {0.0: 0, codes.FALSE: 0, 1.0: 1, codes.TRUE: 1}
    if not np.isin(values.codes, list(bins)).any():
        raise InputError("holds neither true nor false")
    return _by_value(name, kind, ("false", "true"), bins, values)


def presence_feature(name: str) -> Feature:
    """For a column that can have no bins: only whether it is missing."""
    return Feature(name, "category", (OTHER, GAPS), (codes.MISSING,), (0, 1))


def _category(name: str, values: Values) -> Feature:
    many = (values.codes < codes.MISSING).sum() > _MOST_CATEGORIES
    if not (chosen := values.commonest(FEWEST_OF_A_CATEGORY if many else 1)):
        raise InputError(
            "has too many distinct values, and none is common: is it an identifier? "
            "If it is a number with a unit, name that with --unit"
        )
    labels = tuple(f'"{n}"' if n in (OTHER, GAPS, *PARTS) else n for n in chosen.values())
    bins = {code: at for at, code in enumerate(chosen)}
    # A text file cannot say that its NA is a value, but the reference has.
    bins |= {code * codes.DOUBT: at for at, code in enumerate(chosen) if is_gap(chosen[code])}
    return _by_value(name, "category", labels, bins, values)


def _by_value(
    name: str, kind: str, labels: tuple[str, ...], bins: dict[float, int], values: Values
) -> Feature:
    rare = codes.is_text(values.codes) & ~np.isin(values.codes, list(bins))
    parts = PARTS if values.share(rare) >= _LONG_TAIL else ()
    names, other = (*labels, OTHER, *parts, GAPS), len(labels)
    # A word that was a gap in a reference of text must be one in typed rows too.
    gaps = codes.MISSING, *codes.as_words(values.codes[values.codes > codes.MISSING]).tolist()
    bins = dict.fromkeys(gaps, len(names) - 1) | bins
    cuts = [codes.FIRST_TEXT * (1 + at / len(parts)) for at in range(len(parts) + 1) if parts]
    edges = sorted({*bins, *(math.nextafter(code, math.inf) for code in bins), *cuts})
    rest = (other + bisect_right(cuts, edge) % (len(parts) + 1) for edge in edges)
    return Feature(name, kind, names, tuple(edges), (other, *map(bins.get, edges, rest)))


def _number(name: str, values: Values) -> Feature:
    numeric = values.codes < codes.FIRST_TEXT
    numbers, weights = values.codes[numeric], values.weights[numeric]
    if not len(numbers):
        raise InputError("holds no number")
    discrete = len(numbers) <= min(_MOST_DISCRETE, weights.sum() / FEWEST_OF_A_CATEGORY)
    alone = (weights >= max(weights.sum() / _MOST_DISCRETE, FEWEST_OF_A_CATEGORY)) | discrete
    whole = bool((numbers == numbers.round()).all())
    cuts = _cuts(numbers[~alone], weights[~alone], weights.sum(), whole)

    # An edge lies just below or just above its mark, so that single precision moves no value.
    starts, ends = {numbers[0], *cuts, *numbers[alone]}, {*numbers[alone], numbers[-1]}
    marks = sorted([*((float(m), False) for m in starts), *((float(m), True) for m in ends)])
    places = np.array([-math.inf, *sorted(starts | ends), math.inf])
    room, repeated = np.diff(places).min() / 4, set(numbers[weights >= FEWEST_OF_A_CATEGORY])
    edges = {}
    for mark, above in marks:
        margin = min(_SINGLE_ROUNDING * abs(mark) + _TINY, room)
        if mark in repeated and (rounding := codes.rounding_of(mark)):
            at = places.searchsorted(mark) + above
            margin = min(margin + rounding, (places[at] - places[at - 1]) / 2 - room / 2)
        edge = max(mark + margin, math.nextafter(mark, math.inf)) if above else mark - margin
        edges[float(edge)] = mark, above
    inner = (_interval(low, high, whole) for low, high in pairwise(edges.values()))
    tails = f"below {codes.spell(numbers[0])}", f"above {codes.spell(numbers[-1])}"
    bins = tails[0], *inner, tails[1], NOT_A_NUMBER, GAPS
    all_edges = *edges, codes.FIRST_TEXT, codes.MISSING
    return Feature(name, "number", bins, all_edges, tuple(range(len(bins))))


def _cuts(numbers: Vector, weights: Vector, rows: float, whole: bool) -> list[float]:
    """Quantiles of the values that have no bin of their own, as round as their spacing allows."""
    spread = weights.sum()
    count = min(round(_QUANTILES * spread / rows), int(spread / _ROWS_PER_QUANTILE))
    shares = [part / count for part in range(1, count)]
    shares += [_TAIL, 1 - _TAIL] * int(spread >= _ROWS_FOR_TAILS)
    if not shares:
        return []
    found = numbers[np.cumsum(weights).searchsorted(np.array(shares) * spread, "right")]
    marks = np.unique([numbers[0], *found, numbers[-1]])
    gaps = np.minimum(np.diff(marks)[:-1], np.diff(marks)[1:]).tolist()
    digits = (min(-math.floor(math.log10(gap) - 0.7), 0 if whole else 300) for gap in gaps)
    return [round(mark, n) for mark, n in zip(marks[1:-1].tolist(), digits, strict=True)]


def _interval(low: tuple[float, bool], high: tuple[float, bool], whole: bool) -> str:
    """Each end is a mark, and whether the edge lies above it."""
    first, last = low[0] + (whole and low[1]), high[0] - (whole and not high[1])
    if first > last:
        return f"between {codes.spell(low[0])} and {codes.spell(high[0])}"
    return " to ".join(dict.fromkeys(map(codes.spell, (first, last))))
