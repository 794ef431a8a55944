"""What each column did in each half hour of the last weeks, and so what is usual at this time."""

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.models.checkpointed import Arrays, Checkpointed
from eigenwatch.watches.host import constants
from eigenwatch.watches.host.detector import Rearrangement
from eigenwatch.watches.host.scoring.signals import median, middles

DAY_S = 86_400.0
SLOT_S = 1_800.0
SUDDEN, LASTING = range(2)
"""The two views of a column. Arrays go by side (up, then down) before they go by view."""
_SLOTS, _WEEK = 48, 7
_NEAR = 2
"""Slots to either side that count as the same time: jobs run late, and clocks change."""
_MOST = 0.9


class Rhythm(Checkpointed):
    kept = "_today", "_known"
    usual: Matrix
    """The low and the high end of each column's usual level, by view and slot of the day."""
    day_to_day: Vector
    """How much the ends of its usual level differ from one day to the next."""

    def __init__(self, width: int) -> None:
        self._today = self._known = 0
        self._days = np.zeros((constants.DAYS, 2, 2, _SLOTS, width))
        """Today first: by side, the furthest change and level in each slot. Down counts as up."""
        self._faulty = np.zeros((constants.DAYS, _SLOTS, width), bool)
        self._habits: Matrix | None = None
        """The deviations that are excused: by side, view, slot of the week, and column."""

    def note(self, times_s: Vector, changes: Matrix, levels: Matrix, faulty: Mask) -> None:
        """These buckets replace what was known of their slots."""
        ticks, today = times_s // SLOT_S, int(median(times_s[-constants.LASTING :]) // DAY_S)
        starts = np.flatnonzero(np.diff(ticks, prepend=np.nan))
        ages = today - ticks[starts] // _SLOTS
        taken = (ages >= 0) & (ages < len(self._days))
        days, slots = ages[taken].astype(np.intp), slots_of(times_s[starts][taken])
        self._turn_to(today, days.max())
        values = np.stack([changes, levels], axis=1)
        furthest = np.fmax.reduceat(values, starts), -np.fmin.reduceat(values, starts)
        self._days[days, :, :, slots] = np.stack(furthest, axis=1)[taken]
        self._faulty[days, slots] = np.logical_or.reduceat(faulty, starts)[taken]

    def learn(self, centres: Vector, steady: Mask) -> tuple[Matrix, Mask]:
        """Returns the peaks that are no habit, by side, view, slot and column, and the faults."""
        self._learn_levels(centres)
        peaks, (low, high) = self._days[: self._known].copy(), self.usual[:, LASTING]
        peaks[:, :, LASTING] -= high, -low
        near, width = _near(np.maximum(peaks, 0)), len(centres)
        weekdays = (self._today - np.arange(self._known)) % _WEEK
        habits = np.zeros((2, 2, _WEEK * _SLOTS, width))
        # A bursty column has bursts at every hour, and they are in its record.
        daily = _outstanding(_repeated(near[: _WEEK + 1, :, SUDDEN])) * steady
        habits[:, SUDDEN] = np.tile(daily, (_WEEK, 1))
        if self._known > _WEEK:
            weekly = [_repeated(near[weekdays == day, :, LASTING]) for day in range(_WEEK)]
            habits[:, LASTING] = _outstanding(np.concatenate(weekly, axis=1))
        habits *= constants.FURTHER
        self._habits, peaks = habits if habits.any() else None, np.moveaxis(peaks, 0, 2)
        peaks = peaks * (peaks > habits.reshape(2, 2, _WEEK, _SLOTS, width)[:, :, weekdays])
        return peaks.reshape(2, 2, -1, width), self._faulty[: self._known].reshape(-1, width)

    def at(self, times_s: Vector) -> tuple[Matrix, Matrix | None]:
        """For each time, the usual level's two ends, and the habits."""
        slots = slots_of(times_s, _WEEK)
        habits = None if self._habits is None else self._habits.take(slots, axis=2)
        return self.usual.take(slots, axis=2, mode="wrap"), habits

    def levels(self) -> tuple[Vector, Matrix, Mask]:
        """Oldest first: each slot's start, the middle of each column's levels, and the faults."""
        high, low = np.moveaxis(self._days[: self._known][::-1, :, LASTING], 1, 0)
        first_s = (self._today + 1 - self._known) * DAY_S
        starts_s = first_s + SLOT_S * np.arange(self._known * _SLOTS, dtype=float)
        faulty = self._faulty[: self._known][::-1].reshape(-1, high.shape[-1])
        return starts_s, (high - low).reshape(faulty.shape) / 2, faulty

    def rearrange(self, columns: Rearrangement) -> None:
        self._days, self._faulty = columns.of(self._days, np.nan), columns.of(self._faulty)

    def long_arrays(self) -> Arrays:
        return {"days": self._days[: self._known], "faulty": self._faulty[: self._known]}

    def _learn_levels(self, centres: Vector) -> None:
        week = self._days[: self._known][: _WEEK + 1, :, LASTING]
        _, ends, days = middles(np.sort(_near(week), axis=0))
        high, low, days = ends[0], -ends[1], days[0]
        # One day may have been a bad one. It excuses a sudden change, but sets no level.
        unsure = np.where(days > 1, np.nan, centres)
        low, high = np.fmin(low, unsure), np.fmax(high, unsure)
        daily = (days > 1).sum(axis=0) > _MOST * (days > 0).sum(axis=0)
        slack = constants.SLACK * np.maximum(high - low - median(high - low), 0)
        levels = np.where(daily, [low - slack, high + slack], centres)
        self.usual = np.stack([[low, high], levels], axis=1)
        changes = np.abs(np.diff(week[:, 0], axis=0, prepend=np.nan)).reshape(-1, len(centres))
        # A few days fit their own rhythm well, and say little of the next.
        self.day_to_day = np.where(daily, median(changes), 0) / (1 - 1 / median(days).clip(2))

    def _turn_to(self, today: int, oldest: int) -> None:
        """A clock may also be set back."""
        ages = np.arange(self._known) + float(today - self._today)
        kept = np.flatnonzero((ages >= 0) & (ages < len(self._days)))
        places = ages[kept].astype(np.intp)
        self._today, self._known = today, int(places.max(initial=oldest)) + 1
        for table, unknown in (self._days, np.nan), (self._faulty, False):
            days, table[: self._known] = table[kept], unknown
            table[places] = days


def slots_of(times_s: Vector | float, days: int = 1) -> NDArray[np.intp]:
    return np.asarray(times_s // SLOT_S % (days * _SLOTS), np.intp)


def _near(by_slot: Matrix) -> Matrix:
    around = by_slot.take(np.arange(-_NEAR, _SLOTS + _NEAR), axis=-2, mode="wrap")
    for shift in range(2 * _NEAR + 1):
        by_slot = np.fmax(by_slot, around[..., shift : shift + _SLOTS, :])
    return by_slot


def _repeated(by_day: Matrix) -> Matrix:
    """What was reached on most of these days, and on two at least."""
    reached, _, days = middles(np.sort(by_day, axis=0))
    return np.where(days > 1, reached, np.nan)


def _outstanding(peaks: Matrix) -> Matrix:
    return np.where(peaks > constants.HABIT * median(peaks.max(axis=0)), peaks, 0)
