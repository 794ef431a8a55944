"""A production coordinator in a replay: incidents go by the steps, and events bear their date."""

import math
from collections.abc import Mapping
from dataclasses import replace

from eigenwatch.coordinator.fleet.summary import summary
from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.events.incidents import Evidence, Incident
from eigenwatch.protocol.events.processes import Notice, Summary, Warned
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.replay.pacing.clocks import DataClock
from eigenwatch.system.dates import iso_date
from eigenwatch.watches.covariance.events import Alert, ModelBuilt

_SPANS_PER_WINDOW = 100


def for_replay(fleet: Fleet) -> Fleet:
    """A replay has no minutes, so an incident's span is by default a share of the window."""
    spans = {
        watch.name: watch.span_s / _SPANS_PER_WINDOW
        if watch.span_s
        else max(watch.window / _SPANS_PER_WINDOW, 1.0)
        for watch in fleet.settings.watches
    }
    watches = tuple(w.replace(strategy=w.strategy.in_steps()) for w in fleet.settings.watches)
    settings, rules = (
        fleet.settings.replace(watches=watches),
        replace(fleet.incidents, default_spans=spans),
    )
    return replace(fleet, settings=settings, incidents=rules)


class PacedCoordinator:
    def __init__(self, machine: CoordinatorMachine, step_rows: int) -> None:
        self.machine = machine
        self.data_clock = DataClock.of(machine.fleet.settings.watches, step_rows)
        """Set if the windows are by time."""
        self.step_rows = step_rows
        self.step = 0
        self.held = False
        """While set, no watch begins."""
        self.clock_s: float | None = None
        """If set, the time for protocol timers."""
        self.node_clocks_s: Mapping[str, float] = {}
        """With a window of rows: the time of the last row that each node has read."""
        machine.triage.clock.calendar = self._date_s

    @property
    def deadline_s(self) -> float:
        return min(
            self.machine.upkeep_s, self.machine.timers_s if self.clock_s is None else math.inf
        )

    def summary(self) -> Summary:
        return summary(self.machine, self.step).replace(time=self._date())

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self.machine.receive(route, data, now_s)

    def advance(self, now_s: float) -> Effects:
        self.machine.keep_fleet(now_s)
        if not self.held:
            self.machine.monitor(now_s if self.clock_s is None else self.clock_s)
        step_length = self.data_clock.step_s if self.data_clock else self.step_rows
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
        if self.data_clock:
            return self.data_clock.now_s
        if node and node in self.node_clocks_s:
            return self.node_clocks_s[node]
        return max(self.node_clocks_s.values(), default=None)


def _blamed(event: Event) -> str | None:
    if isinstance(event, Alert | Incident) and event.nodes:
        return event.nodes[0].name
    return event.node if isinstance(event, Warned | Notice | Evidence) else None
