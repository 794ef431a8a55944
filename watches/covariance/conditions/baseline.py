"""A pinned reference: says when the models have drifted from it, and when they are back."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.conditions import Condition, Context, News, Reporter, leading
from eigenwatch.watches.covariance.comparison import exceeds
from eigenwatch.watches.covariance.conditions.columns import ill_columns, with_means
from eigenwatch.watches.covariance.events import BaselinePinned, Drifted, ModelBuilt, Recovered
from eigenwatch.watches.covariance.noise import pooled, widest_stray

if TYPE_CHECKING:
    from eigenwatch.watches.covariance.watch import CovarianceWatch

_LEVEL_OVER_CLEARING = 1.25
_NOISES_ALLOWED = 2


class BaselineReporter(Reporter):
    """It pins a file that the rules name, or if they say so, the fleet's first model."""

    source = "baseline"

    def __init__(self, watch: "CovarianceWatch", context: Context) -> None:
        self._watch, self._comparison, self._context = watch, watch.comparison, context
        self._blocks = list(context.rules.references.get(watch.name, ()))
        self._pin = context.kept(self.source, BaselinePinned)
        if self._pin and not self._is_wanted(self._pin):
            self._pin = None
        self._following = context.rules.pin_first_model and not self._pin
        self._model: ModelBuilt | None = None
        self._beyond: bool | None = None
        """Whether the model is past the level that now applies. None until that is worked out."""
        self._crossed_at = math.inf

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        context, model = self._context, self._context.answer
        if not isinstance(model, ModelBuilt):
            return None
        if model is not self._model:
            self._take_model(model)
        standing, pin = context.standing(self.source), self._pin
        if pin is None:
            if standing:
                context.emit(Recovered(self._watch.name, 0.0, 0.0))
            return [
                condition.replace(over=True, note="there is no baseline") for condition in standing
            ]
        level, fresh = pin.clearing_level if standing else pin.level, self._beyond is None
        if fresh:
            floor = self._comparison.floor.gauged(pin.moments).of(pin.moments)
            self._beyond = exceeds(pin.moments, model.moments, floor, level)
        # The host that caused the drift may only have gone.
        crossed = not self._beyond and context.all_heard() if standing else self._beyond
        self._crossed_at = min(self._crossed_at, context.now) if crossed else math.inf
        if context.now - self._crossed_at < context.rules.hold_of(self._watch.name):
            grown = standing and fresh and self._beyond
            return _conditions(self._drift(pin, model), standing) if grown else None
        self._crossed_at, self._beyond, drift = math.inf, None, self._drift(pin, model)
        context.emit(Recovered(drift.watch, drift.severity, level) if standing else drift)
        return [] if standing else _conditions(drift, [])

    def pin(self) -> BaselinePinned | None:
        if not isinstance(model := self._context.answer, ModelBuilt):
            return None
        self._following, self._blocks = False, []
        return self._pin_down(
            model, model.moments, _NOISES_ALLOWED * math.log1p(model.noise or 0.0)
        )

    def _is_wanted(self, pin: BaselinePinned) -> bool:
        """A file's pin lasts while that file is given, and a model's until a file is."""
        watch = self._watch
        if tuple(pin.columns) != watch.columns or tuple(pin.transforms) != watch.transforms:
            return False
        if self._blocks:
            return np.array_equal(pin.covariance, pooled(self._blocks).covariance)
        return pin.source == "model"

    def _take_model(self, model: ModelBuilt) -> None:
        grew = self._model is None or (model.rows > self._model.rows and model.cause != "alert")
        self._model, self._beyond = model, None
        # While the fleet is still gathering, its first model is not yet the fleet's.
        following = self._following and grew
        if following:
            self.pin()
        elif self._blocks and not self._pin:
            window_rows = model.rows / max(len(self._context.members), 1)
            stray = widest_stray(self._blocks, window_rows, self._comparison.floor)
            self._pin_down(model, pooled(self._blocks), stray)
        self._following = following

    def _pin_down(self, model: ModelBuilt, reference: Moments, stray: float) -> BaselinePinned:
        # A model may lag the fleet by the tolerance, and recovery must still be possible.
        clearing = stray - math.log1p(-self._comparison.tolerance(model))
        self._beyond = None
        self._pin = BaselinePinned(
            self._watch.name,
            "file" if self._blocks else "model",
            round(reference.count),
            model.columns,
            model.transforms,
            reference.mean,
            reference.covariance,
            _LEVEL_OVER_CLEARING * clearing,
            clearing,
        )
        self._context.keep(self.source, self._pin)
        self._context.emit(self._pin)
        return self._pin

    def _drift(self, pin: BaselinePinned, model: ModelBuilt) -> Drifted:
        before, after, comparison = pin.moments, model.moments, self._comparison
        floor = comparison.floor.gauged(before)
        columns = with_means(comparison.column_shares(before, after, floor), comparison.logged)
        severity = comparison.severity(before, after)
        correlations = comparison.correlations(before, after)
        return Drifted(self._watch.name, severity, pin.level, columns, correlations)


def _conditions(drift: Drifted, standing: Sequence[Condition]) -> Iterable[Condition]:
    whole = Condition(
        "baseline",
        f"{leading(drift.columns)} drifted from the baseline",
        drift.watch,
        severity=drift.severity,
        correlations=drift.correlations,
    )
    return ill_columns(whole, drift.columns, drift.level, standing)
