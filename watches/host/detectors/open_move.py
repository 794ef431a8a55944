"""One move, from the bucket that paged until the host is well or takes a new level as normal."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.host.detector import News
from eigenwatch.watches.host.detectors.precedents import Precedent
from eigenwatch.watches.host.scoring.evidence import blame, chart, instant, onset
from eigenwatch.watches.host.scoring.forecast import LASTING
from eigenwatch.watches.host.scoring.scorer import ScoredBuckets, Scorer
from eigenwatch.watches.host.scoring.trouble import EpisodeState, Instant

_CALM_S = 3_600
_CALM_BUCKETS = 12, 60
_CALMS_TO_SETTLE = 6
_INVOLVED = 0.4
_WORSE = 1.5
_REDRAWN_AT = 16
"""The age, in buckets, at which the chart is brought up to date."""
_MOST_SEVERE = 100.0
"""A column that has never moved is infinitely far when it does."""


@dataclass(slots=True)
class OpenMove:
    trouble: EpisodeState
    precedent: Precedent
    last_unwell: Instant
    expected: Vector
    """What each column had lately been when it began."""
    told_severity: float = 0.0
    drawn_column: int = -1
    age: int = 0
    calm: int = 0
    """Buckets since it last scored high."""
    back: int = 0
    """Buckets since it last scored high, or its leading column was away from what was expected."""

    @classmethod
    def begin(cls, scorer: Scorer, scored: ScoredBuckets, at: int, own: Matrix) -> "OpenMove":
        """`own` holds the deviations of the columns that no other move claims."""
        odd, bucket = scorer.scale.oddness(own)[:, 0], scored.start + at
        horizon, column = divmod(int(odd.argmax()), own.shape[-1])
        expected = scored.expected.lately[horizon, at].copy()
        first = onset(scorer, bucket, column, expected[column], scored.expected.seen[horizon, at])
        found = instant(scorer, bucket)
        trouble = EpisodeState(instant(scorer, first), found, 0.0)
        precedent = Precedent(found, np.zeros_like(own), np.zeros_like(own), _involved(odd))
        return cls(trouble, precedent, found, expected)

    def follow(
        self,
        scorer: Scorer,
        scored: ScoredBuckets,
        at: int,
        own: Matrix,
        score: float,
        unwell: float,
    ) -> None:
        score = min(score if self.age else max(score, 1.0), _MOST_SEVERE)
        self.age, self.back = self.age + 1, self.back + 1
        self.calm = 0 if score >= unwell else self.calm + 1
        if not self.calm:
            self.precedent.add(own)
        if score >= 1:
            odd = scorer.scale.oddness(own)[:, 0]
            self.precedent.columns |= _involved(odd)
            if score > self.trouble.severity:
                blamed = blame(scorer, scored, at, odd, self.expected)
                self.trouble = replace(self.trouble, severity=score, blamed=blamed)
        if score >= 1 or self._is_away(scored, at):
            self.back, self.last_unwell = 0, instant(scorer, scored.start + at)
        elif not self.calm:
            self.back = 0

    def news(self, scorer: Scorer, bucket: int) -> News | None:
        """Ends the move, if it is time."""
        calm = min(max(round(scorer.buckets_in(_CALM_S)), _CALM_BUCKETS[0]), _CALM_BUCKETS[1])
        calming = self.back >= calm // 3
        if self.back >= calm or self.calm >= _CALMS_TO_SETTLE * calm:
            return self.end(scorer, bucket, settled=not calming)
        worse = self.trouble.severity > _WORSE * self.told_severity
        redrawn = self.age == _REDRAWN_AT
        if not (worse or redrawn) and calming == bool(self.trouble.calm_rows_left):
            return None
        rows_left = calming * (calm - self.back) * scorer.history.size
        self.trouble = replace(self.trouble, calm_rows_left=rows_left)
        return self._tell(scorer, bucket, redrawn)

    def end(self, scorer: Scorer, bucket: int, settled: bool = False) -> News:
        ended = self.last_unwell
        self.trouble = replace(self.trouble, ended=ended, settled=settled, calm_rows_left=0)
        return self._tell(scorer, bucket, not self.age - self.back <= _REDRAWN_AT < self.age)

    def _tell(self, scorer: Scorer, bucket: int, redrawn: bool) -> News:
        trouble, drawn = self.trouble, None
        if redrawn or trouble.blamed[0].column != self.drawn_column:
            drawn = chart(scorer, trouble, self.expected, bucket)
        self.told_severity, self.drawn_column = trouble.severity, trouble.blamed[0].column
        return News(instant(scorer, bucket).row, trouble, drawn)

    def _is_away(self, scored: ScoredBuckets, at: int) -> bool:
        """Whether the leading column is still half as far from its band as it was at its worst."""
        column, _, expected, worst = self.trouble.blamed[0]
        seen, _, low, high = (float(line[LASTING, at, column]) for line in scored.expected)
        outside = seen - max(expected, high) if worst > expected else min(expected, low) - seen
        return outside > abs(worst - expected) / 2


def _involved(odd: Matrix) -> NDArray[np.bool_]:
    worst: Vector = odd.max(axis=0)
    return worst >= min(_INVOLVED * worst.max(), 1.0)
