"""One move, from the bucket that paged until its columns are well or their new level is normal."""

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.protocol.conditions import MUCH_WORSE
from eigenwatch.watches.host import constants
from eigenwatch.watches.host.detector import (
    Blame,
    Chart,
    EpisodeState,
    Instant,
    News,
    Rearrangement,
)
from eigenwatch.watches.host.messages import MAX_NAMED_COLUMNS
from eigenwatch.watches.host.scoring.limits import LEAST_LIMIT, band_of, scores_of
from eigenwatch.watches.host.scoring.rhythm import LASTING, SUDDEN, slots_of
from eigenwatch.watches.host.scoring.scorer import ScoredBuckets, Scorer
from eigenwatch.watches.host.scoring.signals import REACH

NO_LIMIT = 100 * LEAST_LIMIT
_FURTHER = 0.1
"""Of its limit. A level that goes less far than this beyond where it has been stands still."""

_WORSE = 1.5
_TOLD_AT = 16, 64, 256, 1_024
"""The ages at which its chart, and the strengths that rank its host, are brought up to date."""
_INVOLVED = 0.4
"""A dismissal covers the columns that scored this much when the move was at work."""

_CHARTED_COLUMNS = 3
BUCKETS_BEFORE = 96
LEAST_STEP = 4
"""A point is the mean of at least so many buckets, so that a chart holds no row."""
QUIETER = 1.5
"""A point varies so much less than the mean of two buckets, for which limits are made."""
_MOST_POINTS = 60
_MOST_CHARTED = 1_440
"""With as many again that may be scored at once, they are sure to be in the history."""


@dataclass(slots=True)
class IllColumn:
    """One column of a move, judged by what was expected of it when it fell ill.

    The scorer goes on learning meanwhile, but to get used to a fault is not to recover from it.
    """

    column: int
    limits: Matrix
    """By side and view."""
    usual: Matrix
    """The two ends of its usual level, by slot of the day."""
    expected: float
    seen: float
    """At its worst."""
    level: float = 0.0
    furthest: float = 0.0
    """That its level has been from what was expected."""
    worst: float = 0.0
    told: float = 0.0
    total: float = 0.0
    """Of its scores."""
    still_for: int = 0
    """The buckets since its level last went further."""
    back_for: int = REACH
    """Since its level was last far from what was expected."""
    well_for: int = 0

    @classmethod
    def of(cls, scorer: Scorer, scored: ScoredBuckets, at: int, column: int) -> "IllColumn":
        deviations, limits = scored.deviations[:, at, column], scorer.limits[:, :, column]
        recent, lately, level = (signal.item(at, column) for signal in scored.signals)
        # A column that has only ever been zero has no size, so it takes that of this value.
        limits = np.where(limits > NO_LIMIT, limits, constants.FLOOR * abs(deviations).max())
        if scores_of(deviations, limits).argmax() == LASTING:
            expected, seen = level - deviations[LASTING], level
        else:
            expected, seen = recent - deviations[SUDDEN] if math.isnan(lately) else lately, recent
        usual = scorer.rhythm.usual[:, LASTING, :, column].copy()
        return cls(column, limits, usual, float(expected), seen)

    @property
    def strength(self) -> float:
        """The sum of its scores, had it a flat gauge's floor."""
        limit = self.limits.item(int(self.seen < self.expected), SUDDEN)
        floor = constants.FLAT_FLOOR * abs(self.expected or self.seen)
        return self.total * limit / (limit + floor)

    def standing(self, time_s: float, sensitivity: float) -> tuple[float, Vector]:
        """Its level's score; and that level, with the bounds at which its score would be 1."""
        up, down = limits = self.limits[:, LASTING] / sensitivity
        low, high = band_of(self.usual[:, slots_of(time_s)], np.array(self.expected), limits)
        score = 1 + max((self.level - high) / up, (low - self.level) / down)
        return float(score), np.array([self.level, low, high])

    def follow(self, scorer: Scorer, scored: ScoredBuckets, at: int, sensitivity: float) -> float:
        """Returns its score, or at least 1, if it is still ill, and otherwise 0."""
        column, history, bucket = self.column, scorer.history, scored.start + at
        recent, _, level = (signal.item(at, column) for signal in scored.signals)
        if math.isnan(recent):  # a column that is missing stays as well or as ill as it was
            self.well_for += bool(self.well_for)
            return 0
        level = self.level = recent if math.isnan(level) else level
        sudden, lasting = (
            sensitivity * abs(deviation) / self.limits.item(int(deviation < 0), view)
            for view, deviation in enumerate(scored.deviations[:, at, column].tolist())
        )
        score = max(sudden, lasting, scored.together.item(at, column))
        self.total += score
        if score > self.worst:
            # Of the two buckets whose mean has changed, the one that changed it.
            latest = history.means.item(bucket % history.capacity, column)
            reading = max(latest, 2 * recent - latest, key=lambda seen: abs(seen - self.expected))
            self.worst, self.seen = score, level if lasting > sudden else reading

        # Its level may be within its limit, and yet halfway to where it was at its worst.
        low, high = self.usual[:, slots_of(history.instant(bucket).time_s)].tolist()
        shift, gone = self.seen - self.expected, abs(level - self.expected)
        outside = level - max(self.expected, high) if shift > 0 else min(self.expected, low) - level
        away = lasting >= 1 or outside > abs(shift) / 2
        further = away and gone > self.furthest + _FURTHER * self.limits.item(
            int(shift < 0), LASTING
        )
        self.furthest = gone if further else self.furthest
        unwell = min(constants.UNWELL * max(sensitivity, 1), 1)  # or noise would keep it open
        self.still_for = 0 if further else self.still_for + 1
        self.back_for = 0 if away or gone > abs(shift) / 2 else self.back_for + 1
        self.well_for = 0 if away or score >= unwell else self.well_for + 1
        if self.back_for < REACH:  # the way there and the way back are part of the fault
            history.faulty[history.places(bucket - constants.LASTING, bucket + 1), column] = True
        return max(score, 1) if away or score >= 1 else 0


