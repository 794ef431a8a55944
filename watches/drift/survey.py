"""Takes the fleet's first windows as a reference, though their rows stay on the nodes.

One collection of sketches chooses the bins. A second counts the same windows exactly. A sketch
holds a value, or its hash, only if that is common enough in the node's window to be a bin.
"""

import math
from collections.abc import Sequence

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.windows import SumsStatistic, Window
from eigenwatch.models.zone import EmptyZone
from eigenwatch.protocol.events import Event, Warned
from eigenwatch.protocol.monitor.watch import Collected, Host, Ruling, Watch
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect
from eigenwatch.system.errors import InputError
from eigenwatch.watches.base import CURRENT
from eigenwatch.watches.drift.bins import binning, codes
from eigenwatch.watches.drift.bins.binning import Values
from eigenwatch.watches.drift.bins.feature import TYPES, Feature
from eigenwatch.watches.drift.bins.histograms import MOST_SEGMENTS, Split, stretches
from eigenwatch.watches.drift.digest import Digest, pack_counts
from eigenwatch.watches.drift.maths import levels
from eigenwatch.watches.drift.watch import MAX_HISTOGRAMS, DriftWatch, FeatureWatch

_MOST_NUMBERS, _MOST_TEXTS = 128, 40
_LEAST_SHARE = 1 / 200
_NO_SECRETS = 0.0, 1.0, codes.FALSE, codes.TRUE, codes.LIST, codes.MISSING
_UNNAMED = codes.FIRST_TEXT
"""Stands for all the values that are too rare to leave their nodes."""


class Sketches(Record, tag="sketches"):
    features: tuple[Values, ...]
    """Each one's frequent values, and quantiles for its other numbers."""


