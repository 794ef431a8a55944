"""A chart of any stretch of a host's past, for a person who asks.

All of it is made from means of fixed groups of buckets, so no run of requests can single out a row.
"""

from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.watches.host.constants import LATELY
from eigenwatch.watches.host.detector import Chart
from eigenwatch.watches.host.detectors.move import BUCKETS_BEFORE, LEAST_STEP, NO_LIMIT, QUIETER
from eigenwatch.watches.host.detectors.moves import Moves
from eigenwatch.watches.host.messages import MAX_TRACE_POINTS, ChartWanted
from eigenwatch.watches.host.scoring.buckets import BucketHistory
from eigenwatch.watches.host.scoring.limits import band_of
from eigenwatch.watches.host.scoring.rhythm import LASTING, SLOT_S, SUDDEN, Rhythm, slots_of


class _Points(NamedTuple):
    rows: Vector
    times_s: Vector
    seen: Matrix
    faulty: Mask


def past_chart(moves: Moves, wanted: ChartWanted, columns: list[int], sensitivity: float) -> Chart:
    """Its rows are NaN where it reaches back beyond the buckets."""
    scorer = moves.scorer
    points = _recent(scorer.history)
    if len(points.times_s):
        older = _hourly(scorer.rhythm)
        count = older.times_s.searchsorted(points.times_s[0])
        points = _Points._make(
            np.concatenate([a[:count], b]) for a, b in zip(older, points, strict=True)
        )
    rows, times_s, seen, faulty = points
    band = np.full((2, *seen.shape), np.nan)
    if scorer.scoring:
        usual, limits = scorer.rhythm.usual[:, LASTING].copy(), scorer.limits[:, SUDDEN].copy()
        for ill in (ill for move in moves.moves.open for ill in move.ill):
            # The scorer may have got used to the fault.
            usual[:, :, ill.column], limits[:, ill.column] = ill.usual, ill.limits[:, SUDDEN]
        limits[limits <= NO_LIMIT] = 0
        lately = _lately(np.where(faulty, np.nan, seen))
        band = band_of(usual[:, slots_of(times_s)], lately, limits / (sensitivity * QUIETER))
        band[:, :, ~scorer.judged] = np.nan
    chosen = _chosen(times_s, wanted)
    rows, times_s = rows[chosen], times_s[chosen]
    lines = np.array([seen, *band])[:, chosen][:, :, columns]
    if len(chosen) > MAX_TRACE_POINTS:
        # Edges at round times, so that a chart does not shimmer as it is asked for again.
        width_s = max(np.ptp(times_s) / (MAX_TRACE_POINTS - 2), 1e-6)
        bins = np.maximum.accumulate(times_s) // 2 ** (np.ceil(4 * np.log2(width_s)) / 4)
        starts = np.flatnonzero(np.diff(bins, prepend=np.nan))
        sums = np.add.reduceat(np.nan_to_num(lines), starts, axis=1)
        known = np.add.reduceat(~np.isnan(lines), starts, axis=1)
        lasts = np.append(starts[1:], len(chosen)) - 1
        rows, times_s, lines = rows[lasts], times_s[lasts], sums / np.where(known, known, np.nan)
    return Chart(rows, times_s, columns, *lines.swapaxes(1, 2))


def _chosen(times_s: Vector, wanted: ChartWanted) -> np.ndarray:
    if not len(times_s):
        return np.arange(0)
    end_s = times_s[-1] if wanted.end_s is None else wanted.end_s
    if wanted.began_s is None:
        return np.flatnonzero((times_s > end_s - wanted.span_s) & (times_s <= end_s))
    if end_s < times_s[0]:
        return np.arange(0)
    first, last = times_s.searchsorted([wanted.began_s, end_s])
    margin = BUCKETS_BEFORE // LEAST_STEP
    return np.arange(max(first - margin, 0), min(last + margin, len(times_s)))


def _recent(history: BucketHistory) -> _Points:
    start = history.first + -history.first % LEAST_STEP
    end = max(history.count - history.count % LEAST_STEP, start)
    rows, times_s, means, faulty = (
        history.read(ring, start, end).reshape(-1, LEAST_STEP, *ring.shape[1:])
        for ring in (history.rows, history.times_s, history.means, history.faulty)
    )
    known = (~np.isnan(means)).sum(axis=1)
    seen = np.nansum(means, axis=1) / np.where(known > 1, known, np.nan)
    return _Points(rows[:, -1], times_s[:, -1], seen, faulty.max(axis=1))


def _hourly(rhythm: Rhythm) -> _Points:
    """Of earlier days only the level in each half hour is kept."""
    starts_s, levels, faulty = rhythm.levels()
    seen = (levels[::2] + levels[1::2]) / 2
    known = ~np.isnan(seen).all(axis=1)
    hours_s, faulty = starts_s[::2][known] + 2 * SLOT_S, faulty[::2] | faulty[1::2]
    return _Points(np.full_like(hours_s, np.nan), hours_s, seen[known], faulty[known])


def _lately(well: Matrix) -> Matrix:
    """The mean of the last few points that are known, so that a band does not follow a fault."""
    lately = np.full_like(well, np.nan)
    for column, values in enumerate(well.T):
        known = ~np.isnan(values)
        sums, before = np.append(0, values[known].cumsum()), known.cumsum() - known
        taken = np.minimum(before, LATELY // LEAST_STEP)
        lately[:, column] = (sums[before] - sums[before - taken]) / np.where(taken, taken, np.nan)
    return lately
