"""A file's rows, handed to a paced node one step at a time."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.table import Table
from eigenwatch.node.intake.feed import blocks_of, request_of
from eigenwatch.replay.pacing.foresight import Foresight
from eigenwatch.replay.pacing.node import PacedNode
from eigenwatch.system.dates import iso_date
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TIME
from eigenwatch.tables.source import Source, count_rows
from eigenwatch.watches.host.self_check import SelfCheck

_FALLS_ALLOWED = 10
"""So many late rows say nothing about a file's order."""
_NEIGHBOURS = 2
_STRAY_INTERVALS = 1_000
_LOOK_AHEAD_ROWS = 512
_LONGEST_DOZING_STEP = 16
"""Longer steps are seldom silent for sure, so looking ahead would be wasted."""


class PacedFeed:
    def __init__(self, source: Source, node: PacedNode) -> None:
        self.ended = False
        self._node = node
        watches = node.machine.watches
        self._span_s = min((watch.span_s for watch in watches if watch.span_s), default=math.inf)
        self._tables = source.tables(request_of(watches))
        self._table: Table = {}
        self._blocks_for: object = None
        self._blocks: dict[str, Matrix] = {}
        self._foreseen: dict[str, tuple[Foresight, Matrix]] = {}
        """By watch: its detectors, and the rows that end the table, as they were shown them."""
        self._times_s: Vector | None = None
        self._last_s = math.nan
        self._taken = self._held = self._rises = self._falls = 0

    @property
    def dry(self) -> bool:
        return self._taken == self._held

    def wanted(self) -> bool:
        return self._node.hungry

    def refill(self) -> None:
        self._blocks_for, self._times_s, self._taken, self._held = None, None, 0, 0
        self._foreseen = {}
        table = next(self._tables, None)
        self.ended = table is None
        if table is not None:
            self._table, self._held = table, count_rows(table)
            if TIME in table and self._held:
                self._times_s = self._in_order(table[TIME])

    def pour(self) -> None:
        node = self._node
        if self.ended:
            node.next_row_s = math.inf
            node.machine.end_input()
            return
        start, end, times_s = self._taken, self._end(), self._times_s
        self._taken, node.rows = end, node.rows + end - start
        if times_s is not None:
            node.next_row_s = -math.inf if self.dry else float(times_s[end])
            node.last_row_s = float(times_s[end - 1]) if end > start else node.last_row_s
            times_s = times_s[start:end]
        if self._blocks_for is not (watches := node.machine.watches):
            self._blocks, self._blocks_for = blocks_of(self._table, watches), watches
            self._foresee(start)
        blocks = {name: block[start:end] for name, block in self._blocks.items()}
        node.machine.push(blocks, times_s, arrivals_s=times_s)

    def silent_rows(self, step_rows: int) -> int:
        """How many more rows the node could read, and surely say nothing."""
        machine, left = self._node.machine, self._held - self._taken
        if step_rows > _LONGEST_DOZING_STEP or self._foreseen.keys() != machine.intakes.keys():
            return 0
        silent = min(left, _LOOK_AHEAD_ROWS)
        for name, (foresight, rows) in self._foreseen.items():
            coming = rows[len(rows) - left :][: int(min(silent, foresight.silent_rows))]
            silent = machine.silent_for(name, coming)
        return silent

    def time_ahead_s(self, rows: int) -> float | None:
        """The time of the last row read, after so many more."""
        return None if self._times_s is None else float(self._times_s[self._taken + rows - 1])

    def _foresee(self, start: int) -> None:
        machine, times_s = self._node.machine, self._times_s
        for name, block in self._blocks.items():
            intake = machine.intakes[name]
            if type(intake.self_check) is SelfCheck:
                outbox = intake.self_check.outbox
                intake.self_check = Foresight(intake.watch, machine.host)
                intake.self_check.outbox = outbox
            check, shown = intake.self_check, self._foreseen.get(name)
            if isinstance(check, Foresight) and len(block) and not (shown and shown[0] is check):
                rows = check.foresee(block[start:], None if times_s is None else times_s[start:])
                self._foreseen[name] = check, rows

    def _end(self) -> int:
        pace = self._node.pace
        if pace.until_s is not None and self._times_s is not None:
            return int(self._times_s.searchsorted(pace.until_s, "right"))
        return min(self._held, self._taken + pace.rows - self._node.rows)

    def _in_order(self, times_s: Vector) -> Vector:
        """A row that is late, or has no time, counts as arriving with the row before it."""
        steps_s = np.diff(times_s)
        self._rises += int((steps_s > 0).sum())
        self._falls += int((steps_s < 0).sum())
        if self._falls > _FALLS_ALLOWED + 2 * self._rises:
            raise InputError("the rows run newest first: sort them by time, oldest first")
        far_s = math.inf
        if self._span_s == math.inf and (steps_s > 0).any():
            far_s = _STRAY_INTERVALS * float(np.quantile(steps_s[steps_s > 0], 0.5, method="lower"))
            times_s = _without_strays(times_s, far_s)
        if math.isnan(self._last_s):
            if np.isnan(times_s).all():
                raise InputError("the column that --time names is empty")
            self._last_s = times_s[np.isnan(times_s).argmin()]
        ordered: Vector = np.fmax.accumulate(np.fmax(times_s, self._last_s))
        # Where the clock was wrong for a while, the rows that follow go by their own.
        while (corrected := ordered - times_s > far_s).any():
            ordered[corrected.argmax() :] = np.fmax.accumulate(times_s[corrected.argmax() :])
        if (too_late := ordered - times_s > self._span_s).any():
            late, before = (iso_date(t[too_late.argmax()]) for t in (times_s, ordered))
            raise InputError(
                f"a row of {late} follows one of {before}, more than a window later: "
                "sort each node's rows oldest first, or if their times are local pass --timezone"
            )
        self._last_s = ordered[-1]
        return ordered


def _without_strays(times_s: Vector, far_s: float) -> Vector:
    """A time far from those on both sides of it is a mistake. A gap has neighbours on one side."""
    dated = np.flatnonzero(~np.isnan(times_s))
    around = sliding_window_view(
        np.pad(times_s[dated], _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1
    )
    kept = times_s.copy()
    kept[dated[np.abs(times_s[dated] - np.median(around, axis=1)) > far_s]] = np.nan
    return kept