class Survey(FeatureWatch, tag="survey"):
    """Its model is a placeholder. It has `features` once the bins are chosen."""

    names: tuple[str, ...]
    types: tuple[str, ...]
    """For each name, its type, or "" to infer that."""
    window: int
    features: tuple[Feature, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if "vector" in self.types:
            raise InputError(f"a vector needs a --baseline file, not {CURRENT}")
        if self.split and len(self.names) > (most := MAX_HISTOGRAMS // (1 + MOST_SEGMENTS)):
            raise InputError(f"with --baseline {CURRENT}, segments take {most} features at most")
        binned = len(self.features) in (0, len(self.names))
        if len(self.types) != len(self.names) or set(self.types) - {"", *TYPES} or not binned:
            raise InputError("the survey's features do not fit together")

    @property
    def raw_fields(self) -> tuple[str, ...]:
        return *self.names, *self._split_by

    @property
    def row_meaning(self) -> object:
        return CURRENT

    @property
    def statistic(self) -> SumsStatistic:
        if self.features:
            return super().statistic
        return SumsStatistic(len(self.labels), 0, lambda rows: np.empty(0))

    def inherit(self, successor: Watch) -> Watch | None:
        """Settings are often tuned during a drift, which must not then become the reference."""
        if not (isinstance(successor, DriftWatch) and successor.raw_fields == self.raw_fields):
            return None
        types = (feature.type for feature in successor.features)
        if any(asked not in ("", had) for asked, had in zip(self.types, types, strict=False)):
            return None
        names = "window", "span_s", "least", "strategy", "group"
        heir = successor.replace(**{name: getattr(self, name) for name in names})
        return heir if len(heir.features) == len(self.names) else None

    def zone(self, model: Vector) -> EmptyZone:
        return EmptyZone()

    def digest(self, host: Host, window: Window) -> Record:
        rows = self.latest_rows(window)
        if self.features:
            return Digest(1, pack_counts(stretches(rows, self.histograms.count)))
        names = codes.recent_names({*rows[rows >= codes.FIRST_TEXT]})
        weight = len(window) / len(rows)
        columns = [_disguised(c, kind, names) for c, kind in zip(rows.T, self.types, strict=False)]
        if self.split:
            names |= {code / codes.DOUBT: n for code, n in names.items() if code > codes.MISSING}
            columns.append(_disguised(codes.as_words(rows[:, -1]), "category", names))
        each = (Values.of(column, np.full(len(column), weight), names) for column in columns)
        return Sketches(tuple(map(_sketch, each)))

    def merge_digests(self, digests: Sequence[Record]) -> Record:
        if self.features:
            return super().merge_digests(digests)
        parts = [expect(Sketches, one).features for one in digests]
        if any(len(part) != len(self.labels) for part in parts):
            raise ProtocolError("sketches of other features")
        return Sketches(tuple(map(_merged, zip(*parts, strict=True))))

    def judge(self, collected: Collected, model: Vector | None, announced: Event | None) -> Ruling:
        if (rows := collected.total[0]) < (least := levels.FEWEST_REFERENCE_ROWS):
            text = f"the windows hold {rows:.0f} rows, and a reference needs {least}"
            return Ruling(
                np.zeros(1),
                (Warned(f"{text}: drift is not watched until they do"),) if model is None else (),
            )
        if not self.features:
            return self._binned(expect(Sketches, collected.digest))
        counts = expect(Digest, collected.digest).stretch_counts(self.histograms)
        inflation = levels.measure_inflation(self.histograms, counts)
        features, split = levels.calibrated(self.histograms, collected.total[1:], inflation)
        settings = {name: getattr(self, name) for name in FeatureWatch.__struct_fields__}
        settings["split"] = split
        return Ruling(np.zeros(1), (), DriftWatch(features, self.window, surveyed=True, **settings))

    def _binned(self, sketches: Sketches) -> Ruling:
        features, warnings = list[Feature](), list[str]()
        for name, kind, values in zip(self.names, self.types, sketches.features, strict=False):
            try:
                if (inferred := values.type) == "vector":
                    raise InputError("is a vector, which needs a --baseline file")
                features.append(binning.scalar_feature(name, kind or inferred, values))
            except InputError as error:
                features.append(binning.presence_feature(name))
                warnings.append(f"only the gaps of {name!r} are watched: it {error}")
        split = self.split and Split.of(self.split.column, sketches.features[-1])
        if split and not split.names:
            warnings.append(f"no value of {split.column!r} is common enough to be a segment")
        binned = self.replace(features=tuple(features), split=split)
        return Ruling(np.zeros(1), tuple(map(Warned, warnings)), binned)


def _disguised(column: Vector, kind: str, names: dict[float, str]) -> Vector:
    """A column as it may leave its node. A category's values may be spelt in digits too, and
    what looks like a number may be somebody's account."""
    column = np.minimum(column, codes.MISSING)
    if (column == codes.MISSING).all():
        return column
    values = Values.of(column, None, names)
    least = max(binning.FEWEST_OF_A_CATEGORY, math.ceil(_LEAST_SHARE * len(column)))
    kind, public = kind or values.type, [*_NO_SECRETS]
    if kind == "category":
        public += values.commonest(least)
    if kind != "number":
        return np.where(np.isin(column, public), column, _UNNAMED)
    column = np.where(codes.is_text(column), _UNNAMED, column)
    rare = ~np.isin(column, [*public, _UNNAMED, *values.codes[values.weights >= least]])
    runs = np.array_split(np.sort(column[rare]), max(rare.sum() // least, 1))
    # No rare number fills a run. Too few for one run are left out.
    rounded = (
        np.full(len(run), _round_between(run[0], run[-1])) for run in runs if len(run) >= least
    )
    return np.concatenate([column[~rare], *rounded])


def _round_between(low: float, high: float) -> float:
    """With no more digits than it takes to lie between them.

    >>> _round_between(5550123.0, 5553987.0)
    5552000.0
    """
    return round(float(low + high) / 2, -math.floor(math.log10(high - low)))


def _quantised(numbers: Vector, weights: Vector) -> Vector:
    """Each number as the median of its equal part of the rows. Ends and frequent ones stay."""
    reached = np.cumsum(weights)
    step = reached[-1] / _MOST_NUMBERS
    medians = (np.floor((reached - weights / 2) / step) + 1 / 2) * step
    moved: Vector = np.where(weights >= step, numbers, numbers[reached.searchsorted(medians)])
    moved[[0, -1]] = numbers[[0, -1]]
    return moved


def _sketch(values: Values) -> Values:
    """Of a bounded size."""
    found, weights, names = values.codes.copy(), values.weights, values.spellings
    named = np.flatnonzero(np.isin(found, list(names)))
    kept = named[np.argsort(-weights[named], kind="stable")[:_MOST_TEXTS]]
    found[np.setdiff1d(np.flatnonzero(codes.is_text(found)), kept)] = _UNNAMED
    numeric = found < codes.FIRST_TEXT
    if numeric.sum() > _MOST_NUMBERS:
        found[numeric] = _quantised(found[numeric], weights[numeric])
    return Values.of(found, weights, names)


def _merged(sketches: Sequence[Values]) -> Values:
    names = {code: name for sketch in sketches for code, name in sketch.spellings.items()}
    found, weights = np.hstack([(sketch.codes, sketch.weights) for sketch in sketches])
    return _sketch(Values.of(found, weights, names))
