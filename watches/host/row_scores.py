"""The check of moves, giving a score for every row where a host would give findings."""

from collections import deque

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.host.detector import Buckets
from eigenwatch.watches.host.detectors.moves import Moves
from eigenwatch.watches.host.scoring.buckets import Bucketer
from eigenwatch.watches.host.scoring.limits import band_of
from eigenwatch.watches.host.scoring.rhythm import SUDDEN
from eigenwatch.watches.host.scoring.scorer import ScoredBuckets, Scorer


class _Recorder(Scorer):
    """Keeps each bucket's scores and the two ends of its band, side by side."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.figures: list[Matrix] = []
        self._width, self.with_band = width, False

    def score(self, buckets: Buckets, part: slice, sensitivity: float) -> ScoredBuckets | None:
        times_s = buckets.times_s[part]
        figures = np.full((len(times_s), 3, self._width), np.nan)
        if scored := super().score(buckets, part, sensitivity):
            figures[:, 0] = np.where(self.judged, scored.scores, np.nan)
        if scored and self.with_band:
            usual, limits = self.rhythm.at(times_s)[0][:, SUDDEN], self.limits[:, SUDDEN]
            figures[:, 1], figures[:, 2] = band_of(
                usual, scored.signals.lately, limits / sensitivity
            )
            figures[:, :, ~self.judged] = np.nan
        self.figures.append(figures)
        return scored


class RowScores:
    """A row has the figures of the latest bucket that had closed once it arrived."""

    def __init__(self, width: int) -> None:
        self._bucketer, self._moves = Bucketer(width), Moves(width)
        self._moves.scorer = self._recorder = _Recorder(width)
        self._latest = np.full((1, 3, width), np.nan)
        self.rows = self._bucketed = 0

    @property
    def scoring(self) -> bool:
        return self._recorder.scoring

    def see(self, rows: Matrix, times_s: Vector, sensitivity: float, with_band: bool) -> Matrix:
        """By row: the score of each column, and the low and the high end of its band."""
        recorder, closed_at = self._recorder, [np.zeros(1)]
        recorder.figures, recorder.with_band = [self._latest], with_band
        cut = self._bucketer.cut(rows, times_s, self.rows, not np.isnan(rows).any())
        for buckets in cut + self._bucketer.take():
            recorder.follow(buckets)
            if not buckets.recalled:
                deque(self._moves.judge(buckets, sensitivity), 0)
                # One that is not full was closed by the next row, which came too late for it.
                early = (
                    buckets.size > 1
                    and np.diff(buckets.rows, prepend=self._bucketed) < buckets.size
                )
                closed_at.append(buckets.rows + early)
                self._bucketed = int(buckets.rows[-1])
        figures, recorder.figures = np.concatenate(recorder.figures), []
        numbers = np.arange(self.rows + 1, self.rows + len(rows) + 1)
        self._latest, self.rows = figures[-1:].copy(), self.rows + len(rows)
        found: Matrix = figures[np.concatenate(closed_at).searchsorted(numbers, "right") - 1]
        found[:, 0][np.isnan(rows)] = np.nan
        return found
