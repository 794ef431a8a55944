"""A host whose rows leave what it expected of them. Separate troubles are separate moves."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from eigenwatch.watches.covariance.comparison import Comparison
from eigenwatch.watches.host.detector import Arrival, Detector, News
from eigenwatch.watches.host.detectors.open_move import OpenMove
from eigenwatch.watches.host.detectors.precedents import Precedents
from eigenwatch.watches.host.messages import MOVED
from eigenwatch.watches.host.scoring.evidence import instant
from eigenwatch.watches.host.scoring.scorer import ScoredBuckets, Scorer

_SPREADS_FOR = 30
"""For so many buckets, whatever else goes wrong on the host is part of the same trouble."""
_MOST_OPEN = 4
_UNWELL = 0.65
"""The score above which a host that has paged is not yet well."""


@dataclass(slots=True)
class _Open:
    moves: list[OpenMove] = field(default_factory=list)


class Moves(Detector):
    kind = MOVED
    kept = "scorer", "_open", "_precedents"

    def __init__(self, width: int) -> None:
        self.scorer = Scorer(width)
        self._open, self._precedents = _Open(), Precedents()

    def serve(self, comparison: Comparison) -> None:
        self.scorer.least_spreads[:] = comparison.floor.least_spreads or 0.0

    def see(self, arrival: Arrival) -> Iterator[News]:
        for scored in (s for buckets in arrival.buckets for s in self.scorer.score(buckets)):
            for at, score in enumerate((scored.scores * arrival.sensitivity).tolist()):
                if self._open.moves or score >= 1:
                    yield from self._step(scored, at, score, arrival.sensitivity)

    def dismiss(self, found_row: int) -> None:
        self._precedents.dismiss(found_row)
        for move in self._open.moves:
            move.precedent.dismissed |= move.trouble.found.row == found_row

    def _step(
        self, scored: ScoredBuckets, at: int, score: float, sensitivity: float
    ) -> Iterator[News]:
        scorer, bucket, moves = self.scorer, scored.start + at, self._open.moves
        deviations, level = scored.deviations[:, at : at + 1], float(scored.levels[at])
        for move in [move for move in moves if move.precedent.dismissed]:
            self._close(move)  # so that it pages again if it gets much worse
            yield move.end(scorer, bucket)
        time_s = instant(scorer, bucket).time_s
        unwell = min(_UNWELL * max(sensitivity, 1), 1)  # or noise would keep a move open
        if score >= unwell and self._precedents.excuse(
            scorer, deviations, level, time_s, unwell / sensitivity
        ):
            score = 0.0
        if score >= 1 and not moves:
            moves.append(OpenMove.begin(scorer, scored, at, deviations))
        elif score >= 1 and len(moves) < _MOST_OPEN and moves[-1].age >= _SPREADS_FOR:
            own = deviations * ~_columns_of(moves)
            if scorer.scores_of(own, level).item() * sensitivity >= 1:
                moves.append(OpenMove.begin(scorer, scored, at, own))
        for move in tuple(moves):
            own, own_score = deviations, score
            if score and len(moves) > 1:
                own = deviations * (move.precedent.columns | ~_columns_of(moves))
                own_score = scorer.scores_of(own, level).item() * sensitivity
            move.follow(scorer, scored, at, own, own_score, unwell)
            if news := move.news(scorer, bucket):
                yield news
            if move.trouble.ended:
                self._close(move)

    def _close(self, move: OpenMove) -> None:
        self._open.moves[:] = [other for other in self._open.moves if other is not move]
        self._precedents.add(move.precedent)


def _columns_of(moves: list[OpenMove]) -> NDArray[np.bool_]:
    columns: NDArray[np.bool_] = np.logical_or.reduce([move.precedent.columns for move in moves])
    return columns
