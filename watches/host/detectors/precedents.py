"""Past moves that excuse their like: those dismissed, and those of this hour every day."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix
from eigenwatch.watches.host.scoring.forecast import DAY_S
from eigenwatch.watches.host.scoring.scorer import Scorer
from eigenwatch.watches.host.scoring.trouble import Instant

_REMEMBERED = 64
"""Of those that were dismissed, and as many of the others."""
_SAME_HOUR_S = 1_800
_DAYS_TO_LEARN = 3
_FURTHER = 2.0
"""A move this many times as large as its precedent is news again."""


@dataclass(slots=True)
class Precedent:
    found: Instant
    low: Matrix
    high: Matrix
    """The range of its deviations."""
    columns: NDArray[np.bool_]
    """Which columns were part of it."""
    dismissed: bool = False

    def add(self, deviations: Matrix) -> None:
        self.low, self.high = np.minimum(self.low, deviations), np.maximum(self.high, deviations)

    def unexplained(self, deviations: Matrix) -> Matrix:
        room = np.where(self.columns, _FURTHER, 1.0)
        return np.where(
            (deviations < room * self.low) | (deviations > room * self.high), deviations, 0
        )


@dataclass(slots=True)
class Precedents:
    moves: list[Precedent] = field(default_factory=list)

    def add(self, move: Precedent) -> None:
        self.moves.append(move)
        for dismissed in (False, True):
            kind = [past for past in self.moves if past.dismissed == dismissed]
            if len(kind) > _REMEMBERED:
                self.moves = [past for past in self.moves if past is not kind[0]]

    def dismiss(self, found_row: int) -> None:
        for move in self.moves:
            move.dismissed |= move.found.row == found_row

    def excuse(
        self, scorer: Scorer, deviations: Matrix, level: float, time_s: float, at: float
    ) -> bool:
        """Whether the score falls below `at`, once what a precedent did is taken away."""
        moves = [move for move in self.moves if move.dismissed or _days_ago(move, time_s)]
        if not moves:
            return False
        rests = np.concatenate([move.unexplained(deviations) for move in moves], axis=1)
        alike = list(compress(moves, scorer.scores_of(rests, level) < at))
        if any(move.dismissed for move in alike):
            return True
        # A bursty column gets used to a nightly job by itself. A steady one never would.
        leading = scorer.scale.oddness(deviations).max(axis=(0, 1)).argmax()
        days = {_days_ago(move, time_s) for move in alike}
        return bool(scorer.scale.steady[leading]) and len(days) >= _DAYS_TO_LEARN


def _days_ago(move: Precedent, time_s: float) -> int:
    """Zero unless it was at this hour."""
    days = round((ago_s := time_s - move.found.time_s) / DAY_S)
    return days * (abs(ago_s - days * DAY_S) <= _SAME_HOUR_S)
