"""Scores each bucket against what the host expected, and learns again as its history grows.

A column deviates suddenly if its recent mean is neither as it lately was, nor as is usual at this
time, nor between. It deviates lastingly if its level is not as usual. Either is news beyond its
limit, a little past the column's record. So are smaller changes of many columns together.
"""

from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.models.checkpointed import Checkpointed
from eigenwatch.watches.host import constants
from eigenwatch.watches.host.constants import WARM_UP
from eigenwatch.watches.host.detector import Buckets, Rearrangement
from eigenwatch.watches.host.scoring.buckets import MOST_MERGED, RUSH_ROWS, RUSH_S, BucketHistory
from eigenwatch.watches.host.scoring.limits import Together, limits_of, scores_of, steadiness
from eigenwatch.watches.host.scoring.rhythm import DAY_S, LASTING, SLOT_S, SUDDEN, Rhythm
from eigenwatch.watches.host.scoring.signals import REACH, Signals, levels_of, median

_BLOCK_S, _BLOCK_BUCKETS, _FEWEST_BLOCKS = 3 * 3_600, (16, 180), 16
_GROWTH, _GROWTH_IN_A_RUSH = 1 / 8, 4
"""Of the history, between two fits. One that is fuller changes less, and may grow by half."""
_LEAST_SPREADS = 5.0
"""A column that was given a least spread is news at so many of them."""


class ScoredBuckets(NamedTuple):
    """Consecutive buckets, of which the first has the number `start` in the history."""

    start: int
    signals: Signals
    deviations: Matrix
    """By view, bucket and column. Zero where a column is excused or missing."""
    together: Matrix
    """By bucket and column: its part in a change of many."""
    scores: Matrix
    """The larger of that and its own. 1 pages."""
    plain: Mask
    """Where a steady column has changed by more than its noise could, be that news or not."""


