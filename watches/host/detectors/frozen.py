"""A host that repeats one row, for twice as long as it ever has, and for at least a bucket."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Mask, Matrix
from eigenwatch.watches.host.detector import (
    Arrival,
    EpisodeState,
    FaultDetector,
    Instant,
    News,
    Rearrangement,
)
from eigenwatch.watches.host.messages import FROZEN

_LEAST_REPEATS = 32
_CHANGES_TO_LEARN = 100
_STRIDE = _LEAST_REPEATS // 4
"""Any run that could raise the bar holds two rows this far apart."""
_REMEMBERED = 16


@dataclass(slots=True)
class _Runs:
    began: Instant = Instant(1, 0.0)
    """The first row of the present run of equal rows."""
    longest: int = 0
    changes: int = 0
    trouble: EpisodeState | None = None
    told: dict[int, int] = field(default_factory=dict)
    """The lengths of the runs that paged, by the row at which they did."""


class Frozen(FaultDetector):
    kind = FROZEN
    needs_buckets = False
    kept = "_last", "_runs"

    def __init__(self, width: int) -> None:
        self._last = np.full(width, np.nan)
        self._runs = _Runs()

    def see(self, arrival: Arrival) -> Iterable[News]:
        rows, runs = arrival.rows, self._runs
        # No run in so few rows could matter.
        brief = len(rows) <= max(arrival.bucket_rows // 2, 1) and runs.began.row == arrival.read
        before = rows[-2] if len(rows) > 1 else self._last
        if brief and any(
            abs(a - b) > 0 for a, b in zip(rows[-1].tolist(), before.tolist(), strict=True)
        ):
            runs.began, runs.changes = arrival.instant(len(rows) - 1), runs.changes + len(rows)
            self._last = rows[-1].copy()
            return ()
        return self._follow_runs(arrival)

    def _follow_runs(self, arrival: Arrival) -> Iterator[News]:
        rows, runs = arrival.rows, self._runs
        for first, last in _stretches_of_change(rows, self._last):
            yield from self._repeat_until(arrival, first)
            yield from self._end_run(arrival, first)
            runs.began, runs.changes = arrival.instant(last), runs.changes + last - first + 1
        yield from self._repeat_until(arrival, len(rows))
        self._last[:] = rows[-1]

    def dismiss(self, found_row: int) -> None:
        runs = self._runs
        if found_row in runs.told:
            runs.longest = max(runs.longest, runs.told[found_row])

    def rearrange(self, columns: Rearrangement) -> Iterable[News]:
        self._last = columns.of(self._last, np.nan)
        return ()

    def _repeat_until(self, arrival: Arrival, end: int) -> Iterator[News]:
        runs = self._runs
        repeats = max(_LEAST_REPEATS, arrival.bucket_rows, 2 * runs.longest)
        due = runs.began.row + repeats - arrival.read - 2
        if runs.trouble is None and due < end and runs.changes >= _CHANGES_TO_LEARN:
            runs.trouble = EpisodeState(runs.began, arrival.instant(max(due, 0)))
            yield News(runs.trouble.found.row, runs.trouble)
        if runs.trouble:
            runs.told[runs.trouble.found.row] = arrival.read + end + 1 - runs.began.row

    def _end_run(self, arrival: Arrival, end: int) -> Iterator[News]:
        runs = self._runs
        if runs.trouble is None:
            runs.longest = max(runs.longest, arrival.read + end + 1 - runs.began.row)
            return
        yield News(arrival.read + end + 1, replace(runs.trouble, ended=arrival.instant(end)))
        runs.trouble, runs.told = None, dict(list(runs.told.items())[-_REMEMBERED:])
        if len(runs.told) > 2:  # one outage sets no precedent, but a habit does
            runs.longest = max(runs.longest, sorted(runs.told.values())[-3])


def _stretches_of_change(rows: Matrix, before: Matrix) -> list[tuple[int, int]]:
    """The first and last of each stretch of rows in which no run is long enough to matter."""
    if len(rows) > 4 * _STRIDE and _all_differ(rows[::_STRIDE]):
        head, tail = rows[: _STRIDE + 1], rows[-2 * _STRIDE - 1 :]
        first = _changed(np.concatenate([before[None], head]))[0]
        return [(int(first), len(rows) - 2 * _STRIDE + int(_changed(tail)[-1]))]
    changed = _changed(np.concatenate([before[None], rows]))
    if len(changed) == len(rows):
        return [(0, len(rows) - 1)]
    breaks = np.flatnonzero(np.diff(changed) >= _STRIDE)
    firsts = np.append(changed[:1], changed[breaks + 1])
    lasts = np.append(changed[breaks], changed[-1:])
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


def _changed(rows: Matrix) -> NDArray[np.intp]:
    """Which rows differ from the next."""
    return np.flatnonzero(_differ(rows[1:], rows[:-1]).any(axis=1))


def _differ(rows: Matrix, others: Matrix) -> Mask:
    """A column that is missing from both does not. Rows that are empty are left to the gaps."""
    differ: Mask = rows != others
    if differ.all():
        return differ
    missing = np.isnan(rows)
    return (differ & ~(missing & np.isnan(others))) | missing.all(axis=-1, keepdims=True)


def _all_differ(rows: Matrix) -> bool:
    """One lively column is enough to show it, and costs far less than all."""
    lively = rows[:, (np.abs(rows[0] - rows[1]) > 0).argmax()]
    return (
        bool((np.abs(lively[1:] - lively[:-1]) > 0).all()) or len(_changed(rows)) == len(rows) - 1
    )
