"""A pinned reference: says when the models have drifted from it, and when they are back."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.watches.covariance.comparison import Comparison
from eigenwatch.watches.covariance.conditions.columns import with_means
from eigenwatch.watches.covariance.events import BaselinePinned, Drifted, ModelBuilt, Recovered
from eigenwatch.watches.covariance.maths.floor import gauge_floor
from eigenwatch.watches.covariance.maths.reference import pooled, widest_stray
from eigenwatch.watches.covariance.maths.severity import exceeds

_LEVEL_OVER_CLEARING = 1.25
_NOISES_ALLOWED = 2


class Baseline:
    """It pins the `blocks` of a file, or if `automatic`, the fleet's first model."""

    def __init__(
        self, watch: Watch, comparison: Comparison, blocks: Sequence[Moments], automatic: bool
    ) -> None:
        self.drifted = False
        self.model: ModelBuilt | None = None
        self.pin: BaselinePinned | None = None
        self._watch, self._comparison = watch, comparison
        self._blocks = list(blocks)
        self._following = automatic
        self._beyond: bool | None = None
        """Whether the model is past the level that now applies. None until that is worked out."""
        self._crossed_at = math.inf
        self._news: list[Event] = []

    def resume(self, pin: BaselinePinned) -> None:
        """A file's pin lasts while that file is given; a model's, until a file is."""
        wanted = pin.source == "model"
        if self._blocks:
            wanted = np.array_equal(pin.covariance, pooled(self._blocks).covariance)
        if wanted:
            self.pin, self._following, self._blocks = pin, False, []

    def take_model(self, model: ModelBuilt, nodes: int) -> None:
        grew = self.model is None or model.rows > self.model.rows
        self.model, self._beyond = model, None
        # While the fleet is still gathering, its first model is not yet the fleet's.
        if self._following and (self.pin is None or (grew and model.cause != "alert")):
            self.pin_model()
            self._following = True
        else:
            self._following = False
        self._pin_file(model.rows / max(nodes, 1))

    def pin_model(self) -> BaselinePinned | None:
        if self.model is None:
            return None
        self._following, self._blocks = False, []
        stray = _NOISES_ALLOWED * math.log1p(self.model.noise or 0.0)
        return self._pin_down(self.model.moments, stray, from_file=False)

    def advance(self, now: float, hold: float, all_count: Callable[[], bool]) -> list[Event]:
        """A recovery needs `all_count`, for the host that caused the drift may only have gone."""
        if self.model and not self.pin:
            self._take_up_after_restart(self.model)
        if self.model and self.pin:
            level = self.pin.clearing_level if self.drifted else self.pin.level
            if self._beyond is None:
                before = self.pin.moments
                floor = self._comparison.floor.at_least(gauge_floor(before)).of(before)
                self._beyond = exceeds(before, self.model.moments, floor, level)
            crossed = not self._beyond and all_count() if self.drifted else self._beyond
            self._crossed_at = min(self._crossed_at, now) if crossed else math.inf
            if now - self._crossed_at >= hold:
                self._turn(self.pin.moments, self.model.moments, level)
        news, self._news = self._news, []
        return news

    def _take_up_after_restart(self, model: ModelBuilt) -> None:
        if self._following:
            self.pin_model()
        self._pin_file(min(self._watch.window, model.rows))
        if self.pin is None and self.drifted:
            self.drifted = False  # there is no baseline any more
            self._news.append(Recovered(self._watch.name, 0.0, 0.0))

    def _turn(self, before: Moments, after: Moments, level: float) -> None:
        self.drifted, self._crossed_at, self._beyond = not self.drifted, math.inf, None
        name, comparison = self._watch.name, self._comparison
        severity = comparison.severity(before, after)
        if not self.drifted:
            self._news.append(Recovered(name, severity, level))
            return
        floor = comparison.floor.at_least(gauge_floor(before))
        columns = with_means(comparison.column_shares(before, after, floor), comparison.logged)
        correlations = comparison.correlations(before, after)
        self._news.append(Drifted(name, severity, level, columns, correlations))

    def _pin_file(self, window_rows: float) -> None:
        if blocks := self._blocks:
            self._blocks = []
            stray = widest_stray(blocks, window_rows, self._comparison.floor)
            self._pin_down(pooled(blocks), stray, from_file=True)

    def _pin_down(self, reference: Moments, stray: float, from_file: bool) -> BaselinePinned:
        assert self.model is not None
        # A model may lag the fleet by the tolerance, and recovery must still be possible.
        clearing = stray - math.log1p(-self._comparison.tolerance(self.model))
        self._beyond = None
        self.pin = BaselinePinned(
            self._watch.name,
            "file" if from_file else "model",
            round(reference.count),
            list(self._comparison.columns),
            self.model.transforms,
            reference.mean,
            reference.covariance,
            _LEVEL_OVER_CLEARING * clearing,
            clearing,
        )
        self._news.append(self.pin)
        return self.pin
