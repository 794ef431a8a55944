"""From the rows of a reference to features with bins, counts and levels."""

from collections.abc import Mapping

import numpy as np

from eigenwatch.models.arrays import Table, Vector
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.binning import Values, scalar_feature
from eigenwatch.watches.drift.bins.clustering import vector_feature
from eigenwatch.watches.drift.bins.feature import Background, Feature
from eigenwatch.watches.drift.bins.histograms import Histograms, Split, stretches
from eigenwatch.watches.drift.bins.vectors import as_vector, stacked
from eigenwatch.watches.drift.events import Id
from eigenwatch.watches.drift.maths import levels

_MOST_ROWS, _MOST_VALUES, _ROWS_ALWAYS_KEPT = 200_000, 1 << 25, 4_000
_MOST_KNOWN = 20_000
_ROWS_PER_GROUP = 20


class Reference:
    """Takes a file's tables, and keeps their rows in order: all, or of many a random part."""

    def __init__(self, types: Mapping[str, str], by: str | None = None) -> None:
        """`types` has each feature's name, with its type unless that is to be inferred."""
        self._types, self._by = types, by
        self._cells = dict.fromkeys((*types, *filter(None, [by])), np.empty(0))
        """The codes of each column, but its vectors themselves."""
        self._known, self._widths = dict(self._cells), dict.fromkeys(self._cells, 1)
        self._names: dict[float, str] = {}
        self._random, self._ids = np.random.default_rng(0), np.empty(0, object)
        self._rows, self._kept_share = 0, 1.0

    def add(self, table: Table, ids: codes.Column | None = None) -> None:
        """Without ids, a row is known by its number."""
        rows = len(table[next(iter(self._types))])
        numbers = np.arange(self._rows + 1, self._rows + rows + 1).astype(object)
        self._rows += rows
        kept = self._random.random(rows) < self._kept_share
        named = numbers if ids is None else np.where(ids.astype(bool), ids, numbers)
        self._ids = np.concatenate((self._ids, named[kept]))
        for name, held in self._cells.items():
            self._cells[name] = np.concatenate((held, self._encode(name, table[name])[kept]))
        most = min(_MOST_ROWS, _MOST_VALUES // sum(self._widths.values()))
        while len(self._ids) > max(most, _ROWS_ALWAYS_KEPT):
            kept = self._random.random(len(self._ids)) < 1 / 2
            self._ids, self._kept_share = self._ids[kept], self._kept_share / 2
            self._cells = {name: held[kept] for name, held in self._cells.items()}

    def _encode(self, name: str, column: codes.Column) -> codes.Column:
        found: codes.Column = codes.encode(column)
        self._names |= codes.commonest_names(column, found)
        if len(self._known[name]) <= _MOST_KNOWN:
            self._known[name] = np.union1d(self._known[name], found)
        if column.dtype == object and self._types.get(name) in ("", "vector"):
            for row, vector in enumerate(map(as_vector, column)):
                if vector is not None:
                    found = found.astype(object, copy=False)
                    found[row], self._widths[name] = stacked([vector])[0], max(vector.size, 1)
        return found

    def fit(self) -> tuple[tuple[Feature, ...], Split | None]:
        if self._rows < levels.FEWEST_REFERENCE_ROWS:
            raise InputError(
                f"a reference of {self._rows} rows is too short to tell drift from chance: "
                f"it needs {levels.FEWEST_REFERENCE_ROWS} or more, and a few thousand serve well"
            )
        features, columns, split = *zip(*map(self._feature, self._types), strict=True), None
        if by := self._by:
            columns += (self._cells[by],)
            split = Split.of(by, Values.of(codes.as_words(self._cells[by]), None, self._names))
            if not split.names:
                raise InputError(f"no value of {by!r} is common enough to be a segment")
        histograms = Histograms(features, split)
        counts = stretches(np.array(columns).T, histograms.count)
        inflation = levels.measure_inflation(histograms, counts)
        if any(cells.dtype != object and is_grouped(cells) for cells in self._cells.values()):
            inflation[:] = 1  # as training sets often are, and then neighbours mean nothing
        return levels.calibrated(histograms, counts.sum(axis=0), inflation)

    def _feature(self, name: str) -> tuple[Feature, Vector]:
        cells, known = self._cells[name], self._known[name]
        found = codes.encode(cells) if cells.dtype == object else cells
        values = Values.of(found, None, self._names)
        try:
            inferred = values.type  # which refuses an empty one, whatever its type
            if (kind := self._types[name] or inferred) == "vector":
                return vector_feature(name, cells, list(map(_as_id, self._ids)))
            feature = scalar_feature(name, kind, values)
        except InputError as error:
            raise InputError(f"the feature {name!r} {error}") from None
        if kind == "category" and len(known) <= _MOST_KNOWN:
            feature = feature.replace(background=Background(known=known))
        return feature, found


def _as_id(cell: object) -> Id:
    """A number if JSON would give it back unchanged."""
    name = codes.name_of(str(cell))
    return int(name) if name.isdecimal() and len(name) < 16 and str(int(name)) == name else name


def is_grouped(column: Vector) -> bool:
    """Whether a column of labels has all the rows of each label together."""
    groups, runs = len(np.unique(column)), np.count_nonzero(np.diff(column)) + 1
    labels = (column == column.round()).all()  # as the codes of texts are, and not a slow gauge
    return bool(labels and 2 < runs == groups <= len(column) / _ROWS_PER_GROUP)
