"""Per-column transforms, which every node applies alike, and which its first rows may suggest."""

import math
import shlex
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import join_names

_LARGEST_LOG = 700.0
_REGAINED = 0.25
_TOO_FAST = 1.5
_ZEROS_IN_A_DIP = 5
"""A counter that stays at zero for longer is taken to be idle."""

_MOST_ROWS = 2_048
_FEWEST_ROWS = 30
_MOST_RESETS = 0.02
_FEWEST_RISES = 0.25
_LONG_TAIL_SKEW = 2.0
"""Once the outer percents are trimmed, an exponential has 1.6 and a standard lognormal 2.7."""
_WILD_RANGES = 10
_CLIP_RANGES = 2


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


class WarmUpRows:
    """A node's first complete rows, as they entered its window."""

    def __init__(self, window: int) -> None:
        self._wanted = max(min(window, _MOST_ROWS), _FEWEST_ROWS)
        self._pieces: list[Matrix] = []
        self._held = 0

    def add(self, rows: Matrix) -> None:
        if len(taken := rows[: self._wanted - self._held]):
            self._pieces.append(taken.copy())
            self._held += len(taken)

    def suffices(self, warm: bool) -> bool:
        return self._held >= (_FEWEST_ROWS if warm else self._wanted)

    def suggest(self, columns: Sequence[str], applied: Sequence[Transform]) -> list[Transform]:
        """At most one more step for each column."""
        done = {transform.column: transform for transform in applied}
        steps = (
            _next_step(values, done.get(column, Transform(column)))
            for column, values in zip(columns, np.concatenate(self._pieces).T, strict=True)
        )
        return [step for step in steps if step]


def _next_step(values: Vector, done: Transform) -> Transform | None:
    if done.log1p:
        return None
    if not done.rate and _only_rises(values):
        return Transform(done.column, rate=True)
    ordered, trimmed = np.sort(values), len(values) // 100 + 1
    low, high = float(ordered[trimmed]), float(ordered[-1 - trimmed])
    if low >= 0 and _log_would_help(values.clip(low, high)):
        return Transform(done.column, log1p=True)
    if ordered[len(values) // 4] == ordered[3 * len(values) // 4]:
        return None  # rare events, such as rain: clipping would take the signal with the noise
    wild = max(low - ordered[0], ordered[-1] - high) > _WILD_RANGES * (high - low)
    return _clip_around(done.column, low, high) if wild and not done.clips else None


def describe(suggestions: Iterable[Transform]) -> Iterator[str]:
    """One sentence for each kind of step, ending in the flag that takes it."""
    listed = list(suggestions)
    if counters := _quoted(s.column for s in listed if s.rate):
        yield f"Counters only rise, so no model would last. Try --rate {counters}"
    if skewed := _quoted(s.column for s in listed if s.log1p):
        yield f"A long tail makes every large value move the model. Try --log1p {skewed}"
    bounds = (shlex.quote(f"{s.column}={s.low:.15g}:{s.high:.15g}") for s in listed if s.clips)
    if flags := " ".join(f"--clip {bound}" for bound in bounds):
        yield f"A wild value can hide a later shift. If these bounds suit every node, try {flags}"


def _quoted(columns: Iterable[str]) -> str:
    return (names := join_names(columns)) and shlex.quote(names)


def _only_rises(values: Vector) -> bool:
    steps = np.diff(values)
    return bool((steps < 0).mean() <= _MOST_RESETS and (steps > 0).mean() >= _FEWEST_RISES)


def _log_would_help(values: Vector) -> bool:
    skew = _skew(values)
    return skew > _LONG_TAIL_SKEW and _skew(np.log1p(values)) < 2 / 3 * skew


def _skew(values: Vector) -> float:
    centred = values - values.mean()
    centred /= np.abs(centred).max() or 1
    squares = centred * centred
    return float((squares * centred).mean() / (squares.mean() or 1) ** 1.5)


def _clip_around(column: str, low: float, high: float) -> Transform:
    """Wide enough to let a real shift through, in round numbers."""
    margin = _CLIP_RANGES * (high - low)
    digits = -math.floor(math.log10(margin))
    return Transform(column, low=round(low - margin, digits), high=round(high + margin, digits))