@dataclass(slots=True)
class Move:
    trouble: EpisodeState
    ill: list[IllColumn]
    reach: Matrix
    """The furthest that it has taken each column, up and down."""
    last_unwell: Instant
    age: int = 0
    spread_at: int = 0
    """Its age when a column last fell ill, or got much worse."""
    drawn_column: int = -1
    dismissed: bool = False
    weight: float = 0.0
    """The sum of its columns' scores, over the buckets in which they were ill."""
    ill_for: int = 1
    """Its age when it was last ill."""

    @classmethod
    def begin(cls, scorer: Scorer, bucket: int, ill: IllColumn) -> "Move":
        began, found = map(scorer.history.instant, (onset(scorer, bucket, ill), bucket))
        return cls(EpisodeState(began, found), [ill], np.zeros_like(scorer.dismissed), found)

    @property
    def well_for(self) -> int:
        return min(ill.well_for for ill in self.ill)

    def settles_in(self, calm: int) -> int:
        """The longer that it has kept growing, as a leak does, the longer it must stand still."""
        still_for = min(
            ill.still_for for ill in self.ill if ill.well_for <= max(self.well_for, calm - 1)
        )
        return max(constants.CALMS_TO_SETTLE * calm, (self.age - still_for) // 2) - still_for

    def is_calming(self, calm: int) -> bool:
        return self.well_for >= calm // 3

    def give_way(self, score: float, calm: int) -> None:
        """What is far worse than a move that was calming is another fault, so this one ends."""
        if self.is_calming(calm) and score > MUCH_WORSE * self.trouble.severity:
            for ill in self.ill:
                ill.well_for = calm

    def follow(
        self, scorer: Scorer, scored: ScoredBuckets, at: int, sensitivity: float, calm: int
    ) -> None:
        """A column that has been well for `calm` buckets is no longer part of it."""
        self.age += 1
        scores, deviations = scored.scores[at], scored.deviations[:, at]
        for ill in self.ill:
            if ill.well_for < calm and (score := ill.follow(scorer, scored, at, sensitivity)):
                self.weight, self.ill_for = self.weight + score, self.age
                self.last_unwell = scorer.history.instant(scored.start + at)
        if scores.max() >= 1:
            sides = np.array([deviations.max(axis=0), -deviations.min(axis=0)])
            self.reach = np.maximum(self.reach, sides * (scores >= _INVOLVED))

    def news(self, scorer: Scorer, bucket: int, calm: int) -> News | None:
        """Ends the move, if it is time."""
        well_for, calming = self.well_for, self.is_calming(calm)
        if self.dismissed or well_for >= calm or (self.settles_in(calm) <= 0 and not calming):
            return self._end(scorer, bucket, calm)
        if worse := any(ill.worst > _WORSE * ill.told for ill in self.ill):
            self.spread_at = self.age
        weight = min(1 << int(self.weight / 2).bit_length(), constants.HEAVIEST)
        aged, turned = self.age in _TOLD_AT, calming != bool(self.trouble.calm_rows_left)
        if not (worse or turned or weight != self.trouble.weight or (aged and not self.well_for)):
            return None
        rows_left = calming * (calm - well_for) * scorer.history.size
        self.trouble = replace(self.trouble, calm_rows_left=rows_left, weight=weight)
        return self._tell(scorer, bucket, self.ill, redrawn=aged or (turned and calming))

    def rearrange(self, columns: Rearrangement) -> None:
        self.trouble, self.reach = columns.of_trouble(self.trouble), columns.of(self.reach)
        kept = (ill for ill in self.ill if ill.column in columns.sources)
        self.ill = [replace(ill, column=columns.sources.index(ill.column)) for ill in kept]

    def _end(self, scorer: Scorer, bucket: int, calm: int) -> News:
        """A column that is not well by now has a new level. The step to it is still a fault."""
        history, lasts = scorer.history, [ill for ill in self.ill if ill.well_for < calm // 3]
        settled = bool(lasts) and not self.dismissed
        self.trouble = replace(
            self.trouble, ended=self.last_unwell, settled=settled, calm_rows_left=0
        )
        if not settled:
            return self._tell(scorer, bucket, self.ill, redrawn=self.dismissed)
        since = history.places(bucket - self.age + REACH, bucket + 1)
        for ill in lasts:
            ill.seen, history.faulty[since, ill.column] = ill.level, False
        return self._tell(scorer, bucket, lasts, redrawn=True)

    def _tell(self, scorer: Scorer, bucket: int, named: list[IllColumn], redrawn: bool) -> News:
        named = sorted(named, key=lambda ill: -ill.strength)[:MAX_NAMED_COLUMNS]
        whole, age = sum(ill.strength for ill in named), self.ill_for
        blamed = tuple(
            Blame(c.column, c.strength / whole, c.expected, c.seen, c.worst, c.strength / age)
            for c in named
        )
        for ill in self.ill:
            ill.told = ill.worst
        severity = max(ill.worst for ill in self.ill)
        self.trouble = trouble = replace(self.trouble, severity=severity, blamed=blamed)
        redrawn |= blamed[0].column != self.drawn_column
        self.drawn_column = blamed[0].column
        drawn = chart(scorer, trouble.began, named, bucket) if redrawn else None
        return News(scorer.history.instant(bucket).row, trouble, drawn)


def onset(scorer: Scorer, bucket: int, ill: IllColumn) -> int:
    """The bucket since which the column has been nearer what is seen than what was expected."""
    history = scorer.history
    start = max(bucket - BUCKETS_BEFORE, history.first)
    values = history.read(history.means, start, bucket + 1)[::-1, ill.column]
    nearer = ((values - ill.expected) / (ill.seen - ill.expected)).clip(0, 1) - 0.5
    return bucket - int(np.nancumsum(nearer).argmax())


def chart(scorer: Scorer, began: Instant, ill: list[IllColumn], bucket: int) -> Chart | None:
    """From the trouble's start on, the band stays where it was: it does not follow the fault."""
    history, ill, end = scorer.history, ill[:_CHARTED_COLUMNS], bucket + 1
    first, columns = max(end - _MOST_CHARTED, history.first), [one.column for one in ill]
    since = first + int(history.read(history.rows, first, bucket).searchsorted(began.row))
    start = max(since - BUCKETS_BEFORE, first)
    step = max(LEAST_STEP, -((start - end) // _MOST_POINTS))
    start += (end - start) % step
    rows, times_s = (history.read(ring, start, end) for ring in (history.rows, history.times_s))
    lately = scorer.signals(start, end).lately.T[columns]
    lately[:, max(since - start, 0) :] = [[one.expected] for one in ill]
    usual = np.stack([one.usual[:, slots_of(times_s)] for one in ill], axis=1)
    limits = np.stack([one.limits[:, SUDDEN, None] for one in ill], axis=1) / QUIETER
    seen = history.read(history.means, start, end).T[columns].reshape(len(ill), -1, step)
    known, last = (~np.isnan(seen)).sum(axis=2), slice(step - 1, None, step)
    points = np.nansum(seen, axis=2) / np.where(known > 1, known, np.nan)
    band = band_of(usual, lately, limits)[:, :, last]
    # The leading column's gaps are left out, and so is any other column that has more.
    if not (drawn := ~np.isnan(points[0])).any():
        return None
    whole = ~np.isnan(points[:, drawn]).any(axis=1)
    lines = (line[whole][:, drawn] for line in (points, *band))
    return Chart(rows[last][drawn], times_s[last][drawn], [*compress(columns, whole)], *lines)
