"""A production coordinator in a replay: incidents go by the steps, and events bear their date."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from eigenwatch.coordinator.fleet.status import summary
from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.models.arrays import Table
from eigenwatch.protocol.events import Event, Notice, ReplayProgress, Warned
from eigenwatch.protocol.incidents import Evidence, Incident
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.replay.pacing.messages import BEFORE_ALL_S, Pace, earliest
from eigenwatch.replay.pacing.preview import Preview
from eigenwatch.system.errors import InputError
from eigenwatch.system.times import iso_date
from eigenwatch.watches.covariance.events import Alert, ModelBuilt
from eigenwatch.watches.covariance.lean import Lean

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


class Script(NamedTuple):
    """What is replayed, and in what steps."""

    lengths: list[int]
    """The rows of each node."""
    step_rows: int
    tables: Callable[[], Iterable[Iterator[Table]]] | None = None
    """Each node's. Without them to preview, the nodes talk at every step."""


class PacedCoordinator:
    def __init__(self, machine: CoordinatorMachine, script: Script) -> None:
        self.machine, (lengths, step_rows, tables) = machine, script
        watches, rules = machine.fleet.settings.watches, machine.fleet.incidents
        window, spans_s = min(w.window for w in watches), [w.span_s for w in watches if w.span_s]
        if spans_s and step_rows not in (1, window // STEPS_PER_WINDOW):
            raise InputError(f"--step counts rows; a window by time takes {STEPS_PER_WINDOW} steps")
        self._previews: dict[str, Preview] = {}
        # A baseline is left by slow drift, of which only a model that is always fresh can tell.
        pinned = rules.references or rules.pin_first_model
        if tables and not pinned and all(isinstance(watch.strategy, Lean) for watch in watches):
            self._previews = {w.name: Preview(w, tables(), rules, bool(spans_s)) for w in watches}
        self._deferred, self._spared = False, 0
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
        self.node_clocks_s: Callable[[], Mapping[str, float | None]] = dict
        """With a window of rows: the time of the last row that each node has read."""
        machine.triage.clock.calendar = self._date_s

    @property
    def deadline_s(self) -> float:
        timers_s = self.machine.timers_s if self.clock_s is None else math.inf
        return min(self.machine.upkeep_s, timers_s)

    def pace(self, read_only: bool = False) -> Pace:
        rows = max(self.step, self._first_step) * self._step_rows if self._until_s is None else 0
        return Pace(rows, self._until_s, self.clock_s, read_only, self._deferred)

    def begin(self) -> None:
        self.step, self.held = self._first_step, False

    @property
    def knows_next_step(self) -> bool:
        """Whether it is sure not to be one in which nothing changes, without asking the nodes."""
        if self._until_s is None:
            return True
        step = self._until_s, self._until_s + self._step_s
        return any(preview.changes_within(*step) for preview in self._previews.values())

    def next_step(self, rows_read: int, changes_s: Iterable[float | None]) -> bool:
        """Call once the network is quiet. Returns False if no rows are left."""
        if rows_read == self._rows:
            owed, self._deferred = self._deferred, False
            return owed
        if rows_read > self._rows_told + self._rows // _PROGRESS_EVENTS:
            self._rows_told = rows_read
            self.machine.emit(ReplayProgress(rows_read))
        steps, before = 1, self.pace().place
        if self._until_s is not None:
            # Steps in which nothing changes are passed over, but counted, to measure time.
            change_s = None if self.knows_next_step else earliest(changes_s)
            self._until_s = max(before + self._step_s, before if change_s is None else change_s)
            steps = round((self._until_s - before) / self._step_s) if self.step else 1
        self.step += steps
        step = before, self.pace().place, self._step_s or self._step_rows
        needs = [each.needs_talk(self._model(name), *step) for name, each in self._previews.items()]
        self._deferred = bool(needs) and not any(needs)
        self._spared += self._deferred
        return True

    def ending(self) -> Iterator[Event]:
        if self._spared:
            text = (
                "to save time, the nodes talked only where the model was due to change, "
                "so a live fleet would send more: --step 1 counts that"
            )
            yield Notice(text).replace(step=self.step, time=self._date())
        yield summary(self.machine, self.step).replace(
            time=self._date(), deferred_steps=self._spared
        )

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
        clocks_s = self.node_clocks_s()
        if node and (own_s := clocks_s.get(node)) is not None:
            return own_s
        return max((s for s in clocks_s.values() if s is not None), default=None)

    def _model(self, watch: str) -> ModelBuilt | None:
        model = (monitor := self.machine.monitors[watch]).announcement
        return model if isinstance(model, ModelBuilt) and not monitor.empty else None


def _blamed(event: Event) -> str | None:
    if isinstance(event, Alert | Incident) and event.nodes:
        return event.nodes[0].name
    return event.node if isinstance(event, Warned | Notice | Evidence) else None