class Scorer(Checkpointed):
    kept = "history", "rhythm", "dismissed", "_fit_at"
    limits: Matrix
    """By side, view and column."""

    def __init__(self, width: int) -> None:
        self.history, self.rhythm = BucketHistory(width, constants.REMEMBERED), Rhythm(width)
        self.dismissed = np.zeros((2, width))
        """The furthest that a dismissed move took each column, up and down."""
        self.least_spreads: Vector = np.zeros(width)
        self.period_s, self.scoring = 0.0, False
        self.judged: Mask = np.zeros(width, bool)
        self._levels = np.zeros_like(self.history.means)
        """Beside the history: medians are slow, and every fit needs them."""
        self._fit_at = WARM_UP

    @property
    def room(self) -> int:
        """How many more buckets it may take before it looks at what it has learnt."""
        count = self.history.count
        return min(self._fit_at - count, WARM_UP - count % WARM_UP)

    def follow(self, buckets: Buckets) -> None:
        """Take up a change in the size of the buckets."""
        history = self.history
        if buckets.recalled or not history.size <= buckets.size <= MOST_MERGED * history.size:
            history.count, history.size = 0, buckets.size
            history.add(buckets, slice(None if buckets.recalled else 0))
            self.recalled()
        elif buckets.size > history.size:
            history.regroup(buckets.size)
            self.recalled()

    def score(self, buckets: Buckets, part: slice, sensitivity: float) -> ScoredBuckets | None:
        """There must be `room` for the part. Call `review` after it."""
        start = self.history.count
        self.history.add(buckets, part)
        self._find_levels(start)
        if not self.scoring:
            return None
        signals, weights = self.signals(start), self._weights(start)
        (recent, lately, level), (usual, habits) = signals, self.rhythm.at(buckets.times_s[part])
        low, high = usual
        low[SUDDEN], high[SUDDEN] = np.fmin(low[SUDDEN], lately), np.fmax(high[SUDDEN], lately)
        deviations = _excused(_outside(np.array([recent, level]), low, high) * weights, habits)
        if self.dismissed.any():
            deviations = _excused(deviations, constants.FURTHER * self.dismissed)
        deviations = np.where(self.judged & ~np.isnan(deviations), deviations, 0)
        alone = scores_of(deviations, self.limits[:, :, None]) * sensitivity
        parts, changes = np.zeros(level.shape), (recent - lately) * weights
        together = self._together.lengths(changes) * sensitivity
        if together.max() >= constants.UNWELL:
            unexpected = (
                constants.EXPLAINED * sensitivity * self._together.lengths(deviations[SUDDEN])
            )
            together = np.minimum(together, unexpected) * (together >= constants.UNWELL)
            # The column that is nearest its own limit takes that score, and the others their part.
            leading = alone[SUDDEN].max(axis=1, keepdims=True)
            parts = together[:, None] * alone[SUDDEN] / np.where(leading, leading, 1)
        scores, plain = np.maximum(parts, alone.max(axis=0)), np.abs(changes) > self._plain
        return ScoredBuckets(start, signals, deviations, parts, scores, plain)

    def review(self) -> None:
        """Learn again if it is time, or if another column has been seen for long enough."""
        count = self.history.count
        if count >= self._fit_at or (
            count % WARM_UP == 0 and not self.judged.all() and (self._known() > self.judged).any()
        ):
            self.fit()

    def learn_soon(self, bucket: int) -> None:
        """A move has ended here, and may have set records."""
        self._fit_at = min(self._fit_at, bucket + WARM_UP - bucket % WARM_UP)

    def signals(self, start: int, end: int | None = None) -> Signals:
        history = self.history
        means = history.read(history.means, start - REACH, end)
        return Signals.of(means, history.read(self._levels, start, end))

    def buckets_in(self, seconds: float, least: int, most: int) -> int:
        return min(max(round(seconds / max(self.period_s, 1.0)), least), most)

    def rearrange(self, columns: Rearrangement) -> None:
        self.history.rearrange(columns)
        self.rhythm.rearrange(columns)
        self.dismissed, self.judged = columns.of(self.dismissed), columns.of(self.judged)
        self._levels = columns.of(self._levels, np.nan)

    def recalled(self) -> None:
        self._find_levels(self.history.first)
        self.fit()

    def fit(self) -> None:
        """All that it goes by follows from the history and the rhythm."""
        history, first = self.history, self.history.first
        self.judged = self._known()
        self.scoring = history.count >= WARM_UP and bool(self.judged.any())
        if not self.scoring:
            self._fit_at = history.count + WARM_UP - history.count % WARM_UP
            return
        held, times_s = history.count - first, history.read(history.times_s, first)
        self.period_s = float(median(np.abs(np.diff(times_s[::REACH])))) / REACH
        rush = self.period_s < RUSH_S and history.size >= RUSH_ROWS
        growth = _GROWTH_IN_A_RUSH if rush else max(_GROWTH, held / history.capacity / 2)
        self._fit_at = history.count + min(int(held * growth), history.capacity // 2)
        if history.count < (second_day := self.buckets_in(2 * DAY_S, 0, self._fit_at)):
            self._fit_at = second_day  # at its end a daily rhythm first shows

        means, faulty = history.read(history.means, first), history.read(history.faulty, first)
        signals, weights = self.signals(first), self._weights(first)
        (steady, steps), centres = steadiness(means), median(means)
        changes = (signals.recent - signals.lately) * weights
        # Once the ring has turned, its oldest slot is no longer whole.
        ticks = times_s[REACH:] // SLOT_S
        whole = slice(REACH + int((ticks != ticks[0]).argmax()) if first else 0, None)
        self.rhythm.note(times_s[whole], changes[whole], signals.level[whole], faulty[whole])
        peaks, faults = self.rhythm.learn(centres, steady)
        usual, habits = self.rhythm.at(times_s)
        # Every change is learnt: beside a rhythm made of these very buckets, few would seem sudden.
        lasting = _outside(signals.level, *usual[:, LASTING]) * weights
        deviations = _excused(np.array([changes, lasting]), habits)
        # A bursty column gets used to all that it does, but a steady one never to a fault.
        deviations[:, faulty & steady] = peaks[:, :, faults & steady] = np.nan
        limits = limits_of(
            deviations, peaks, steady, steps, np.abs(centres), self.rhythm.day_to_day
        )
        limits *= 1 + constants.YOUTH * (WARM_UP / held) ** 2
        limits = np.maximum(limits, _LEAST_SPREADS * self.least_spreads)

        block = self.buckets_in(_BLOCK_S, *_BLOCK_BUCKETS)
        block = min(block, max(held // _FEWEST_BLOCKS, _BLOCK_BUCKETS[0]))
        widest = np.where(self.judged, limits[:, SUDDEN].max(axis=0), np.inf)
        self._together = Together.of(changes, widest, block)
        self.limits = limits * max(int((steps > 0).sum()), 1) ** constants.CROWD
        noise = constants.LIGHT * median(np.abs(changes)) + constants.FLOOR * np.abs(centres)
        self._plain = np.where(steady & self.judged, noise, np.inf)
        if held >= history.capacity // 2:
            self.limits[:, SUDDEN, widest <= noise] = limits[:, SUDDEN, widest <= noise]

    def _find_levels(self, start: int) -> None:
        history = self.history
        if start < history.count:
            means = history.read(history.means, start - constants.LASTING + 1)
            self._levels[history.places(start, history.count)] = levels_of(means)

    def _known(self) -> Mask:
        means = self.history.means[: self.history.count]
        known: Mask = (~np.isnan(means)).sum(axis=0) >= WARM_UP // 2
        return known

    def _weights(self, start: int) -> Matrix | float:
        """The mean of a bucket that closed early is noisier."""
        history = self.history
        if history.size == 1:
            return 1.0
        rows = history.read(history.rows, start - 1)
        weights: Matrix = np.sqrt(np.fmin((rows[1:, None] - rows[:-1, None]) / history.size, 1))
        return weights


def _outside(seen: Matrix, low: Matrix, high: Matrix) -> Matrix:
    outside: Matrix = seen - np.minimum(np.maximum(seen, low), high)
    return outside


def _excused(deviations: Matrix, up_and_down: Matrix | None) -> Matrix:
    if up_and_down is None:
        return deviations
    return np.where((deviations <= up_and_down[0]) & (deviations >= -up_and_down[1]), 0, deviations)
