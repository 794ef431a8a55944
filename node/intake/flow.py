"""Whether complete rows are reaching a watch, and if not, why.

A row is complete here if it has every column that this host has ever had.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import msgspec
import numpy as np

from eigenwatch.models.arrays import Mask
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import Count, IntakeStatus, Settings
from eigenwatch.system.phrases import listed
from eigenwatch.system.times import show_duration

_FLOOD_ROWS_PER_S = 5_000
"""Faster than this may be a backlog, which says nothing of the rows that will follow it."""
_HABIT, _HABIT_MARGIN = 3, 2
"""One outage sets no precedent, and nor do two. The third longest pause does."""
USUAL, USUAL_MARGIN = 10, 10
"""The tenth longest pause is an ordinary one, and a source may make one ten times as long."""
_MEMORY_S = 15 * 86_400.0
"""Enough for three weekends."""

_INTERVALS_TO_WAIT = 5
"""A rate takes two samples, and three if its counter was reset."""
_MOST_EXCUSED_ROWS = 1_000


@dataclass(slots=True)
class Pauses:
    """How long a source may be silent, judged by the pauses that it has made."""

    longest: list[tuple[float, float]] = field(default_factory=list)
    """The length of each of the longest, and the `total_s` at its end. The longest comes first."""
    total_s: float = 0.0
    unhurried_s: float = 0.0

    def add(self, pause_s: float, rows: int) -> None:
        """This pause ended with so many rows."""
        self.total_s += pause_s
        self.unhurried_s += pause_s * (rows < pause_s * _FLOOD_ROWS_PER_S)
        recent = [pause for pause in self.longest if pause[1] > self.total_s - _MEMORY_S]
        self.longest = sorted([*recent, (pause_s, self.total_s)], reverse=True)[:USUAL]

    def patience_s(self, timeout_s: float, warmup_s: float) -> float:
        """At least the node timeout; and the warm-up, until the source has shown a pace."""
        # A burst and then a few long pauses show none: the ordinary pauses must add up.
        unusual_s = sum(pause_s for pause_s, _ in self.longest)
        shown = self.unhurried_s - unusual_s >= timeout_s or self.total_s - unusual_s >= warmup_s
        least_s = max(timeout_s, 0 if shown else warmup_s)
        if not self.longest:
            return least_s
        usual_s = self.longest[-1][0] if len(self.longest) == USUAL else 0
        return max(least_s, _HABIT_MARGIN * self.longest[:_HABIT][-1][0], USUAL_MARGIN * usual_s)


@dataclass(slots=True)
class Supply:
    """What a node knows of its source, apart from the rows."""

    ended: bool = False
    fault: str = ""
    """Why it gives no rows, as a predicate of the host."""
    interval_s: float = 0.0
    """Between its samples, if it takes them itself."""


def no_rows_for(waited_s: float) -> str:
    return f"has had no rows for {show_duration(waited_s, roughly=True)}"


class Flow:
    def __init__(self, watch: Watch) -> None:
        self.rows = self.skipped = 0
        self.lacking = self._labels = watch.labels
        """The columns that this host has never had."""
        self.has_columns = False
        self.fault: str | None = None
        self.flowing = False
        self.pauses = Pauses()
        self._had = np.zeros(len(self._labels), bool)
        self._missing, self._missing_runs = np.zeros((2, len(self._labels)), np.int64)
        self._least_rows = self._stall_rows = max(10, min(watch.window // 10, _MOST_EXCUSED_ROWS))
        self._runs = Pauses([(1.0, math.inf)] * USUAL)
        """Of incomplete rows, in rows. A host that reports only now and then is allowed to."""
        self._incomplete_run = self._ordinary_run = self._stalled = self._arrived = 0
        self.waited_s, self._turn_s = 0.0, math.inf

    @property
    def had(self) -> list[str]:
        return [label for label, had in zip(self._labels, self._had, strict=True) if had]

    @property
    def spare_rows(self) -> int:
        """How many more rows may be incomplete before that is a fault."""
        return self._stall_rows - self._incomplete_run - 1

    def count_whole(self, rows: int) -> None:
        self.rows += rows
        self._arrived += rows
        if self._incomplete_run or self.lacking:
            run, self._incomplete_run, self._missing_runs[:] = self._incomplete_run, 0, 0
            self._note_columns(self._labels)
            self._note_runs([run])

    def count(self, present: Mask) -> Mask:
        """Take in which cells of some rows have values. Returns the rows that have them all."""
        rows, seen = len(present), present.any(axis=0)
        if (seen > self._had).any():
            self._note_columns({self._labels[at] for at in np.flatnonzero(seen)})
        whole: Mask = np.logical_and.reduce(present, axis=1)
        complete = whole
        if self.lacking and self.has_columns:
            complete = np.logical_and.reduce(present[:, self._had], axis=1)
        self.rows += rows
        self.skipped += rows - int(whole.sum())
        self._missing += rows - present.sum(axis=0)
        self._missing_runs = np.where(seen, present[::-1].argmax(axis=0), self._missing_runs + rows)
        runs = np.diff(np.flatnonzero(complete), prepend=-1 - self._incomplete_run) - 1
        self._incomplete_run = (
            int(complete[::-1].argmax()) if complete.any() else self._incomplete_run + rows
        )
        self._note_runs(runs[runs > 1].tolist())
        is_ordinary = self._incomplete_run < self._ordinary_run and bool(seen.any())
        self._arrived += int(complete.sum()) or rows * is_ordinary
        return whole

    def overdue_s(self, now_s: float, settings: Settings, supply: Supply) -> float:
        """Call at each turn of a live node. Gives the wait for a row that has run out, or 0."""
        # A process that was frozen does not blame its source for that.
        self.waited_s += min(max(now_s - self._turn_s, 0), 2 * settings.tick_s)
        self._turn_s = now_s
        if self._arrived:
            if self.flowing:
                self.pauses.add(float(self.waited_s), self._arrived)
            self.waited_s = 0.0
        if self.waited_s <= settings.timeout_s:
            return 0
        patience_s = max(
            self.pauses.patience_s(settings.timeout_s, settings.warmup_s),
            _INTERVALS_TO_WAIT * supply.interval_s,
            0 if self.flowing else settings.warmup_s,
        )
        return patience_s if self.waited_s > patience_s else 0

    def review(self, supply: Supply, overdue_s: float, excused: bool) -> None:
        """A fault stands until a complete row comes, whatever becomes of its first reason.

        `excused` says that the host has none of these columns, but has another watch's.
        """
        run, self._stalled = self._incomplete_run, 0
        if self._arrived or excused:
            self._arrived, self.flowing, self.fault = 0, True, None
        if supply.fault:
            self.fault = supply.fault
        elif excused:
            return
        elif run >= self._stall_rows or (run and (run == self.rows if supply.ended else overdue_s)):
            self._stalled, empty = run, self._empty(run)
            cause = f"{listed(empty)} {'is' if len(empty) == 1 else 'are'} empty"
            self.fault = "gets no complete rows" + f": {cause}" * bool(empty)
        elif supply.ended:
            self.flowing, self.fault = True, None
        elif overdue_s:
            self.fault = no_rows_for(overdue_s)

    def status(self, ready: bool) -> IntakeStatus:
        counts = zip(self._labels, self._missing.tolist(), strict=True)
        return IntakeStatus(
            ready,
            self.rows,
            self.skipped,
            tuple(Count(*count) for count in dict(counts).items() if count[1]),
            self._stalled,
            self._empty(self._stalled) if self._stalled else (),
            fault=self.fault,
            flowing=self.flowing,
            left_out=self.left_out(ready),
        )

    def left_out(self, ready: bool) -> tuple[str, ...]:
        """A column that is only slow to come, such as a rate, is not yet said to be lacking."""
        return self.lacking if self.rows >= self._least_rows or (ready and self.rows) else ()

    def restore(self, status: IntakeStatus) -> None:
        missing = {count.name: count.value for count in status.missing}
        self.rows, self.skipped, self._incomplete_run = status.rows, status.skipped, status.stalled
        self._missing[:] = [missing.get(label, 0) for label in self._labels]
        self._missing_runs[:] = [status.stalled * (label in status.empty) for label in self._labels]
        self._note_columns({label for label in self._labels if missing.get(label, 0) < self.rows})

    def learned(self) -> bytes:
        """What still holds after a restart, or under a watch of other columns."""
        return msgspec.msgpack.encode((self.had, self.pauses, self._runs))

    def recall(self, learned: bytes) -> None:
        kinds = tuple[set[str], Pauses, Pauses]
        had, self.pauses, self._runs = msgspec.msgpack.decode(learned, type=kinds)
        self._note_columns(had)
        self._note_runs([])

    def _note_runs(self, lengths: list[int]) -> None:
        for length in (length for length in lengths if length > 1):
            self._runs.add(float(length), 0)
        # A column that has seldom had a value has shown its pace, even before its first run ends.
        # But one that came late, or after an outage, looks the same, so that excuses only so much.
        values = self.rows - int(self._missing[self._had].max(initial=0))
        pace = (self.rows - self._incomplete_run) // max(values, 1) - 1
        self._ordinary_run = min(USUAL_MARGIN * pace, _MOST_EXCUSED_ROWS)
        self._stall_rows = int(self._runs.patience_s(max(self._least_rows, self._ordinary_run), 0))

    def _note_columns(self, had: Collection[str]) -> None:
        had = {*had, *self.had}
        self._had = np.array([label in had for label in self._labels])
        self.lacking = tuple(label for label in self._labels if label not in had)
        self.has_columns = len(self.lacking) < len(self._labels)

    def _empty(self, run: int) -> tuple[str, ...]:
        empty = self._missing_runs >= min(run, self._stall_rows)
        blamed = np.flatnonzero(empty & self._had if self.has_columns else empty)
        return tuple(dict.fromkeys(self._labels[at] for at in blamed))
