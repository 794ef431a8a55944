"""Per-column transforms, which every node applies alike before a row enters its window."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector
from eigenwatch.system.errors import InputError

_LARGEST_LOG = 700.0
_REGAINED = 0.25
_TOO_FAST = 1.5
_ZEROS_IN_A_DIP = 5
"""A counter that stays at zero for longer is taken to be idle."""


class Transform(msgspec.Struct, frozen=True):
    """What is done to one column, in the order of the fields."""

    column: str
    rate: bool = False
    low: float | None = None
    high: float | None = None
    log1p: bool = False

    def __post_init__(self) -> None:
        given = [bound for bound in (self.low, self.high) if bound is not None]
        if not all(map(math.isfinite, given)) or (len(given) == 2 and given[0] >= given[1]):
            raise InputError(f"the bounds that clip {self.column!r} must be finite, and LOW < HIGH")

    @property
    def clips(self) -> bool:
        return self.low is not None or self.high is not None


class Transformer:
    """Transforms one stream of rows. The result does not depend on how it is cut into batches.

    >>> counter = np.array([[10.0], [13.0], [0.0], [19.0], [900.0]])
    >>> Transformer([Transform("sent", rate=True, high=100)], ["sent"]).apply(counter)[0].ravel()
    array([ nan,   3.,  nan,  nan, 100.])
    """

    def __init__(self, transforms: Sequence[Transform], columns: Sequence[str]) -> None:
        self._counters = {columns.index(t.column): _Counter() for t in transforms if t.rate}
        self._logged = [columns.index(t.column) for t in transforms if t.log1p]
        clips = [t for t in transforms if t.clips]
        self._clipped = [columns.index(t.column) for t in clips]
        self._lows = np.array([-np.inf if t.low is None else t.low for t in clips])
        self._highs = np.array([np.inf if t.high is None else t.high for t in clips])
        self._rows_seen = 0

    def apply(self, rows: Matrix, times_s: Vector | None = None) -> tuple[Matrix, int]:
        """The new rows, and how many were clipped. Without times, a rate is per row."""
        rows, clipped_rows = rows.copy(), 0
        if self._counters:
            when = self._rows_seen + np.arange(float(len(rows))) if times_s is None else times_s
            for position, counter in self._counters.items():
                rows[:, position] = counter.rates(rows[:, position], when)
        self._rows_seen += len(rows)
        if self._clipped:
            values = rows[:, self._clipped]
            clipped_rows = int(((values < self._lows) | (values > self._highs)).any(axis=1).sum())
            rows[:, self._clipped] = values.clip(self._lows, self._highs)
        if self._logged:
            rows[:, self._logged] = signed_log1p(rows[:, self._logged])
        return rows, clipped_rows

    def cleaned(self, rows: Matrix, times_s: Vector | None) -> Matrix:
        """The new rows as a node's intake has them, with NaN for each gap."""
        rows = self.apply(rows, times_s)[0]
        rows[np.abs(rows) > LARGEST_VALUE] = np.nan
        return rows


def signed_log1p(values: Matrix) -> Matrix:
    """Mirrored below zero, so that a negative value is not lost."""
    logged: Matrix = np.copysign(np.log1p(np.abs(values)), values)
    return logged


def unlogged(values: Vector) -> Vector:
    """The inverse of `signed_log1p`, which stays finite."""
    plain: Vector = np.copysign(np.expm1(np.minimum(np.abs(values), _LARGEST_LOG)), values)
    return plain


class _Counter:
    """A fall is a reset, or else a dip: a faulty reading, after which the count carries on."""

    def __init__(self) -> None:
        self._last_value = self._last_time = self._last_rate = math.nan
        self._peak = self._depth = math.nan
        """The value before the latest fall, and the size of that fall."""
        self._since_fall = math.inf
        self._fastest = 0.0

    def rates(self, values: Vector, times: Vector) -> Vector:
        """Readings of one time, as when times have lost their seconds, share the first's rate."""
        present, rates = np.isfinite(values), np.full(len(values), np.nan)
        values, times = values[present], times[present]
        with np.errstate(all="ignore"):
            first = np.diff(times, prepend=self._last_time) != 0
            found = self._rates(values[first], times[first]) if first.any() else ()
        found = np.append(self._last_rate, found)
        rates[present], self._last_rate = found[first.cumsum()], found[-1]
        return rates

    def _rates(self, values: Vector, times: Vector) -> Vector:
        """A fall has no rate: what was counted just before it is unknown."""
        before = np.append(self._last_value, values[:-1])
        rises, spans = values - before, np.diff(times, prepend=self._last_time)
        rates = np.where((rises >= 0) & (spans > 0), rises / spans, np.nan)
        self._last_value, self._last_time = values[-1], times[-1]

        readings = np.arange(len(values))
        fall = np.maximum.accumulate(np.where(rises < 0, readings, -1))
        peak = np.where(fall < 0, self._peak, before[fall])
        depth = np.where(fall < 0, self._depth, -rises[fall])
        since_fall = np.where(fall < 0, self._since_fall + 1 + readings, readings - fall)
        self._peak, self._depth, self._since_fall = peak[-1], depth[-1], since_fall[-1]

        # The end of a dip regains much of the fall at once, faster than the counter ever runs.
        regains = (before < peak) & (rises >= _REGAINED * depth)
        fastest = np.fmax.accumulate(np.fmax(np.where(regains, 0, rates), self._fastest))
        self._fastest = fastest[-1]
        ends_dip = regains & (rates > _TOO_FAST * fastest)
        in_dip = (values == 0) & (since_fall <= _ZEROS_IN_A_DIP)
        return np.where(ends_dip | in_dip, np.nan, rates)
