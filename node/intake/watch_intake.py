"""One watch's rows on their way into the window: transformed, or skipped and counted."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector
from eigenwatch.models.checkpointed import Arrays, learned_by, recall
from eigenwatch.models.statistic import ShrinkingWindow
from eigenwatch.models.transforms.columns import Transform, Transformer
from eigenwatch.models.windows.timed import TimedWindow
from eigenwatch.protocol.monitor.node_monitor import Memory
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import Count, IntakeStatus
from eigenwatch.protocol.wire.forms import digest_of
from eigenwatch.watches.host.host import Host
from eigenwatch.watches.host.self_check import SelfCheck

_AGINGS_PER_SPAN = 200
"""An idle node wakes no more often than this to let rows go."""


def stall_rows(window: int) -> int:
    """How many skipped rows in a row raise a warning: a tenth of the window, within reason."""
    return min(window, max(10, min(window // 10, 1_000)))


class Intake:
    def __init__(self, watch: Watch, host: Host | None = None) -> None:
        self.watch, self._host = watch, host or Host()
        self._open_window(ready=not watch.needs_warm_up)
        self.rows = self.skipped = self.clipped = 0
        self.deadline_s = math.inf
        """When to call `age` next."""
        self.self_check = SelfCheck(watch, self._host) if watch.comparison else None
        self._transformer = Transformer(watch.transforms, watch.labels)
        self._sample = watch.advice()
        self._suggestions: tuple[Transform, ...] = ()
        self._full_at_s = math.inf
        self._missing = np.zeros(len(watch.labels), np.int64)
        self._skipped_run = 0
        self._missing_runs = np.zeros(len(watch.labels), np.int64)

    def serve(self, watch: Watch, now_s: float) -> None:
        """Go on under a watch that reads the same rows, though it may sum them in another way."""
        before, self.watch = self.watch, watch
        if self.self_check:
            self.self_check.serve(watch)
        if digest_of(watch) != digest_of(before):
            portions = self.memory.window.rows()
            times_s = None if self.timed is None else self.timed.times_s(now_s)
            self._open_window(self.memory.ready)
            self.restore(portions, times_s, self.status())

    def push(
        self, rows: Matrix, times_s: Vector | None = None, arrivals_s: Vector | None = None
    ) -> None:
        """`times_s` dates the rows. A window by time goes by `arrivals_s`, or the next `age`."""
        if not len(rows):
            return
        if self.watch.transforms:
            rows, clipped = self._transformer.apply(rows, times_s)
            self.clipped += clipped
        self.rows += len(rows)
        if not (whole := _surely_complete(rows)):
            rows = np.where(np.abs(rows) <= LARGEST_VALUE, rows, np.nan)
        if self.self_check:
            self.self_check.see(rows, times_s, whole)
        if whole:
            self._skipped_run = 0
            self._missing_runs[:] = 0
        else:
            complete = self._count_incomplete(rows)
            rows, arrivals_s = rows[complete], None if arrivals_s is None else arrivals_s[complete]
        self._store(rows, arrivals_s)
        self.memory.ready |= self.rows >= self.watch.window
        if self._sample:
            self._sample.add(rows)
            self._review_sample()

    def pass_over(self, rows: Matrix) -> None:
        """Rows that a restored window already holds. The next rate starts from the last."""
        if self.watch.transforms and len(rows):
            self._transformer.apply(rows)

    def age(self, now_s: float) -> bool:
        """Move a window by time on, and say whether rows left it."""
        if self.timed is None:
            return False
        changed = self.timed.age(now_s)
        self._full_at_s = min(self._full_at_s, now_s + self.timed.span_s)
        if now_s >= self._full_at_s:
            self.end_warm_up()
        self.deadline_s = max(self.next_change_s, now_s + self.timed.span_s / _AGINGS_PER_SPAN)
        return changed

    @property
    def next_change_s(self) -> float:
        """When time alone next changes anything."""
        if self.timed is None:
            return math.inf
        return min(self.timed.expiry_s, math.inf if self.memory.ready else self._full_at_s)

    def end_warm_up(self) -> None:
        self.memory.ready = True
        self._review_sample()

    def restore(
        self, portions: Iterable[Matrix], times_s: Vector | None, status: IntakeStatus
    ) -> None:
        """Take up where a checkpoint left off."""
        for rows in portions:
            self._store(rows, None if times_s is None else times_s[: len(rows)])
            times_s = None if times_s is None else times_s[len(rows) :]
        self.memory.ready, self.rows, self.skipped = status.ready, status.rows, status.skipped
        self.clipped, self._suggestions = status.clipped, status.suggestions
        if status.ready:
            self._sample = None
        self._skipped_run = status.stalled
        self._missing_runs[:] = [status.stalled * (n in status.empty) for n in self.watch.labels]
        missing = {count.name: count.value for count in status.missing}
        self._missing[:] = [missing.get(label, 0) for label in self.watch.labels]

    def learned(self) -> Arrays:
        """What its detectors know, for a checkpoint."""
        return learned_by(self.self_check) if self.self_check else {}

    def recall(self, learned: Arrays) -> bool:
        """False if detectors must start afresh, as on what another release learned."""
        if self.self_check:
            check = SelfCheck(self.watch, self._host)
            try:
                recall(check, learned)
            except ValueError:
                return False
            self.self_check = check
        return True

    @property
    def stalled(self) -> bool:
        """Whether the window has stopped moving although rows arrive."""
        never_complete = self.memory.ready and 0 < self.rows == self.skipped
        return never_complete or self._skipped_run >= stall_rows(self.watch.window)

    @property
    def health(self) -> object:
        """The coordinator is told when this changes."""
        return self.memory.ready, self.stalled, self._idle, self._crowded, self._suggestions

    def steady_for(self, coming: Matrix) -> int:
        """How many of these rows, which hold NaN for a gap, surely leave its health as it is."""
        if self._sample or self.stalled or not self.memory.ready:
            return 0
        spare = stall_rows(self.watch.window) - self._skipped_run - 1
        return spare if spare < len(coming) and np.isnan(coming).any() else len(coming)

    def status(self) -> IntakeStatus:
        labels = self.watch.labels
        missing = {label: int(n) for label, n in zip(labels, self._missing, strict=True) if n}
        enough = min(stall_rows(self.watch.window), self._skipped_run)
        empty = [labels[i] for i in np.flatnonzero(self._missing_runs >= enough)]
        return IntakeStatus(
            self.memory.ready,
            self.rows,
            self.skipped,
            tuple(Count(label, count) for label, count in missing.items()),
            self._skipped_run if self.stalled else 0,
            tuple(dict.fromkeys(empty)) if self.stalled else (),
            self.clipped,
            self._suggestions,
            self._idle,
            self._crowded,
        )

    @property
    def _idle(self) -> bool:
        return self.timed is not None and self.memory.ready and not len(self.timed)

    @property
    def _crowded(self) -> bool:
        return self.timed is not None and self.timed.crowded_out > 0

    def _open_window(self, ready: bool) -> None:
        watch = self.watch
        window = watch.statistic.window(watch.window)
        self.timed: TimedWindow | None = None
        if watch.span_s:
            assert isinstance(window, ShrinkingWindow)
            self.timed = TimedWindow(window, watch.window, watch.span_s)
        self.memory = Memory(window if self.timed is None else self.timed, ready)

    def _store(self, rows: Matrix, times_s: Vector | None) -> None:
        if self.timed is None:
            self.memory.window.push(rows)
        else:
            self.timed.push(rows, times_s)

    def _review_sample(self) -> None:
        if self._sample and self._sample.suffices(self.memory.ready):
            found = self._sample.suggest(self.watch.labels, self.watch.transforms)
            self._suggestions = tuple(found)
            self._sample = None

    def _count_incomplete(self, rows: Matrix) -> NDArray[np.bool_]:
        """Returns which rows are complete."""
        present = ~np.isnan(rows)
        complete: NDArray[np.bool_] = np.logical_and.reduce(present, axis=1)
        self.skipped += len(rows) - int(complete.sum())
        self._missing += len(rows) - present.sum(axis=0)
        self._missing_runs = np.where(
            present.any(axis=0), present[::-1].argmax(axis=0), self._missing_runs + len(rows)
        )
        self._skipped_run = (
            int(complete[::-1].argmax()) if complete.any() else self._skipped_run + len(rows)
        )
        return complete


def _surely_complete(rows: Matrix) -> bool:
    """One pass over the values. NaN fails the comparison, and so does an overflow."""
    values = rows.ravel("K")
    with np.errstate(all="ignore"):
        return bool(values @ values < LARGEST_VALUE**2)
