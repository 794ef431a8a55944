"""One watch's rows on their way into the window: transformed, or skipped and counted."""

import math
from collections.abc import Iterable

import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector
from eigenwatch.models.checkpointed import Arrays, learned_by, recall
from eigenwatch.models.transforms import Transform, Transformer
from eigenwatch.models.windows import RowTimes
from eigenwatch.node.intake.flow import Flow, Supply
from eigenwatch.protocol.monitor.node_monitor import Memory
from eigenwatch.protocol.monitor.watch import Host, Watch
from eigenwatch.protocol.tree import IntakeStatus, Settings
from eigenwatch.protocol.wire.forms import encode_record

_AGINGS_PER_SPAN = 200
"""An idle node wakes no more often than this to let rows go."""
_DRAINED = 0.1
"""The share of a window by time that may drain away before a starved host stops counting."""
_FLOW = "flow"


class Intake:
    def __init__(self, watch: Watch, host: Host | None = None) -> None:
        self.watch, self._host = watch, host or Host()
        self._open_window(ready=not watch.needs_warm_up)
        self.flow, self.clipped = Flow(watch), 0
        self.deadline_s = math.inf
        """When to call `age` next."""
        self.self_check = watch.host_check(self._host)
        self._transformer = Transformer(watch.transforms, watch.labels)
        self._sample = watch.advice()
        self._suggestions: tuple[Transform, ...] = ()
        self._full_at_s = math.inf

    @property
    def rows(self) -> int:
        return self.flow.rows

    def serve(self, watch: Watch, now_s: float) -> "Intake":
        """The intake for a changed watch: this one if it reads the same rows, or else its heir."""
        if not watch.same_rows(self.watch):
            heir = Intake(watch, self._host)
            heir.flow.recall(self.flow.learned())
            heir.flow.fault = self.flow.fault
            if heir.self_check and self.self_check:
                heir.self_check = self.self_check
                heir.self_check.serve(watch)
            return heir
        before, self.watch = self.watch, watch
        if self.self_check:
            self.self_check.serve(watch)
        if encode_record(watch) != encode_record(before):  # it may sum the rows in another way
            portions = self.memory.window.rows()
            times_s = None if self.timed is None else self.timed.times_s(now_s)
            self._open_window(self.memory.ready)
            self._refill(portions, times_s)
        return self

    def push(
        self, rows: Matrix, times_s: Vector | None = None, arrivals_s: Vector | None = None
    ) -> None:
        """`times_s` dates the rows. A window by time goes by `arrivals_s`, or the next `age`."""
        if not len(rows):
            return
        if self.watch.transforms:
            rows, clipped = self._transformer.apply(rows, times_s)
            self.clipped += clipped
        if not (whole := _surely_complete(rows)):
            rows = np.where(np.abs(rows) <= LARGEST_VALUE, rows, np.nan)
        if self.self_check:
            self.self_check.see(rows, times_s, whole)
        if whole:
            self.flow.count_whole(len(rows))
        else:
            kept = self.flow.count(~np.isnan(rows))
            rows, arrivals_s = rows[kept], None if arrivals_s is None else arrivals_s[kept]
        self._store(rows, arrivals_s)
        self.memory.ready |= self.rows >= self.watch.window
        if self._sample:
            self._sample.add(rows)
            self._review_sample()

    def pass_over(self, rows: Matrix) -> None:
        """Rows that are not for the window. The next rate starts from the last, or spans them."""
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

    def review(self, now_s: float | None, settings: Settings, supply: Supply, judged: bool) -> None:
        """`judged` says that the host has some column of some watch. A replay gives no time."""
        flow, span_s = self.flow, self.watch.span_s or math.inf
        excused = judged and not flow.has_columns
        if now_s is None:
            flow.review(supply, span_s if self._idle and self.rows else 0, excused)
            return
        flow.review(supply, flow.overdue_s(now_s, settings, supply), excused)
        if flow.fault and flow.waited_s > _DRAINED * span_s and self.watch.needs_warm_up:
            # Its dwindling rows would move the model. It warms up again once others come.
            self.memory.ready = False
            self._full_at_s = now_s + min(span_s, settings.warmup_s)

    def end_warm_up(self) -> None:
        self.memory.ready = True
        self._review_sample()

    def restore(
        self, portions: Iterable[Matrix], times_s: Vector | None, status: IntakeStatus
    ) -> None:
        """Take up where a checkpoint left off."""
        self._refill(portions, times_s)
        self.flow.restore(status)
        self.memory.ready, self.clipped = status.ready, status.clipped
        self._suggestions, self._sample = status.suggestions, None if status.ready else self._sample

    def learned(self) -> Arrays:
        """What it knows of its host, for a checkpoint."""
        checked = learned_by(self.self_check) if self.self_check else {}
        return {**checked, _FLOW: np.frombuffer(self.flow.learned(), np.uint8)}

    def recall(self, learned: Arrays, under: Watch | None = None) -> bool:
        """It was learnt `under` a watch, by default this one. False if the check starts afresh."""
        if _FLOW in learned:
            self.flow.recall(learned[_FLOW].tobytes())
        if self.self_check and (check := (under or self.watch).host_check(self._host)):
            try:
                recall(check, learned)
            except ValueError:
                return False
            check.serve(self.watch)
            self.self_check = check
        return True

    @property
    def health(self) -> object:
        """The coordinator is told when this changes."""
        flow, ready = self.flow, self.memory.ready
        rows = flow.fault, flow.flowing, flow.left_out(ready)
        scoring = self.self_check and self.self_check.scoring
        return ready, rows, scoring, self._idle, self._crowded, self._suggestions

    def steady_for(self, coming: Matrix) -> int:
        """How many of these rows, which hold NaN for a gap, surely leave its health as it is."""
        if self._sample or self.flow.fault or self.flow.lacking or not self.memory.ready:
            return 0
        spare = self.flow.spare_rows
        return spare if spare < len(coming) and np.isnan(coming).any() else len(coming)

    def status(self) -> IntakeStatus:
        return self.flow.status(self.memory.ready).replace(
            clipped=self.clipped,
            suggestions=self._suggestions,
            idle=self._idle,
            crowded=self._crowded,
            readiness=self.self_check.readiness() if self.self_check else None,
        )

    @property
    def _idle(self) -> bool:
        if self.timed is None or len(self.memory.window) or not self.memory.ready:
            return False
        return not self.flow.left_out(ready=True)

    @property
    def _crowded(self) -> bool:
        return self.timed is not None and self.timed.crowded

    def _open_window(self, ready: bool) -> None:
        watch = self.watch
        window = watch.statistic.window(watch.window)
        self.timed = RowTimes(window, watch.window, watch.span_s) if watch.span_s else None
        self.memory = Memory(window, ready)

    def _refill(self, portions: Iterable[Matrix], times_s: Vector | None) -> None:
        for rows in portions:
            self._store(rows, None if times_s is None else times_s[: len(rows)])
            times_s = None if times_s is None else times_s[len(rows) :]

    def _store(self, rows: Matrix, times_s: Vector | None) -> None:
        if self.timed is None:
            self.memory.window.push(rows)
        else:
            self.timed.push(rows, times_s)

    def _review_sample(self) -> None:
        if self._sample and self._sample.suffices(self.memory.ready):
            found = self._sample.suggest(self.watch.labels, self.watch.transforms)
            self._suggestions, self._sample = tuple(found), None


def _surely_complete(rows: Matrix) -> bool:
    """One pass over the values. NaN fails the comparison, and so does an overflow."""
    values = rows.ravel("K")
    with np.errstate(all="ignore"):
        return bool(values @ values < LARGEST_VALUE**2)
