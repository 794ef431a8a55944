"""A production coordinator in a replay: incidents go by the steps, and events bear their date."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from eigenwatch.coordinator.fleet.status import summary
from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.events.incidents import Evidence, Incident
from eigenwatch.protocol.events.processes import Notice, ReplayProgress, Summary, Warned
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.replay.pacing.messages import BEFORE_ALL_S, Pace, earliest
from eigenwatch.system.dates import iso_date
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.events import Alert, ModelBuilt

STEPS_PER_WINDOW = 200
_SPANS_PER_WINDOW = 100
_PROGRESS_EVENTS = 500


def for_replay(fleet: Fleet) -> Fleet:
    """A replay has no minutes, so an incident's span is by default a share of the window."""
    spans = {
        watch.name: watch.span_s / _SPANS_PER_WINDOW
        if watch.span_s
        else max(watch.window / _SPANS_PER_WINDOW, 1.0)
        for watch in fleet.settings.watches
    }
    watches = tuple(w.replace(strategy=w.strategy.in_steps()) for w in fleet.settings.watches)
    rules = replace(fleet.incidents, default_spans=spans)
    return replace(fleet, settings=fleet.settings.replace(watches=watches), incidents=rules)


class PacedCoordinator:
    def __init__(self, machine: CoordinatorMachine, step_rows: int, lengths: list[int]) -> None:
        """`lengths` holds the rows of each node."""
        self.machine = machine
        watches = machine.fleet.settings.watches
        window, spans_s = min(w.window for w in watches), [w.span_s for w in watches if w.span_s]
        if spans_s and step_rows != max(1, window // STEPS_PER_WINDOW):
            raise InputError(f"--step counts rows; a window by time takes {STEPS_PER_WINDOW} steps")
        self._step_rows, self._step_s = step_rows, min(spans_s, default=0) / STEPS_PER_WINDOW
        self._until_s = BEFORE_ALL_S if spans_s else None
        """The time of the data, if the windows are by time."""
        self._first_step = 0 if spans_s else -(-min(window, max(lengths)) // step_rows)
        """Nobody talks before every node has read a window, or all that it has."""
        self._rows, self._rows_told, self.step = sum(lengths), 0, 0
        self.held = False
        """While set, no watch begins."""
        self.clock_s: float | None = None
        """If set, the time for protocol timers."""
        self.node_clocks_s: Mapping[str, float] = {}
        """With a window of rows: the time of the last row that each node has read."""
        machine.triage.clock.calendar = self._date_s

    @property
    def deadline_s(self) -> float:
        timers_s = self.machine.timers_s if self.clock_s is None else math.inf
        return min(self.machine.upkeep_s, timers_s)

    def pace(self, read_only: bool = False) -> Pace:
        rows = max(self.step, self._first_step) * self._step_rows if self._until_s is None else 0
        return Pace(rows, self._until_s, self.clock_s, read_only)

    def begin(self) -> None:
        self.step, self.held = self._first_step, False

    def next_step(self, rows_read: int, changes_s: Iterable[float | None]) -> bool:
        """Call once the network is quiet. Returns False if no rows are left."""
        if rows_read == self._rows:
            return False
        if rows_read > self._rows_told + self._rows // _PROGRESS_EVENTS:
            self._rows_told = rows_read
            self.machine.emit(ReplayProgress(rows_read))
        steps = 1
        if (before_s := self._until_s) is not None:
            # Steps in which nothing changes are passed over, but counted, to measure time.
            change_s = earliest(changes_s)
            self._until_s = max(before_s + self._step_s, before_s if change_s is None else change_s)
            steps = round((self._until_s - before_s) / self._step_s) if self.step else 1
        self.step += steps
        return True

    def summary(self) -> Summary:
        return summary(self.machine, self.step).replace(time=self._date())

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self.machine.receive(route, data, now_s)

    def advance(self, now_s: float) -> Effects:
        self.machine.keep_fleet(now_s)
        if not self.held:
            self.machine.monitor(now_s if self.clock_s is None else self.clock_s)
        step_length = self._step_s or self._step_rows
        self.machine.triage.advance(self.step * step_length)
        # Before the services have their turn, for one of them may begin the next step.
        events, blamed = [], None
        for event in self.machine.board.take_events():
            blamed = blamed if isinstance(event, ModelBuilt) else _blamed(event)
            events.append(event.replace(step=self.step, time=self._date(blamed)))
        effects = self.machine.finish_turn(now_s)
        effects.events[:0] = events
        return effects

    def _date(self, node: str | None = None) -> str | None:
        return iso_date(self._date_s(node))

    def _date_s(self, node: str | None) -> float | None:
        """Rows are read side by side whatever their times, so each node has a date of its own."""
        if self._until_s is not None:
            return self._until_s
        if node and node in self.node_clocks_s:
            return self.node_clocks_s[node]
        return max(self.node_clocks_s.values(), default=None)


def _blamed(event: Event) -> str | None:
    if isinstance(event, Alert | Incident) and event.nodes:
        return event.nodes[0].name
    return event.node if isinstance(event, Warned | Notice | Evidence) else None
