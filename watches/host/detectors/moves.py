"""A host whose rows leave what it expected of them. Separate troubles are separate moves."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.watches.host import constants
from eigenwatch.watches.host.detector import (
    Arrival,
    Buckets,
    FaultDetector,
    Instant,
    News,
    Rearrangement,
)
from eigenwatch.watches.host.detectors.move import IllColumn, Move
from eigenwatch.watches.host.messages import MOVED
from eigenwatch.watches.host.scoring.scorer import ScoredBuckets, Scorer
from eigenwatch.watches.host.scoring.signals import REACH

_REMEMBERED = 64
"""So many moves that are over can still be dismissed."""
_STRETCHES = 8
_UNTOLD = 10_000


@dataclass(slots=True)
class _Moves:
    open: list[Move] = field(default_factory=list)
    past: dict[int, Matrix] = field(default_factory=dict)
    """The reach of each, by the row at which it was found."""
    unscored: list[tuple[Instant, Instant]] = field(default_factory=list)
    """The first and last row of each stretch that was only learnt from."""


class Moves(FaultDetector):
    kind = MOVED
    kept = "scorer", "moves"

    def __init__(self, width: int) -> None:
        self.scorer, self.moves = Scorer(width), _Moves()
        self.expected = deque[tuple[int, list[int]]](maxlen=_UNTOLD)
        """Each row at which columns changed plainly, and were no news. Its reader empties it."""
        self._plain_at: dict[int, int] = {}
        self.score = 0.0
        """Of the latest bucket."""

    @property
    def unscored(self) -> list[tuple[Instant, Instant]]:
        return self.moves.unscored

    def see(self, arrival: Arrival) -> Iterator[News]:
        for buckets in arrival.buckets:
            self.scorer.follow(buckets)
            if not buckets.recalled:
                yield from self.judge(buckets, arrival.sensitivity)

    def judge(self, buckets: Buckets, sensitivity: float) -> Iterator[News]:
        """No part goes past a bucket at which the scorer may learn, so batches change nothing."""
        scorer, moves, at = self.scorer, self.moves.open, 0
        while at < len(buckets.rows):
            calm = scorer.buckets_in(constants.CALM_S, *constants.CALM_BUCKETS)
            soonest = [max(move.settles_in(calm), 1) for move in moves]
            room = min(scorer.room, constants.CALMS_TO_SETTLE * calm, *soonest)
            start = scorer.history.count
            scored, settled = scorer.score(buckets, slice(at, at + room), sensitivity), False
            at, self.score = at + room, float(scored.scores[-1].max()) if scored else 0.0
            if scored and scored.plain.any():
                self._note_expected(scored)
            if scored is None:
                self._note_unscored(start)
            elif moves or scored.scores.max() >= 1:
                for index, score in enumerate(scored.scores.max(axis=1).tolist()):
                    if score >= 1:
                        self._admit(scored, index, calm)
                    for move in tuple(moves):
                        move.follow(scorer, scored, index, sensitivity, calm)
                        if news := move.news(scorer, scored.start + index, calm):
                            settled |= news.trouble.settled
                            if self._close_if_over(move):
                                scorer.learn_soon(scored.start + index)
                            yield news
            (scorer.fit if settled else scorer.review)()

    def dismiss(self, found_row: int) -> None:
        reach = self.moves.past.get(found_row, 0)
        for move in self.moves.open:
            if move.trouble.found.row == found_row:
                move.dismissed, reach = True, move.reach
        self.scorer.dismissed = np.maximum(self.scorer.dismissed, reach)

    def last_unwell(self, found_row: int) -> float:
        own = (move for move in self.moves.open if move.trouble.found.row == found_row)
        return max((move.last_unwell.row for move in own), default=0)

    def rearrange(self, columns: Rearrangement) -> Iterator[News]:
        self.scorer.rearrange(columns)
        self.expected.clear()
        self.moves.past = {row: columns.of(reach) for row, reach in self.moves.past.items()}
        for move in tuple(self.moves.open):
            move.rearrange(columns)
            if not move.ill:
                move.trouble = replace(move.trouble, ended=columns.now, calm_rows_left=0)
                self._close_if_over(move)
            yield News(columns.now.row, move.trouble)

    def _note_expected(self, scored: ScoredBuckets) -> None:
        """A step stays plain for as long as the signals reach back, and is noted once."""
        expected = scored.plain & (scored.scores < 1)
        for at in np.flatnonzero(expected.any(axis=1)).tolist():
            bucket, columns = scored.start + at, np.flatnonzero(expected[at]).tolist()
            if new := [c for c in columns if abs(bucket - self._plain_at.get(c, 0)) > REACH]:
                self._plain_at |= dict.fromkeys(new, bucket)
                self.expected.append((self.scorer.history.instant(bucket).row, new))

    def _note_unscored(self, start: int) -> None:
        history, unscored = self.scorer.history, self.moves.unscored
        first, last = history.instant(start), history.instant(history.count - 1)
        if unscored and first.row - unscored[-1][1].row <= history.size:
            first = unscored.pop()[0]
        unscored[:] = [*unscored[1 - _STRETCHES :], (first, last)]

    def _admit(self, scored: ScoredBuckets, at: int, calm: int) -> None:
        """Each column that is ill belongs to a move, unless it has been well again for long."""
        moves, scores = self.moves.open, scored.scores[at]
        for move in moves:
            move.give_way(scores.max(), calm)
        live = [move for move in moves if not move.dismissed and move.well_for < calm]
        claimed = {ill.column for move in live for ill in move.ill if ill.well_for < calm}
        for column in sorted(
            {*np.flatnonzero(scores >= 1).tolist()} - claimed, key=lambda c: -scores[c]
        ):
            ill = IllColumn.of(self.scorer, scored, at, column)
            latest = max(live, key=lambda move: move.spread_at - move.age, default=None)
            if latest is None or latest.age - latest.spread_at >= constants.SPREADS_FOR:
                moves.append(Move.begin(self.scorer, scored.start + at, ill))
                live.append(moves[-1])
            else:
                latest.ill = [*(other for other in latest.ill if other.column != column), ill]

    def _close_if_over(self, move: Move) -> bool:
        if move.trouble.ended:
            self.moves.open[:] = [other for other in self.moves.open if other is not move]
            past = {**self.moves.past, move.trouble.found.row: move.reach}
            self.moves.past = dict(list(past.items())[-_REMEMBERED:])
        return bool(move.trouble.ended)
