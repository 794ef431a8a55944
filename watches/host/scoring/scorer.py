"""Scores each bucket against what the host expected, and learns again as its history grows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.checkpointed import Checkpointed
from eigenwatch.watches.host.scoring.buckets import LEAST_FILL, MOST_MERGED, Buckets
from eigenwatch.watches.host.scoring.forecast import (
    CHANGE,
    HORIZONS,
    LASTING,
    REACH,
    SLOW_HORIZONS,
    SUDDEN,
    Expectation,
    Profile,
    forecast,
)
from eigenwatch.watches.host.scoring.history import BucketHistory
from eigenwatch.watches.host.scoring.scale import DeviationScale

BUCKETS_TO_START = 200
_SLOW_S = 150.0
_BLOCK_S = 3 * 3_600
_BLOCK_BUCKETS = 16, 180
_BLOCKS = 16, 112
_BLOCKS_BETWEEN_FITS = 8
_DAYS_TO_FORGET_FIRST = 3
_RESTLESS_FOR = 90
"""The buckets over which restlessness is averaged."""
_QUIETEST, _MOST_RESTLESS = 0.6, 10.0
_FAULT_BUCKETS = HORIZONS[LASTING].recent + 2
"""Longer than a brief spike stays in any horizon."""
_WILD_BUCKETS = 2 * sum(HORIZONS[SUDDEN])
"""Far longer than a step stays in the sudden horizon."""
_NOTABLE = 0.5
_SPIKE = 1 / 3
"""How much of a single bucket counts, in a horizon that reaches a notable share of its limit."""
_EXTREME_DEVIATIONS = 12.0, 50.0
"""Between so many standard deviations from its mean, a value adds more and more to a score."""
_EXTREMITY_POWER = 0.15
_ROUNDING = 1e-9
_LARGEST_KEPT = 1e30


class ScoredBuckets(NamedTuple):
    """Consecutive buckets, of which the first has the number `start` in the history."""

    start: int
    expected: Expectation
    deviations: Matrix
    scores: Vector
    levels: Vector
    """The whitened length that scored 1."""


class Scorer(Checkpointed):
    kept = "history", "_fit_at", "_daily_since", "_restlessness", "_slow"
    profile: Profile
    scale: DeviationScale

    def __init__(self, width: int) -> None:
        self.history = BucketHistory(width)
        self.period_s = 0.0
        self.least_spreads: Vector = np.zeros(width)
        self._fit_at = BUCKETS_TO_START
        self._started = self._slow = False
        self._daily_since = 0
        """The first bucket that was scored with a daily profile, if any was."""
        self._restlessness = 1.0
        self._notable = self._high = self._wild = 0

    def score(self, buckets: Buckets) -> Iterator[ScoredBuckets]:
        """The profile and the scale that scored a part stand until the next is asked for."""
        history, at = self.history, 0
        if not history.size <= buckets.size <= MOST_MERGED * history.size:
            history.start_again(buckets.size)
            self._fit_at, self._started = BUCKETS_TO_START, False
        elif buckets.size > history.size:
            history.regroup(buckets.size)
            self._fit(afresh=True)
        while at < len(buckets.rows):
            start = history.count
            history.add(buckets, slice(at, at + self._fit_at - start))
            at += history.count - start
            if self._started:
                expected = self.forecast(start, history.count)
                deviations = self._weighted(expected.deviations(), start)
                self._remember(start, self.scale.as_remembered(deviations))
                deviations *= self._judged
                self._discount_spikes(deviations, start)
                yield ScoredBuckets(start, expected, deviations, *self._scores(deviations, start))
            if history.count == self._fit_at:
                self._fit(afresh=not self._started)

    def scores_of(self, deviations: Matrix, level: float) -> Vector:
        """Such as those of some of a bucket's columns."""
        scale = self.scale
        return np.maximum(scale.lengths(deviations) / level, scale.alone(deviations))

    def forecast(self, start: int, end: int) -> Expectation:
        history = self.history
        means = history.read(history.means, start - REACH, end)
        times_s = history.read(history.times_s, start - REACH, end)
        return forecast(means, times_s, self.profile, SLOW_HORIZONS if self._slow else HORIZONS)

    def recalled(self) -> None:
        if self.history.count >= BUCKETS_TO_START:
            self._fit(afresh=False)

    def _scores(self, deviations: Matrix, start: int) -> tuple[Vector, Vector]:
        """A host that has been restless for hours must do more to page, and a quiet one less."""
        scale, levels = self.scale, np.empty(deviations.shape[1])
        lengths = scale.lengths(deviations)
        for at, length in enumerate(lengths.tolist()):
            levels[at] = level = scale.level_at(max(self._restlessness, _QUIETEST))
            latest = min(length, level) / scale.usual_length
            self._restlessness += (min(latest, _MOST_RESTLESS) - self._restlessness) / _RESTLESS_FOR
        levels /= self._extremity(start)
        scores = np.maximum(lengths / levels, scale.alone(deviations))
        for bucket, score in enumerate(scores.tolist(), start):
            self._revise_memory(bucket, score, deviations[:, bucket - start])
        return scores, levels

    def _extremity(self, start: int) -> Vector:
        """A change counts a little more if it takes some column to a value that is itself rare."""
        away = np.abs(self.history.read(self.history.means, start) - self._centres)
        away *= self._judged  # a new column's first value is filled in backwards
        deviations = (away / self._spreads).max(axis=1).clip(*_EXTREME_DEVIATIONS)
        extremity: Vector = (deviations / _EXTREME_DEVIATIONS[0]) ** _EXTREMITY_POWER
        return extremity

    def _revise_memory(self, bucket: int, score: float, deviations: Matrix) -> None:
        """A bursty column gets used to its bursts, but a steady one never to a lasting fault."""
        if score < _NOTABLE:
            self._notable = self._high = 0
            self._wild = max(self._wild - 1, 0)
            return
        wild = (np.abs(deviations[SUDDEN]) >= self.scale.limits[SUDDEN]).any()
        self._wild = min(max(self._wild + (1 if wild else -1), 0), 2 * _WILD_BUCKETS)
        if self._wild > _WILD_BUCKETS:  # a new spread, which is learnt in full
            self._remember(bucket, deviations[:, None].clip(-_LARGEST_KEPT, _LARGEST_KEPT))
            self._notable = 0
            return
        self._notable, self._high = min(self._notable + 1, REACH), self._high + (score >= 1)
        if self._high >= _FAULT_BUCKETS:
            history, scale = self.history, self.scale
            first = bucket + 1 - self._notable
            faulty = history.read(history.deviations, first, bucket + 1)
            at_fault = (np.abs(faulty[:, :CHANGE]) > _NOTABLE * scale.limits[:, 0]).any((0, 1))
            bounds = np.where(scale.steady & at_fault, scale.typical[:, 0], np.inf)
            history.write(history.deviations, first, faulty.clip(-bounds, bounds))
            self._notable = 0

    def _discount_spikes(self, deviations: Matrix, start: int) -> None:
        """What one bucket alone adds to a horizon counts for less, since heavy tails are common."""
        history, outside = self.history, deviations[:CHANGE]
        notable = np.abs(outside) > _NOTABLE * self.scale.limits
        if not notable.any():
            return
        for horizon, (recent, _), rows in zip(outside, HORIZONS, notable, strict=True):
            at, columns = rows.nonzero()
            means = history.read(history.means, start + 1 - recent)
            signs = np.sign(horizon[at, columns])
            values = signs * means[at + np.arange(recent)[:, None], columns]
            spike = (values.max(axis=0) - values.mean(axis=0)) / (recent - 1)
            horizon[at, columns] -= (
                signs * (1 - _SPIKE) * np.minimum(spike, signs * horizon[at, columns])
            )

    def _weighted(self, deviations: Matrix, start: int) -> Matrix:
        """The mean of a bucket that closed early is noisier."""
        history = self.history
        if history.size == 1:
            return deviations
        held = np.diff(history.read(history.rows, start - 1)) / history.size
        weighted: Matrix = deviations * np.sqrt(held.clip(LEAST_FILL, 1))[:, None]
        return weighted

    def _remember(self, start: int, deviations: Matrix) -> None:
        self.history.write(self.history.deviations, start, deviations.swapaxes(0, 1))

    def _fit(self, afresh: bool) -> None:
        history = self.history
        held = history.count - history.first
        times_s = history.read(history.times_s, history.first)
        stride = min(held // 8, REACH)
        self.period_s = float(np.median(np.abs(np.diff(times_s[::stride])))) / stride
        means = history.read(history.means, history.first)
        self.profile = Profile.of(means, times_s, self.period_s)
        self._centres = means.mean(axis=0)
        self._spreads = means.std(axis=0) + _ROUNDING * np.abs(self._centres) + 1 / _LARGEST_KEPT
        if afresh:
            self._daily_since, self._slow = 0, self.period_s >= _SLOW_S
            deviations = self.forecast(history.first, history.count).deviations()
            deviations = self._weighted(deviations, history.first)
            self._remember(history.first, deviations.clip(-_LARGEST_KEPT, _LARGEST_KEPT))
        self._started = True
        self._judged = history.known_from <= history.count - BUCKETS_TO_START // 2
        if self.profile.is_daily and not self._daily_since:
            self._daily_since = history.count
        if self._daily_since and history.count >= _DAYS_TO_FORGET_FIRST * self._daily_since:
            held = min(held, history.count - self._daily_since)  # the first day's edges surprised
        block = int(np.clip(min(held / _BLOCKS[0], self.buckets_in(_BLOCK_S)), *_BLOCK_BUCKETS))
        remembered = history.read(history.deviations, history.count - min(held, _BLOCKS[1] * block))
        sizes = np.abs(np.median(history.read(history.means, history.count - REACH), axis=0))
        self.scale = DeviationScale.of(remembered, block, sizes, self.least_spreads)
        self._fit_at = history.count + min(held // 8, _BLOCKS_BETWEEN_FITS * block)

    def buckets_in(self, seconds: float) -> float:
        return seconds / max(self.period_s, 1.0)
