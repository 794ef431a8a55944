"""Which features have drifted, and the counts for which that stays true.

The distance is convex in the counts. So "at most the level" is a convex set, and a tangent gives
a convex set within "above the clearing level".
"""

from dataclasses import dataclass, replace

import numpy as np

from eigenwatch.models.arrays import Mask, Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.wire.records import ProtocolError, expect_size
from eigenwatch.watches.drift.bins.histograms import Histograms
from eigenwatch.watches.drift.maths.levels import Levels

ROWS_SLACK = 0.1
"""A neighbourhood serves while the pooled rows stay within this fraction of its centre's."""
_FRESHNESS = 1 / 16
"""A drifted feature's histogram is still followed, to this fraction of its distance."""
_WORSE = 1.6
_ROWS_TO_MEASURE = 1_000
"""Fewer rows can be a burst or two, with no sign that they are."""
_MOST_SHRINKAGE = 4
"""Losing rows is no recovery, but a fleet that has shrunk for good must be able to recover."""


@dataclass(eq=False)
class DriftZone(Zone):
    """Parts are plain counts, with no weight. Arrays have a value for each feature, or each bin.

    Levels move with the count, which an average does not tell: see `Neighbourhood`.
    """

    histograms: Histograms
    reference_levels: Levels
    assumed: float
    """The inflation that every feature is given while the first windows fill."""
    stated: float
    """The level that a person was last told of."""
    told: Vector
    """The distance that a drifted feature was last described at, and else 0."""
    inflation: Vector
    trusted_rows: Vector
    fault_told: Vector

    def __post_init__(self) -> None:
        if self.inflation.min() < 1:
            raise ProtocolError("an inflation under 1")
        self.size, self.drifted = self.histograms.size, self.told > 0
        self.levels = replace(self.reference_levels, inflation=self.inflation.clip(self.assumed))
        self.unreported = self.histograms.faults & (self.histograms.by_bin(self.fault_told) == 0)
        """The bins of faulty cells, until a person has been told of the first."""

    @classmethod
    def of(cls, histograms: Histograms, levels: Levels, model: Vector | None) -> "DriftZone":
        if model is None:
            none = np.zeros(len(histograms.features))
            return cls(histograms, levels, _ROWS_TO_MEASURE, 0, none, levels.inflation, none, none)
        each = expect_size(model, 2 + 4 * len(histograms.features))[2:].reshape(4, -1)
        return cls(histograms, levels, model[0], model[1], *each)

    @property
    def model(self) -> Vector:
        each = self.told, self.inflation, self.trusted_rows, self.fault_told
        return np.concatenate(([self.assumed, self.stated], *each))

    def calibrated(self, measured: Vector, rows: float, full_rows: float | None) -> "DriftZone":
        """`full_rows` is what the windows will hold, unless they are windows by time."""
        # A collection follows each doubling, so one comes after the windows are half full.
        assumed = min(self.assumed, min(_ROWS_TO_MEASURE, (full_rows or 0) / 2) / rows)
        # One calm measurement may be luck. A drifted feature must recover by its rows alone.
        measured = np.maximum(measured, self.reference_levels.inflation)
        eased = self.inflation + (measured - self.inflation) * min(rows / _ROWS_TO_MEASURE, 1) / 2
        inflation = np.where(self.drifted, self.inflation, np.maximum(measured, eased))
        trusted = np.minimum(self.trusted_rows, _MOST_SHRINKAGE * (full_rows or np.inf))
        return replace(self, assumed=assumed, inflation=inflation, trusted_rows=trusted)

    def concluded(self, counts: Vector, rows: float) -> "DriftZone":
        """Once a person has been told of these counts. Features that move together share a turn."""
        fresh = ~self.drifted | self.outdated(counts, (1 + _WORSE) / 2)
        told = np.where(fresh, self.distances(counts), self.told) * self.verdicts(counts)
        # A segment may go for good, as a canary does, and its drift must then end.
        trusted = np.maximum(self.trusted_rows, rows * self.histograms.whole) * (told > 0)
        faulty = np.maximum(self.fault_told, self.histograms.sums(counts * self.unreported) > 0)
        return replace(self, told=told, trusted_rows=trusted, fault_told=faulty)

    @property
    def sections(self) -> list[slice]:
        return self.histograms.parts

    def embed(self, statistic: Vector) -> Vector:
        return statistic[1:]

    def distance(self, offset: Vector) -> float:
        """Nodes are blamed by their digests."""
        return 0.0

    def distances(self, counts: Vector) -> Vector:
        """From the reference, and 0 where there are no counts."""
        histograms = self.histograms
        distances = histograms.distances(histograms.shares(counts), histograms.reference)
        return distances * (histograms.sums(counts) > 0)

    def severities(self, counts: Vector) -> Vector:
        return self.distances(counts) / self.levels.level(self.histograms.sums(counts))

    def clearing(self, rows: Vector | float) -> Vector:
        """A drifted feature's stays that of its trusted rows, while there are fewer."""
        return self.levels.clearing(np.maximum(rows, self.trusted_rows))

    def verdicts(self, counts: Vector) -> Mask:
        """Which features these counts make drifted, or leave so."""
        rows = self.histograms.sums(counts)
        bar = np.where(self.drifted, self.clearing(rows), self.levels.level(rows))
        kept = self.drifted & self.histograms.whole
        return np.where(rows > 0, self.distances(counts) > bar, kept)

    def outdated(self, counts: Vector, growth: float = _WORSE) -> Mask:
        """Which drifted features are far from their description. One that has eased is noted too,
        or it could grow back to its worst untold."""
        distances, level = self.distances(counts), self.levels.level(self.histograms.sums(counts))
        told = np.maximum(self.told, level)
        eased = growth**2 * np.maximum(distances, level) < told
        outdated: Mask = self.drifted & ((distances > growth * told) | eased)
        return outdated


class Neighbourhood:
    """For each feature, a convex cone about some counts, in which its verdict holds."""

    def __init__(self, zone: DriftZone, centre: Vector) -> None:
        self._zone, histograms = zone, zone.histograms
        self.rows = histograms.sums(centre)
        shares, distances = histograms.shares(centre), zone.distances(centre)
        level = zone.levels.level((1 + ROWS_SLACK) * self.rows)
        self._clearing = zone.clearing((1 - ROWS_SLACK) * self.rows)
        self._tangents = histograms.tangents(shares)
        self._anchor = np.where(histograms.by_bin(zone.drifted), shares, histograms.reference)
        self._radius = np.where(zone.drifted, np.maximum(level, _FRESHNESS * distances), level)
        touching = histograms.sums(self._tangents * shares)
        self.margins = np.where(
            zone.drifted, 1 - self._clearing / np.maximum(touching, 1e-12), 1 - distances / level
        )
        """How far inside the centre lies: 0 at the boundary, and 1 at most."""

    def holds(self, part: Vector) -> Mask:
        histograms = self._zone.histograms
        possible = (histograms.sums(part < 0) == 0) & (histograms.sums(part) > 0)
        shares = histograms.shares(np.maximum(part, 0))
        near = histograms.distances(shares, self._anchor) <= self._radius
        above = histograms.sums(self._tangents * shares) > self._clearing
        holding: Mask = possible & near & (above | ~self._zone.drifted)
        return holding
