"""Times on a zone's clocks, as seconds since 1970."""

import math
from datetime import datetime, timedelta, tzinfo

import numpy as np

from eigenwatch.models.arrays import Vector

_ORIGIN = datetime(1970, 1, 1)
_DAY_S = 86_400
_DISORDER = 0.25
"""A row may be late by this share of the repeated hour, and still belong to its first pass."""


def repeated_hour(times_s: Vector) -> int | None:
    """The first row at which times step back as clocks do when summer time ends."""
    hours = times_s // 3_600
    for row in np.flatnonzero((np.diff(times_s) <= -1_800) & (np.diff(hours) == 0)).tolist():
        time = np.datetime64(int(hours[row]), "h").item()
        on_sunday_night = isinstance(time, datetime) and time.weekday() == 6 and time.hour < 4
        if on_sunday_night and time.month in (4, 10, 11):
            return int(row + 1)
    return None


class LocalClock:
    """When clocks go back an hour comes twice, and the order of the rows tells which is meant."""

    def __init__(self, zone: tzinfo) -> None:
        self.merged = False
        """Whether rows filled a repeated hour's first pass and skipped its second, as if sorted."""
        self._zone = zone
        self._awaited_s = math.inf
        """While rows are in the first pass, the last one's time in the second."""
        self._last_s = -math.inf
        self._step_s = 0.0
        self._rows_at_last = self._rows_per_time = 0

    def instants(self, local_s: Vector) -> Vector:
        """NaN for a time that the clocks skipped."""
        minutes, of_row = np.unique(local_s // 60, return_inverse=True)
        offsets_s = np.array([self._offsets_s(minute) for minute in minutes.tolist()])[of_row]
        early_s, late_s = (local_s[:, None] - offsets_s.reshape(-1, 2)).T
        # Where summer time begins at midnight, a bare date still names its day.
        times_s = np.where((early_s > late_s) & (local_s % _DAY_S != 0), np.nan, early_s)
        seen = 0
        for row in np.flatnonzero(early_s < late_s).tolist():
            self._see(times_s[seen:row])
            times_s[row], seen = self._choose(early_s[row], late_s[row]), row
            self._await_second_pass(times_s[row], late_s[row])
        self._see(times_s[seen:])
        return times_s

    def _offsets_s(self, minute: float) -> list[float]:
        try:
            time = _ORIGIN + timedelta(minutes=minute)
            offsets = (self._zone.utcoffset(time.replace(fold=fold)) for fold in (0, 1))
            return [(offset or timedelta()).total_seconds() for offset in offsets]
        except (ValueError, OverflowError):
            return [0.0, 0.0]

    def _choose(self, early_s: float, late_s: float) -> float:
        repeated_s = late_s - early_s
        if early_s == self._last_s:  # hourly rows never step back, but a time comes twice as often
            again = self._step_s == repeated_s and self._rows_at_last >= self._rows_per_time
            return late_s if again else early_s
        earliest_s = self._last_s - _DISORDER * repeated_s
        return late_s if early_s <= earliest_s < late_s else early_s

    def _await_second_pass(self, time_s: float, late_s: float) -> None:
        if time_s == late_s:
            self._awaited_s = math.inf
        elif time_s != self._last_s:  # rows an hour or more apart may rightly miss a pass
            frequent = 0 < time_s - self._last_s < late_s - time_s
            self._awaited_s = late_s if frequent else math.inf

    def _see(self, times_s: Vector) -> None:
        """Keep the last time, the step up to it, and how many rows it and the one before have."""
        times_s = times_s[np.isfinite(times_s)]
        self.merged |= bool((times_s > self._awaited_s).any())
        starts = np.flatnonzero(np.diff(times_s, prepend=np.nan) != 0)[-3:]
        for start, end in zip(starts, [*starts[1:], len(times_s)], strict=False):
            if (time_s := float(times_s[start])) != self._last_s:
                self._step_s, self._rows_per_time = time_s - self._last_s, self._rows_at_last
                self._last_s, self._rows_at_last = time_s, 0
            self._rows_at_last += end - start
