"""The histograms of all the features, end to end in one vector, and their distances."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.drift.bins.feature import Feature
from eigenwatch.watches.drift.bins.split import Split

Mask = NDArray[np.bool_]

STRETCHES = 32
"""A run of rows is cut into this many, to see how much neighbours resemble each other."""
_CHUNK_VALUES = 1 << 17
_SMALLEST = 1e-300
_EMPTY_BIN = 1e-6
"""Keeps a tangent finite. A tangent anywhere is still a bound."""


class Histograms:
    """Methods take counts for every bin, and return a value for each feature or each bin.

    With a split, a row ends in the code of its column, and every feature comes again for each
    segment.
    """

    def __init__(self, features: Sequence[Feature], split: Split | None = None) -> None:
        self.features = [*features, *(split.features(features) if split else ())]
        self.whole = np.arange(len(self.features)) < len(features)
        """Which features count every row."""
        self._split, self._columns = split, len(features)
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
        keys = np.arange(self._columns) + 1j * rows[:, : self._columns]
        bins: NDArray[np.intp] = self._bins[self._edges.searchsorted(keys, "right") - 1]
        return bins

    def count(self, rows: Matrix) -> Vector:
        counts, chunk = np.zeros(self.size), _CHUNK_VALUES // self._columns
        for start in range(0, len(rows), chunk):
            bins = self.bins_of(some := rows[start : start + chunk])
            if self._split:
                segments = 1 + self._split.segment_of(some[:, -1])
                bins = np.append(bins, bins + self._starts[self._columns * segments, None])
            counts += np.bincount(bins.ravel(), None, self.size)
        return counts

    def stretches(self, rows: Matrix) -> Matrix:
        """The counts of consecutive stretches of rows."""
        ends = np.arange(1, STRETCHES) * len(rows) // STRETCHES
        return np.array([self.count(stretch) for stretch in np.split(rows, ends)])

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

    def from_reference(self, counts: Vector) -> Vector:
        """The distance of these counts, which is 0 where there are none."""
        return self.distances(self.shares(counts), self.reference) * (self.sums(counts) > 0)

    def tangents(self, shares: Vector, reference: Vector) -> Vector:
        """Slopes, whose product with any shares is at most their distance, and equal at these."""
        touching = np.maximum(shares, _EMPTY_BIN)
        middle = (touching + reference) / 2
        offsets = self.sums(_weighted_log(reference, middle))
        return (np.log2(touching / middle) + self.by_bin(offsets)) / 2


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
