"""Which features have drifted, and the counts for which that stays true.

The distance is convex in the counts. So "at most the level" is a convex set, and a tangent gives
a convex set within "above the clearing level".
"""

from dataclasses import replace

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import Zone
from eigenwatch.watches.drift.bins.histograms import Histograms, Mask
from eigenwatch.watches.drift.maths.levels import Levels
from eigenwatch.watches.drift.maths.state import State

ROWS_SLACK = 0.1
"""A neighbourhood serves while the pooled rows stay within this fraction of its centre's."""
_FRESHNESS = 1 / 16
"""A drifted feature's histogram is still followed, to this fraction of its distance."""
_WORSE = 1.6


class DriftZone(Zone):
    """Parts are plain counts, with no weight. Arrays have a value for each feature, or each bin.

    Levels move with the count, which an average does not tell: see `Neighbourhood`.
    """

    def __init__(self, histograms: Histograms, levels: Levels, state: State) -> None:
        self.histograms, self.reference, self.size = (
            histograms,
            histograms.reference,
            histograms.size,
        )
        self.levels = replace(levels, inflation=np.maximum(state.inflation, state.assumed))
        self.told, self.drifted, self._trusted_rows = state.told, state.drifted, state.trusted_rows
        self.unreported = histograms.faults & (histograms.by_bin(state.fault_told) == 0)
        """The bins of faulty cells, until a person has been told of the first."""

    @property
    def sections(self) -> list[slice]:
        return self.histograms.parts

    def embed(self, statistic: Vector) -> Vector:
        return statistic[1:]

    def distance(self, offset: Vector) -> float:
        """Nodes are blamed by their digests."""
        return 0.0

    def distances(self, counts: Vector) -> Vector:
        return self.histograms.from_reference(counts)

    def clearing(self, rows: Vector | float) -> Vector:
        """A drifted feature's stays that of its trusted rows, while there are fewer."""
        return self.levels.clearing(np.maximum(rows, self._trusted_rows))

    def verdicts(self, counts: Vector) -> Mask:
        """Which features these counts make drifted, or leave so."""
        rows = self.histograms.sums(counts)
        bar = np.where(self.drifted, self.clearing(rows), self.levels.level(rows))
        return np.where(
            rows > 0, self.distances(counts) > bar, self.drifted & self.histograms.whole
        )

    def outdated(self, counts: Vector, growth: float = _WORSE) -> Mask:
        """Which drifted features are far from their description. One that has eased is noted too,
        or it could grow back to its worst untold."""
        distances, level = self.distances(counts), self.levels.level(self.histograms.sums(counts))
        told = np.maximum(self.told, level)
        eased = growth**2 * np.maximum(distances, level) < told
        outdated: Mask = self.drifted & ((distances > growth * told) | eased)
        return outdated

    def retold(self, counts: Vector) -> Vector:
        """`told`, once these counts are judged. Features that move together share a turn."""
        fresh = ~self.drifted | self.outdated(counts, (1 + _WORSE) / 2)
        return np.where(fresh, self.distances(counts), self.told) * self.verdicts(counts)


class Neighbourhood:
    """For each feature, a convex cone about some counts, in which its verdict holds."""

    def __init__(self, zone: DriftZone, centre: Vector) -> None:
        self._zone, histograms = zone, zone.histograms
        self.rows = histograms.sums(centre)
        shares, distances = histograms.shares(centre), zone.distances(centre)
        level = zone.levels.level((1 + ROWS_SLACK) * self.rows)
        self._clearing = zone.clearing((1 - ROWS_SLACK) * self.rows)
        self._tangents = histograms.tangents(shares, zone.reference)
        self._anchor = np.where(histograms.by_bin(zone.drifted), shares, zone.reference)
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
