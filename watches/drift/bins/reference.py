"""From the rows of a reference to features with bins, counts and levels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.table import Table
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.binning import Values, scalar_feature, vector_feature
from eigenwatch.watches.drift.bins.clustering import fit_cells
from eigenwatch.watches.drift.bins.codes import Column
from eigenwatch.watches.drift.bins.examples import Examples
from eigenwatch.watches.drift.bins.feature import Feature
from eigenwatch.watches.drift.bins.histograms import Histograms
from eigenwatch.watches.drift.bins.split import Split
from eigenwatch.watches.drift.bins.vectors import as_vector, stacked
from eigenwatch.watches.drift.events import Id
from eigenwatch.watches.drift.maths.levels import (
    FEWEST_REFERENCE_ROWS,
    calibrated,
    measure_inflation,
)

_MOST_ROWS, _MOST_VALUES, _ROWS_ALWAYS_KEPT = 200_000, 1 << 25, 4_000
_MOST_KNOWN = 20_000
_ROWS_PER_GROUP = 20


@dataclass(frozen=True, slots=True, eq=False)
class Background:
    """What the coordinator keeps of a reference, to explain a drift. Nodes do without it."""

    source: str
    examples: Mapping[str, Examples]
    known: Mapping[str, Vector]
    """For a category with few enough values: the codes of them all."""


class _Sampled:
    """One column of the sample."""

    def __init__(self) -> None:
        self.codes = np.empty(0)
        self.vectors: Column | None = None
        self.names: dict[float, str] = {}
        self.known: Vector | None = np.empty(0)
        self.width = 1

    def add(self, column: Column, kept: np.ndarray, scalar: bool) -> None:
        vectors = [] if scalar or column.dtype != object else list(map(as_vector, column))
        if listed := [row for row, vector in enumerate(vectors) if vector is not None]:
            column = column.copy()
            for row in listed:
                column[row] = stacked([vectors[row]])[0]
            self.width = max(self.width, column[listed[0]].size)
        found = codes.encode(column)
        self._note_values(column, found)
        if listed and self.vectors is None:
            self.vectors = np.where(self.codes >= codes.MISSING, np.nan, 0).astype(object)
        if self.vectors is not None:
            self.vectors = np.concatenate((self.vectors, column[kept]))
        self.codes = np.concatenate((self.codes, found[kept]))

    def thin(self, kept: np.ndarray) -> None:
        self.codes = self.codes[kept]
        self.vectors = None if self.vectors is None else self.vectors[kept]

    def _note_values(self, column: Column, found: Vector) -> None:
        if self.known is not None:
            self.known = np.union1d(self.known, found)
            self.known = self.known if len(self.known) <= _MOST_KNOWN else None
        self.names |= codes.commonest_names(column, found)


class Reference:
    """Takes a file's tables, and keeps their rows in order: all, or of many a random part."""

    def __init__(self, types: Mapping[str, str | None], by: str | None = None) -> None:
        """`types` has each feature's name, with its type if that is not to be inferred."""
        self._types, self._by = types, by
        self._columns = {name: _Sampled() for name in (*types, *filter(None, [by]))}
        self._random = np.random.default_rng(0)
        self._ids = np.empty(0, object)
        self._rows, self._kept_share = 0, 1.0

    def add(self, table: Table, ids: Column | None = None) -> None:
        """Without ids, a row is known by its number."""
        rows = len(table[next(iter(self._types))])
        numbers = np.arange(self._rows + 1, self._rows + rows + 1).astype(object)
        self._rows += rows
        kept = self._random.random(rows) < self._kept_share
        named = numbers if ids is None else np.where(ids.astype(bool), ids, numbers)
        self._ids = np.concatenate((self._ids, named[kept]))
        for name, column in self._columns.items():
            column.add(table[name], kept, self._types.get(name, "") not in (None, "vector"))
        width = sum(column.width for column in self._columns.values())
        while len(self._ids) > max(min(_MOST_ROWS, _MOST_VALUES // width), _ROWS_ALWAYS_KEPT):
            kept = self._random.random(len(self._ids)) < 1 / 2
            self._ids, self._kept_share = self._ids[kept], self._kept_share / 2
            for column in self._columns.values():
                column.thin(kept)

    def fit(self, source: str) -> tuple[tuple[Feature, ...], Split | None, Background]:
        if self._rows < FEWEST_REFERENCE_ROWS:
            raise InputError(
                f"a reference of {self._rows} rows is too short to tell drift from chance: "
                f"it needs {FEWEST_REFERENCE_ROWS} or more, and a few thousand serve well"
            )
        features, examples = [], dict[str, Examples]()
        for name in self._types:
            try:
                features.append(self._feature(name, examples))
            except InputError as error:
                raise InputError(f"the feature {name!r} {error}") from None
        rows = np.array([column.codes for column in self._columns.values()]).T
        split = self._split(self._by) if self._by else None
        histograms = Histograms(features, split)
        stretches = histograms.stretches(rows)
        inflation = measure_inflation(histograms, stretches)
        if any(is_grouped(c.codes) for c in self._columns.values() if c.vectors is None):
            inflation[:] = 1  # as training sets often are, and then neighbours mean nothing
        known = {
            feature.name: values
            for feature in features
            if feature.type == "category"
            and (values := self._columns[feature.name].known) is not None
        }
        background = Background(source, examples, known)
        return *calibrated(features, split, stretches.sum(axis=0), inflation), background

    def _split(self, by: str) -> Split:
        column = self._columns[by]
        split = Split.of(by, Values.of(codes.as_words(column.codes), None, column.names))
        if not split.names:
            raise InputError(f"no value of {by!r} is common enough to be a segment")
        return split

    def _feature(self, name: str, examples: dict[str, Examples]) -> Feature:
        column = self._columns[name]
        values = Values.of(column.codes, None, column.names)
        inferred = values.type
        if (kind := self._types[name] or inferred) != "vector":
            return scalar_feature(name, kind, values)
        vectors = column.codes if column.vectors is None else column.vectors
        cells, column.codes, examples[name] = fit_cells(vectors, list(map(_as_id, self._ids)))
        return vector_feature(name, cells)


def _as_id(cell: object) -> Id:
    """A number if JSON would give it back unchanged."""
    name = codes.name_of(str(cell))
    return int(name) if name.isdecimal() and len(name) < 16 and str(int(name)) == name else name


def is_grouped(column: Vector) -> bool:
    """Whether a column of labels has all the rows of each label together."""
    groups, runs = len(np.unique(column)), np.count_nonzero(np.diff(column)) + 1
    labels = (column == column.round()).all()  # as the codes of texts are, and not a slow gauge
    return bool(labels and 2 < runs == groups <= len(column) / _ROWS_PER_GROUP)
