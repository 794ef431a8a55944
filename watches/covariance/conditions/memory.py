"""Past moments, which say what is no news. Their size is bounded, however many models come."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.comparison import ratios
from eigenwatch.watches.covariance.whitened import Floor, gauge_floor

SLOTS_PER_SPAN = 16
MEMORY_SPANS = 1_000
_LEAST_SURGE = 1.5
"""As a ratio. Less is wandering, which must not hide a later collapse."""
_HABIT_FRACTION = 0.5
_HABIT_CAP = 10.0
"""In units of a column's present variance, so that one wild value cannot deafen it."""
_ARCHIVE_VALUES = 1 << 21
_ARCHIVE_MODELS = 8, 256


@dataclass(slots=True)
class _Habits:
    """What each column's variance has done since some time."""

    since: float
    lowest: Vector
    highest: Vector
    surge: Vector
    gauge: Vector

    @classmethod
    def begin(cls, time: float, moments: Moments) -> "_Habits":
        variances = moments.variances
        return cls(time, variances, variances, np.zeros_like(variances), gauge_floor(moments))

    def add(self, moments: Moments) -> None:
        variances = moments.variances
        self.lowest = np.minimum(self.lowest, variances)
        self.highest = np.maximum(self.highest, variances)
        surging = variances > _LEAST_SURGE * self.lowest
        self.surge = np.maximum(self.surge, surging * (variances - self.lowest))
        self.gauge = np.where((gauge := gauge_floor(moments)) > 0, gauge, self.gauge)


class PastMoments(msgspec.Struct):
    """What outlives a restart."""

    archive: list[tuple[float, Moments]] = []
    habits: list[_Habits] = []
    """Begun half the memory apart, so that the older can be dropped whole."""


class RecentMoments:
    """The last span in slots of equal length, and the time before it ever more thinly.

    A column that has surged before is allowed half that surge. And a fall counts only below
    every remembered level: otherwise each burst would return as an echo when it left the window.
    """

    def __init__(self, floor: Floor, past: PastMoments, present: Moments | None = None) -> None:
        self._floor, self._past = floor, past
        self._recent: list[tuple[float, Moments]] = []
        self._present = present

    def add(self, time: float, moments: Moments, span: float) -> None:
        """The last model of a slot stands for it."""
        slot = span / SLOTS_PER_SPAN
        if present := self._present:
            self._present = None
            self.add(time - 2 * span, present, span)
        if len(self._recent) > 1 and self._recent[-1][0] // slot == time // slot:
            self._recent.pop()
        self._recent.append((time, moments))
        if len(self._recent) == 1:
            self._remember(time, moments, span)

    def span_ago(self, time: float, span: float) -> tuple[Moments, Floor]:
        """The model in force then, and a floor that allows for each column's habits."""
        while len(self._recent) > 1 and self._recent[1][0] <= time - span:
            del self._recent[0]
            self._remember(*self._recent[0], span)
        before, habits = self._recent[0][1], self._past.habits[0]
        variances = before.variances
        habit = _HABIT_FRACTION * np.minimum(habits.surge, habits.highest - variances)
        habit = np.where(variances > 0, np.minimum(habit, _HABIT_CAP * variances), habit)
        return before, self._floor.at_least(np.maximum(habit, habits.gauge))

    def severities(self, before: Moments, after: Moments, floor: Floor) -> tuple[float, float]:
        """The largest rise, and the largest fall below every remembered level."""
        diagonal = floor.of(before)
        found = ratios(before, after, diagonal)
        if found.fall <= max(found.rise, 0.0):
            return max(found.rise, 0.0), 0.0
        along, known = found.falling, (before, *(moments for _, moments in self._past.archive))
        lowest = min(float(along @ moments.scatter @ along) / moments.count for moments in known)
        lowest = max(lowest, 0.0) + float(along @ (diagonal * along))
        return max(found.rise, 0.0), max(found.fall + math.log(lowest), 0.0)

    def restate(self, for_new_members: Callable[[Moments], Moments]) -> None:
        """Models of different nodes cannot be compared as they are."""
        self._present = self._present and for_new_members(self._present)
        self._recent = [(time, for_new_members(moments)) for time, moments in self._recent]

    def forget(self) -> None:
        self._recent, self._present, self._past.archive, self._past.habits = [], None, [], []

    def _remember(self, time: float, moments: Moments, span: float) -> None:
        if not self._past.habits or time - self._past.habits[-1].since > MEMORY_SPANS * span / 2:
            self._past.habits = [*self._past.habits[-1:], _Habits.begin(time, moments)]
        for habits in self._past.habits:
            habits.add(moments)
        archive, (fewest, most) = self._past.archive, _ARCHIVE_MODELS
        if not archive or time - archive[-1][0] >= span:
            archive.append((time, moments))
        if len(archive) > min(max(_ARCHIVE_VALUES // moments.scatter.size, fewest), most):
            times = np.array([when for when, _ in archive])
            gaps_for_their_age = (times[2:] - times[:-2]) / (time - times[:-2])
            del archive[1 + int(gaps_for_their_age.argmin())]
