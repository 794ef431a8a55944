"""One column of a move, judged by what was expected of it when it fell ill.

The scorer goes on learning meanwhile, but to get used to a fault is not to recover from it.
"""

import math
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.host import constants
from eigenwatch.watches.host.scoring.rhythm import LASTING, SUDDEN, slots_of
from eigenwatch.watches.host.scoring.scorer import ScoredBuckets, Scorer
from eigenwatch.watches.host.scoring.signals import REACH
from eigenwatch.watches.host.scoring.yardstick import LEAST_LIMIT, band_of, scores_of

NO_LIMIT = 100 * LEAST_LIMIT
_FURTHER = 0.1
"""Of its limit. A level that goes less far than this beyond where it has been stands still."""


@dataclass(slots=True)
class IllColumn:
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
            further = max(latest, 2 * recent - latest, key=lambda seen: abs(seen - self.expected))
            self.worst, self.seen = score, level if lasting > sudden else further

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
