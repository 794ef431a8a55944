"""The histograms of all the features, end to end in one vector, and their distances."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.binning import Values
from eigenwatch.watches.drift.bins.feature import OTHER, Feature

STRETCHES = 32
"""A run of rows is cut into this many, to see how much neighbours resemble each other."""
MOST_SEGMENTS = 16
_FEWEST_OF_A_SEGMENT = 100
"""The rows of the reference that a value needs, to be a segment."""
_STRAY_ROWS = 10
"""So few rows with other values are no reference for a value that comes later, such as a canary."""
_CHUNK_VALUES, _FEW_ROWS = 1 << 17, 128
_SMALLEST = 1e-300
_EMPTY_BIN = 1e-6
"""Keeps a tangent finite. A tangent anywhere is still a bound."""


class Split(Record, tag="split"):
    """A segment for each of these values, and a last for all others. Each is judged by itself."""

    column: str
    names: tuple[str, ...] = ()
    values: tuple[float, ...] = ()
    """The code of each name."""
    counts: tuple[int, ...] = ()
    """The reference's rows in each bin of each feature, segment by segment."""

    def __post_init__(self) -> None:
        if not len(self.names) == len(self.values) < MOST_SEGMENTS:
            raise InputError("the segments do not fit together")

    @classmethod
    def of(cls, column: str, values: Values) -> "Split":
        chosen = list(values.commonest(_FEWEST_OF_A_SEGMENT).items())[: MOST_SEGMENTS - 1]
        names = tuple(f'"{name}"' if name == OTHER else name for _, name in chosen)
        return cls(column, names, tuple(code for code, _ in chosen))

    @property
    def segments(self) -> list[str]:
        return [f"{self.column}={name}" for name in (*self.names, OTHER)]

    def features(self, whole: Sequence[Feature]) -> list[Feature]:
        """Each feature again for each segment, with that segment's counts if it has its own."""
        if self.counts and len(self.counts) != len(self.segments) * sum(len(f.bins) for f in whole):
            raise InputError("the segments do not fit the features")
        found, at = [], 0
        for segment in self.segments:
            for feature in whole:
                own = self.counts[at : (at := at + len(feature.bins))]
                counts = own if sum(own) > _STRAY_ROWS else feature.counts
                found.append(feature.replace(segment=segment, counts=counts))
        return found


class Histograms:
    """Methods take counts for every bin, and return a value for each feature or each bin.

    With a split, a row ends in the code of its column, and every feature comes again for each
    segment.
    """

    def __init__(self, features: Sequence[Feature], split: Split | None = None) -> None:
        self.features = [*features, *(split.features(features) if split else ())]
        self.whole = np.arange(len(self.features)) < len(features)
        """Which features count every row."""
        self.split, self.columns = split, features
        self.sizes = np.array([len(feature.bins) for feature in self.features])
        self.size = int(self.sizes.sum())
        self._starts = np.cumsum(self.sizes) - self.sizes
        self.parts = [slice(s, s + n) for s, n in zip(self._starts, self.sizes, strict=True)]
        # Complex numbers sort by feature and then by code, so one search serves all features.
        self._edges = np.array(
            [complex(at, edge) for at, f in enumerate(features) for edge in (-1e99, *f.edges)]
        )
        self._bins = np.concatenate(
            [f.targets + start for f, start in zip(features, self._starts, strict=False)]
        )

    @cached_property
    def reference(self) -> Vector:
        return self.shares(np.concatenate([f.counts for f in self.features], dtype=float))

    @cached_property
    def faults(self) -> Mask:
        each = (np.isin(range(len(f.bins)), [] if f.segment else f.faults) for f in self.features)
        return np.concatenate(list(each))

    def bins_of(self, rows: Matrix) -> NDArray[np.intp]:
        """Each row's bin of each feature, and then with a split, those in its segment."""
        width = len(self.columns)
        if len(rows) < _FEW_ROWS:
            keys = np.arange(width) + 1j * rows[:, :width]
            bins: NDArray[np.intp] = self._bins[self._edges.searchsorted(keys, "right") - 1]
        else:
            each = [feature.bins_of(rows[:, at]) for at, feature in enumerate(self.columns)]
            bins = np.array(each).T + self._starts[:width]
        if not self.split:
            return bins
        matches = codes.as_words(rows[:, -1:]) == self.split.values
        segments = 1 + np.column_stack((matches, np.ones(len(rows), bool))).argmax(1)
        return np.hstack((bins, bins + self._starts[width * segments, None]))

    def tally(self, bins: NDArray[np.intp]) -> Vector:
        return np.bincount(bins.ravel("K"), None, self.size).astype(np.float64)

    def count(self, rows: Matrix) -> Vector:
        chunk = _CHUNK_VALUES // len(self.columns)
        parts = (self.bins_of(rows[at : at + chunk]) for at in range(0, len(rows), chunk))
        return sum(map(self.tally, parts), np.zeros(self.size))

    def sums(self, values: NDArray[np.float64] | Mask) -> Vector:
        """Over each feature's bins, along the last axis."""
        return np.add.reduceat(values, self._starts, axis=-1, dtype=np.float64)

    def by_bin(self, values: NDArray[np.float64] | Mask) -> Vector:
        """Each feature's value, for each of its bins."""
        return np.repeat(values, self.sizes, axis=-1).astype(np.float64)

    def shares(self, counts: Vector) -> Vector:
        return counts / self.by_bin(np.maximum(self.sums(counts), _SMALLEST))

    def distances(self, shares: Vector, reference: Vector) -> Vector:
        return self.sums(divergence_terms(shares, reference))

    def tangents(self, shares: Vector) -> Vector:
        """Slopes, whose product with any shares is at most their distance, and equal at these."""
        touching = np.maximum(shares, _EMPTY_BIN)
        middle = (touching + self.reference) / 2
        offsets = self.sums(_weighted_log(self.reference, middle))
        return (np.log2(touching / middle) + self.by_bin(offsets)) / 2


def stretches(rows: NDArray[Any], count: Callable[[Any], NDArray[Any]]) -> Matrix:
    """The counts of consecutive stretches of rows."""
    ends = np.arange(1, STRETCHES) * len(rows) // STRETCHES
    return np.array([count(stretch) for stretch in np.split(rows, ends)], np.float64)


def divergence_terms(shares: Vector, reference: Vector) -> Vector:
    """Each bin's part in the Jensen-Shannon divergence, in bits.

    >>> float(divergence_terms(np.array([1.0, 0.0]), np.array([0.0, 1.0])).sum())
    1.0
    """
    middle = (shares + reference) / 2
    return np.maximum(_weighted_log(shares, middle) + _weighted_log(reference, middle), 0) / 2


def two_bin_distance(share: Vector, reference: Vector) -> Vector:
    """Between histograms that have one bin with these shares, and one for all else."""
    rest = np.maximum(1 - share, 0), np.maximum(1 - reference, 0)
    return divergence_terms(share, reference) + divergence_terms(*rest)


def _weighted_log(shares: Vector, middle: Vector) -> Vector:
    return shares * np.log2(np.maximum(shares, _SMALLEST) / np.maximum(middle, _SMALLEST))
