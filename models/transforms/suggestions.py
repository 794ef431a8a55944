"""Which transforms the warm-up rows call for."""

import math
import shlex
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.transforms.columns import Transform

_MOST_ROWS = 2_048
_FEWEST_ROWS = 30
_MOST_RESETS = 0.02
_FEWEST_RISES = 0.25
_LONG_TAIL_SKEW = 2.0
"""Once the outer percents are trimmed, an exponential has 1.6 and a standard lognormal 2.7."""
_WILD_RANGES = 10
_CLIP_RANGES = 2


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
    if counters := [s.column for s in listed if s.rate]:
        yield f"Counters only rise, so no model would last. Try --rate {_names(counters)}"
    if skewed := [s.column for s in listed if s.log1p]:
        yield f"A long tail makes every large value move the model. Try --log1p {_names(skewed)}"
    bounds = (shlex.quote(f"{s.column}={s.low:.15g}:{s.high:.15g}") for s in listed if s.clips)
    if flags := " ".join(f"--clip {bound}" for bound in bounds):
        yield f"A wild value can hide a later shift. If these bounds suit every node, try {flags}"


def _names(columns: Sequence[str]) -> str:
    return shlex.quote(",".join(f'"{name}"' if "," in name else name for name in columns))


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
