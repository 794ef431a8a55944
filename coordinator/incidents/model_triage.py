"""Weighs each new model of a watch against the recent ones, the earlier nodes and the baseline."""

import math
from collections.abc import Sequence
from dataclasses import replace

from eigenwatch.coordinator.incidents.baseline import Baseline
from eigenwatch.coordinator.incidents.conditions import Conditions
from eigenwatch.coordinator.incidents.lifecycle import Incidents
from eigenwatch.coordinator.incidents.moves.grouping import Grouping
from eigenwatch.coordinator.incidents.moves.pooled import PooledMoves
from eigenwatch.coordinator.incidents.moves.replacements import Replacements
from eigenwatch.protocol.conditions.rules import IncidentRules
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.watches.covariance.comparison import Comparison
from eigenwatch.watches.covariance.conditions.columns import refreshed
from eigenwatch.watches.covariance.events import Alert, BaselinePinned, ModelBuilt

_NOISES_TO_DIFFER = 2


class ModelTriage:
    def __init__(
        self,
        watch: Watch,
        comparison: Comparison,
        rules: IncidentRules,
        incidents: Incidents,
        conditions: Conditions,
    ) -> None:
        self._incidents, self._conditions = incidents, conditions
        self._watch, self._comparison, self._rules = watch, comparison, rules
        self.grouping = Grouping(watch.name, incidents, self._span)
        self.baseline = self._new_baseline()
        self._moves = PooledMoves(comparison, incidents.clock)
        self._replacements = Replacements(comparison, incidents.clock)
        self._alert: Alert | None = None

    def configure(self, watch: Watch, comparison: Comparison, rules: IncidentRules) -> None:
        """As after a restart, a pin lasts while it is wanted and its units stay."""
        old, earlier = self.baseline, self._comparison
        self._watch, self._comparison, self._rules = watch, comparison, rules
        if replace(comparison, sensitivity=earlier.sensitivity) != earlier:
            self._moves = PooledMoves(comparison, self._incidents.clock)
            self._replacements = Replacements(comparison, self._incidents.clock)
        self.baseline = self._new_baseline()
        self._resume_baseline([event for event in (old.model, old.pin) if event])

    def resume(self, history: Sequence[Event]) -> None:
        """After the incidents have been resumed."""
        self._resume_baseline(history)
        models = [e for e in history if isinstance(e, ModelBuilt) and self._in_same_units(e)]
        if models:
            for move in self._moves.resume(models, self._span(), self._level(models[-1])):
                self.grouping.routine.note(move)

    def take(self, event: Event) -> None:
        if isinstance(event, Alert):
            self._alert = event
        elif isinstance(event, ModelBuilt):
            alert, self._alert = self._alert, None
            self._take_model(event, alert)

    def advance(self) -> None:
        name, attendance = self._watch.name, self._incidents.attendance
        now, hold = self._incidents.clock.now, self._rules.hold_of(name)
        for event in self.baseline.advance(now, hold, lambda: attendance.all_count(name)):
            self._incidents.emit(event)
            self._conditions.take(event)
        if not self._replacements.lineup and attendance.settled(name):
            self._replacements.lineup = attendance.lineup(name)  # a restart brings no model
        self.grouping.advance()

    def _take_model(self, model: ModelBuilt, alert: Alert | None) -> None:
        span, level, attendance = self._span(), self._level(model), self._incidents.attendance
        self.grouping.take_model(model, alerted=alert is not None)
        if alert is None or alert.stayers_severity is not None:
            # Other nodes' windows differ by chance, as one node's from moment to moment do not.
            chance = _NOISES_TO_DIFFER * math.log1p(model.noise or 0.0)
            lineup, step = attendance.lineup(self._watch.name), self._moves.regroup(model, alert)
            if move := self._replacements.take(lineup, step, span, level + chance):
                self.grouping.take_move(move)
        if move := self._moves.take(model, alert, span, level):
            self.grouping.take_move(move)
        self.baseline.take_model(model, len(attendance.membership.members))
        if drift := self._conditions.find("baseline"):
            drift.revise(columns=refreshed(drift.state.columns, model))

    def _new_baseline(self) -> Baseline:
        blocks = self._rules.references.get(self._watch.name, ())
        return Baseline(self._watch, self._comparison, blocks, self._rules.pin_first_model)

    def _resume_baseline(self, history: Sequence[Event]) -> None:
        self.baseline.drifted = self._conditions.find("baseline") is not None
        for event in history:
            if isinstance(event, ModelBuilt) and self._in_same_units(event):
                self.baseline.model = event
            elif isinstance(event, BaselinePinned) and self._in_same_units(event):
                self.baseline.resume(event)

    def _in_same_units(self, event: ModelBuilt | BaselinePinned) -> bool:
        stored, present = (list(one.transforms) for one in (event, self._watch))
        return (tuple(event.columns), stored) == (self._comparison.columns, present)

    def _span(self) -> float:
        return self._rules.span_of(self._watch.name)

    def _level(self, model: ModelBuilt) -> float:
        return self._rules.level_at(self._comparison.tolerance(model))
