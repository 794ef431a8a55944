"""One move, from the bucket that paged until its columns are well or their new level is normal."""

from dataclasses import dataclass, replace

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.protocol.conditions.condition import MUCH_WORSE
from eigenwatch.watches.host import constants
from eigenwatch.watches.host.detector import Blame, EpisodeState, Instant, News, Rearrangement
from eigenwatch.watches.host.detectors.evidence import chart, onset
from eigenwatch.watches.host.detectors.ill_column import IllColumn
from eigenwatch.watches.host.messages import MAX_NAMED_COLUMNS
from eigenwatch.watches.host.scoring.scorer import ScoredBuckets, Scorer
from eigenwatch.watches.host.scoring.signals import REACH

_WORSE = 1.5
_TOLD_AT = 16, 64, 256, 1_024
"""The ages at which its chart, and the strengths that rank its host, are brought up to date."""
_INVOLVED = 0.4
"""A dismissal covers the columns that scored this much when the move was at work."""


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

    def give_way(self, score: float, calm: int) -> None:
        """What is far worse than a move that was calming is another fault, so this one ends."""
        if self.well_for >= calm // 3 and score > MUCH_WORSE * self.trouble.severity:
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
        well_for = self.well_for
        calming = well_for >= calm // 3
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
