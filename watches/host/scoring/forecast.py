"""What a column was expected to be: as it lately was, as it usually is at this hour, or between.

So neither a daily edge nor a return to normal is news, and a lasting level soon stops being so.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector

DAY_S = 86_400.0
MOST_AT_ONCE = 64
_UNEXPLAINED = 3.0
_DAYS = 7
_MOST_SLOTS = 96


class Horizon(NamedTuple):
    """Sets the mean of the last `recent` buckets against that of the `before` before them."""

    recent: int
    before: int


Horizons = tuple[Horizon, Horizon]
HORIZONS = Horizon(2, 24), Horizon(12, 120)
SUDDEN, LASTING, CHANGE = range(3)
SLOW_HORIZONS = Horizon(1, 24), HORIZONS[LASTING]
"""For buckets so long that a fault may fit in one."""
REACH = sum(HORIZONS[LASTING]) - 1
"""How many earlier buckets a forecast reads."""
_NEAR = HORIZONS[LASTING].before


@dataclass(frozen=True, slots=True)
class Profile:
    """The usual range of each column in each slot of the day."""

    low: Matrix
    high: Matrix

    @classmethod
    def of(cls, means: Matrix, times_s: Vector, period_s: float) -> "Profile":
        """The median over the last days, stretched to the next slots: no clock is punctual."""
        slots = int(np.clip(round(DAY_S / max(period_s, 1.0)), 1, _MOST_SLOTS))
        ticks = (times_s // (DAY_S / slots)).astype(np.int64)
        lately = (ticks <= ticks[-1]) & (ticks > ticks[-1] - _DAYS * slots)
        means, ticks = means[lately], ticks[lately]
        overall = np.median(means[:: len(means) // 256 + 1], axis=0)
        if ticks[-1] - ticks[0] < slots:
            return cls(overall[None], overall[None])
        starts = np.flatnonzero(np.diff(ticks, prepend=ticks[0] - 1))
        sizes = np.diff(starts, append=len(ticks))[:, None]
        days = np.full((_DAYS * slots, means.shape[1]), np.inf)
        days[ticks[starts] % len(days)] = np.add.reduceat(means, starts) / sizes
        days = np.sort(days.reshape(_DAYS, slots, -1), axis=0)
        known, each = np.isfinite(days[:, :, 0]).sum(axis=0), np.arange(slots)
        middle = (days[(known - 1) // 2, each] + days[known // 2, each]) / 2
        usual = np.where(known[:, None] > 0, middle, overall)
        near = np.stack([np.roll(usual, shift, axis=0) for shift in (-1, 0, 1)])
        return cls(near.min(axis=0), near.max(axis=0))

    @property
    def is_daily(self) -> bool:
        return len(self.low) > 1

    def at(self, times_s: Vector) -> tuple[Matrix, Matrix]:
        slots = (times_s // (DAY_S / len(self.low))).astype(np.int64) % len(self.low)
        return self.low[slots], self.high[slots]


class Expectation(NamedTuple):
    """Each array is indexed by horizon, bucket and column."""

    seen: Matrix
    lately: Matrix
    usual_low: Matrix
    usual_high: Matrix

    def band(self, lately: Matrix) -> tuple[Matrix, Matrix]:
        return np.minimum(self.usual_low, lately), np.maximum(self.usual_high, lately)

    def deviations(self) -> Matrix:
        """How far each horizon is outside its band, and then the sudden horizon's `CHANGE`.

        A change counts only as far as some of it leaves the band, so a daily edge is none.
        """
        low, high = self.band(self.lately)
        outside = self.seen - np.minimum(np.maximum(self.seen, low), high)
        most = _UNEXPLAINED * np.abs(outside[:1])
        change = np.minimum(np.maximum(self.seen[:1] - self.lately[:1], -most), most)
        return np.concatenate([outside, change])


def forecast(means: Matrix, times_s: Vector, profile: Profile, horizons: Horizons) -> Expectation:
    """For all but the first `REACH` buckets."""
    if len(means) > REACH + MOST_AT_ONCE:
        starts = range(0, len(means) - REACH, MOST_AT_ONCE)
        spans = (slice(start, start + REACH + MOST_AT_ONCE) for start in starts)
        parts = (forecast(means[span], times_s[span], profile, horizons) for span in spans)
        return Expectation(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))
    count, (recent, before) = len(means) - REACH, _weights(horizons)
    recent, before = recent[:, :count, : len(means) - _NEAR], before[:, :count, : len(means)]
    low, high = profile.at(times_s[_NEAR:])
    return Expectation(recent @ means[_NEAR:], before @ means, recent @ low, recent @ high)


@cache
def _weights(horizons: Horizons) -> tuple[Matrix, Matrix]:
    ages = REACH + np.arange(MOST_AT_ONCE)[:, None] - np.arange(REACH + MOST_AT_ONCE)
    recent = [
        ((ages >= 0) & (ages < horizon.recent))[:, _NEAR:] / horizon.recent for horizon in horizons
    ]
    before = [
        ((ages >= horizon.recent) & (ages < sum(horizon))) / horizon.before for horizon in horizons
    ]
    return np.array(recent), np.array(before)
