"""A column whose share of gaps jumps, found by a cumulative sum (Page's CUSUM) of the excess."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.watches.host.constants import RARITY, WARM_UP
from eigenwatch.watches.host.detector import (
    Arrival,
    Blame,
    Buckets,
    EpisodeState,
    FaultDetector,
    Instant,
    News,
    Rearrangement,
)
from eigenwatch.watches.host.messages import GAPS, MAX_NAMED_COLUMNS

_SLACK = 0.1
"""A share that rises by less than this is no news."""
_LEAST_EXCESS = 4.0
"""In buckets that are wholly missing."""
_MARGIN = 1.5
_USUAL_BUCKETS = 2_000
_CALM_BUCKETS = 24
_BUCKETS_TO_SETTLE = 360
_REMEMBERED = 16


@dataclass(slots=True)
class _Outage:
    trouble: EpisodeState
    peak: float
    dismissed: bool = False

    @property
    def columns(self) -> list[int]:
        return [blame.column for blame in self.trouble.blamed]


@dataclass(slots=True)
class _Outages:
    open: list[_Outage] = field(default_factory=list)
    past: list[_Outage] = field(default_factory=list)


class Gaps(FaultDetector):
    kind = GAPS
    kept = "_count", "_usual", "_excess", "_missed", "_ages", "_since", "_absent", "_outages"

    def __init__(self, width: int) -> None:
        self._count = np.zeros(width)
        """Of each column's buckets, from its first value on."""
        self._usual, self._excess, self._missed, self._ages = np.zeros((4, width))
        self._absent = np.zeros(width)
        """The buckets since each column last had a value."""
        self._since = np.zeros((width, 2))
        """The instant at which each column's excess left zero."""
        self._outages = _Outages()

    def see(self, arrival: Arrival) -> Iterator[News]:
        for buckets in arrival.buckets:
            if buckets.recalled:
                continue
            gaps, count, had = buckets.gaps, len(buckets.rows), self._count > 0
            whole = gaps is None or bool((gaps == ~had).all())  # but for those that it never had
            if whole and not (self._outages.open or self._excess.any()):
                self._count += count if gaps is None else count * had
                if self._usual.any():
                    self._usual *= np.maximum(1 - count / self._count.clip(1, _USUAL_BUCKETS), 0)
            else:
                yield from self._see(buckets, arrival.sensitivity)

    def rearrange(self, columns: Rearrangement) -> Iterator[News]:
        for name in ("_count", "_usual", "_excess", "_missed", "_ages", "_absent"):
            setattr(self, name, columns.of(getattr(self, name)))
        self._since, outages = columns.of(self._since.T).T, self._outages
        for outage in (*outages.open, *outages.past):
            outage.trouble = columns.of_trouble(outage.trouble)
        for outage in [outage for outage in outages.open if not outage.columns]:
            outages.open.remove(outage)
            yield News(columns.now.row, replace(outage.trouble, ended=columns.now))

    def dismiss(self, found_row: int) -> None:
        for outage in (*self._outages.open, *self._outages.past):
            outage.dismissed |= outage.trouble.found.row == found_row

    def last_unwell(self, found_row: int) -> float:
        own = (o.trouble for o in self._outages.open if o.trouble.found.row == found_row)
        return max(((trouble.ended or trouble.found).row for trouble in own), default=0)

    def _see(self, buckets: Buckets, sensitivity: float) -> Iterator[News]:
        every = np.zeros_like(buckets.means) if buckets.gaps is None else buckets.gaps
        for gaps, row, time_s in zip(
            every, buckets.rows.tolist(), buckets.times_s.tolist(), strict=True
        ):
            now, told = Instant(int(row), time_s), np.zeros(len(gaps), bool)
            self._add(gaps, now)
            for outage in tuple(self._outages.open):
                told[outage.columns] = True
                yield from self._follow(outage, now)
            if self._excess.max() * sensitivity >= _LEAST_EXCESS:
                scores = sensitivity * self._excess / self._levels(buckets.size) * ~told
                if scores.max() >= 1:
                    yield self._begin(scores, now)
            learning = ~told & (self._count > 0)
            self._usual += (gaps - self._usual) / self._count.clip(1, _USUAL_BUCKETS) * learning

    def _add(self, gaps: Vector, now: Instant) -> None:
        self._count += (self._count > 0) | (gaps < 1)
        self._absent = (self._absent + 1) * (gaps == 1)
        self._since[self._excess == 0] = now
        over = (gaps - self._usual - _SLACK) * (self._count > WARM_UP)
        self._excess = np.maximum(self._excess + over, 0)
        rising = self._excess > 0
        self._ages, self._missed = (self._ages + 1) * rising, (self._missed + gaps) * rising

    def _levels(self, size: int) -> Vector:
        """An outage that was dismissed, or is its column's third, sets a precedent."""
        variance = self._usual * (1 - self._usual) / size
        levels: Vector = _LEAST_EXCESS + RARITY * variance / (2 * _SLACK)
        peaks = np.zeros((len(self._outages.past) + 3, len(levels)))
        for line, outage in zip(peaks, self._outages.past, strict=False):
            line[outage.columns] = outage.peak
            if outage.dismissed:
                levels = np.maximum(levels, _MARGIN * line)
        habits: Vector = np.sort(peaks, axis=0)[-3]
        return np.maximum(levels, _MARGIN * habits)

    def _begin(self, scores: Vector, now: Instant) -> News:
        """Columns that are halfway there are part of it."""
        columns = np.argsort(-scores, kind="stable")[: (scores >= 0.5).sum()]
        shares, seen = scores / scores[columns].sum(), self._missed / np.maximum(self._ages, 1)
        blamed = tuple(
            Blame(c, float(shares[c]), float(self._usual[c]), float(seen[c]))
            for c in columns.tolist()
        )
        row, time_s = self._since[columns[0]].tolist()
        outage = _Outage(EpisodeState(Instant(int(row), time_s), now, 1.0, blamed), 0.0)
        self._outages.open.append(outage)
        return News(now.row, replace(outage.trouble, blamed=blamed[:MAX_NAMED_COLUMNS]))

    def _follow(self, outage: _Outage, now: Instant) -> Iterator[News]:
        columns, outages = outage.columns, self._outages
        if (excess := float(self._excess[columns].max())) > outage.peak:
            outage.peak, outage.trouble = excess, replace(outage.trouble, ended=now)
        well = outage.peak - excess >= _CALM_BUCKETS * _SLACK or not excess
        # A new share of gaps may become normal, but the loss of a column never does.
        passing = self._absent[columns].max() >= _CALM_BUCKETS or excess < outage.peak
        if well or (self._ages[columns].max() >= _BUCKETS_TO_SETTLE and not passing):
            if not well:
                self._usual[columns] = self._missed[columns] / np.maximum(self._ages[columns], 1)
            self._excess[columns] = self._ages[columns] = self._missed[columns] = 0
            outages.open.remove(outage)
            outages.past = [*outages.past[-_REMEMBERED:], outage]
            blamed, ended = outage.trouble.blamed[:MAX_NAMED_COLUMNS], outage.trouble.ended or now
            yield News(
                now.row, replace(outage.trouble, blamed=blamed, ended=ended, settled=not well)
            )
