"""How far unchanged rows stray from a reference by chance, and the levels that follow.

With k bins, N rows and a reference of m, the distance is about χ²(k − 1) (1/N + 1/m) / (8 ln 2).
Rows that resemble their neighbours say less than independent ones, which inflates that.
"""

import math
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.drift.bins.feature import Feature
from eigenwatch.watches.drift.bins.histograms import Histograms, Split, two_bin_distance

LEAST_EFFECT = 0.005
"""A share that goes from 5% to 9%, or a new category in one row of a hundred."""
FEWEST_ROWS = 64
"""Fewer pooled rows could all be one burst, so they cannot drift."""
FEWEST_REFERENCE_ROWS = 100
TYPICAL_SHARE = 0.05
BLIND_LEVEL = float(two_bin_distance(np.array(1.0), np.array(TYPICAL_SHARE)))
"""A typical share cannot pass it, though it grows to be all the rows."""

_FALSE_ALARM = 5e-5
"""The chance that one look at unchanged windows finds any feature above its level."""
_STILL_ABOVE_CLEARING = 0.02
_BITS_PER_CHI_SQUARE = 1 / (8 * math.log(2))
_FEWEST_STRETCHES, _STRETCH_PER_INFLATION = 8, 4
_STEPS_PER_CHANGE = 15
"""One in so many of the steps between stretches may be a real change, and is left out."""
_SIGNIFICANT = 2.0
_WORST_WEIGHT = 20
"""The χ² of one direction at the chance of a false alarm."""
_CAUTION = 1.4
"""Stretches of a finite length, less their largest steps, show too little."""


@dataclass(frozen=True, slots=True)
class Levels:
    """Both levels of every feature, as functions of the pooled rows. Neither rises with them."""

    quantiles: Matrix
    reference_rows: Vector | float
    inflation: Vector
    least: float

    def level(self, rows: Vector | float) -> Vector:
        chance = self.quantiles[:, 0] * self._bits(rows)
        return np.where(np.less(rows, FEWEST_ROWS), 1.0, chance.clip(self.least, 1))

    def clearing(self, rows: Vector | float) -> Vector:
        chance: Vector = (self.quantiles[:, 1] * self._bits(rows)).clip(self.least / 2, 1)
        return chance

    def _bits(self, rows: Vector | float) -> Vector:
        sampling = 1 / np.maximum(rows, 1) + 1 / self.reference_rows
        bits: Vector = _BITS_PER_CHI_SQUARE * self.inflation * sampling
        return bits


def calibrated(
    histograms: Histograms, counts: Vector, inflation: Vector
) -> tuple[tuple[Feature, ...], Split | None]:
    """Its features and its split, with a reference's counts and the quantiles that suit them."""
    found, split, whole = [], histograms.split, tuple(map(round, counts.tolist()))
    for feature, part, factor in zip(histograms.columns, histograms.parts, inflation, strict=False):
        quantiles = chi_squares(feature, counts[part], _FALSE_ALARM / len(histograms.parts))
        found.append(
            feature.replace(counts=whole[part], inflation=float(factor), quantiles=quantiles)
        )
    return tuple(found), split and split.replace(counts=whole[part.stop :])


def chi_squares(feature: Feature, counts: Vector, chance: float) -> tuple[float, ...]:
    """What unchanged rows pass with this chance, and the same for the clearing level."""
    from scipy.special import chdtri  # only where a reference is fitted

    # A bin that the reference just missed is worth two degrees. A number's range has two.
    freedom = np.count_nonzero(counts) - 1 + (4 if feature.type == "number" else 2)
    return tuple(chdtri(freedom, (chance, _STILL_ABOVE_CLEARING)).tolist())


def measure_inflation(histograms: Histograms, stretches: Matrix) -> Vector:
    """For each feature, from the counts of consecutive stretches of rows."""
    return np.array([inflation_of(stretches[:, part]) for part in histograms.parts])


def inflation_of(stretches: Matrix) -> float:
    """Longer stretches see longer memory, but are fewer, so they are tried only if need be."""
    found = 1.0
    while len(stretches) >= _FEWEST_STRETCHES:
        found = max(found, _between_neighbours(stretches))
        if found == 1 or _STRETCH_PER_INFLATION * found <= stretches.sum() / len(stretches):
            break
        stretches = stretches[::2] + stretches[1::2]
    return found if found == 1 else _CAUTION * found


def _between_neighbours(stretches: Matrix) -> float:
    """How much each stretch differs from the next, over chance. A lasting change is one step."""
    first, second = stretches[:-1], stretches[1:]
    sizes = first.sum(axis=1, keepdims=True), second.sum(axis=1, keepdims=True)
    spread = sizes[0] * sizes[1] * (first + second)
    steps = (first * sizes[1] - second * sizes[0]) / np.sqrt(np.maximum(spread, 1))
    squares, freedom = np.square(steps).sum(axis=1), np.maximum((spread > 0).sum(axis=1) - 1, 0)
    kept = np.argsort(squares - freedom)[: -max(len(steps) // _STEPS_PER_CHANGE, 1)]
    square, degrees = squares[kept].sum(), freedom[kept].sum()
    # Neighbouring steps share a stretch, which raises the variance of this χ² by half.
    if square <= degrees + _SIGNIFICANT * math.sqrt(3 * degrees):
        return 1.0
    # A false alarm comes mostly from the direction that strays most.
    worst, directions = np.linalg.norm(steps[kept], 2) ** 2 / len(kept), degrees / len(kept)
    mean = square / degrees
    weighted = (_WORST_WEIGHT * worst + directions * mean) / (_WORST_WEIGHT + directions)
    return float(max(mean, weighted) * (1 + 1 / max(directions, 1)))  # few bins measure worse


def least_visible_share(level: float) -> float | None:
    """What a typical share must grow to, by itself, to pass a level. None if it cannot.

    >>> round(least_visible_share(LEAST_EFFECT), 2)
    0.09
    """
    shares = np.linspace(TYPICAL_SHARE, 1, 951)
    passing = shares[two_bin_distance(shares, np.array(TYPICAL_SHARE)) > level]
    return float(passing[0]) if len(passing) else None
