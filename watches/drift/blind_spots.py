"""Settings under which a drift watch could never tell of a drift. Each is a condition."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.conditions.reporter import Context, News, Reporter
from eigenwatch.watches.drift.events import Distances
from eigenwatch.watches.drift.maths.levels import FEWEST_ROWS, least_visible_share

if TYPE_CHECKING:
    from eigenwatch.watches.drift.features import FeatureWatch

_LULL_S = 86_400.0
"""A window by time that has held enough rows may hold too few this long, as at night."""


class BlindSpots(Reporter):
    source = "blind spots"

    def __init__(self, watch: "FeatureWatch", context: Context) -> None:
        self._watch, self._context = watch, context
        self._latest: Distances | None = None
        self._patience_s = 2 * (watch.span_s or math.inf)
        self._due_s = math.inf
        """When a window by time will have held too few rows for too long."""
        self._sparse = any(not condition.column for condition in context.standing(self.source))

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        latest = next((event for event in reversed(news) if isinstance(event, Distances)), None)
        now_s, self._latest = self._context.now, latest or self._latest
        if latest and latest.rows >= FEWEST_ROWS:
            self._patience_s = max(self._patience_s, _LULL_S)
            self._sparse, self._due_s = False, math.inf
        elif latest:
            self._due_s = min(self._due_s, now_s + self._patience_s)
        if self._latest is None or not (latest or now_s >= self._due_s):
            return None
        if now_s >= self._due_s:
            self._due_s = now_s + self._patience_s
            self._sparse |= bool(self._context.lineup())  # hosts with no rows are told of as that
        return [
            Condition("unwatched", text, self._watch.name, column=feature, cause="blind")
            for feature, text in self._blind_spots(self._latest)
        ]

    def _blind_spots(self, latest: Distances) -> Iterator[tuple[str, str]]:
        watch = self._watch
        for name in (feature.name for feature in watch.features if feature.gaps_only):
            yield name, f"{name} could be given no bins, so only its gaps are watched"
        # Levels fall as windows fill. One by time has no size to wait for.
        most_rows = len(self._context.members) * watch.window
        keenest = min(feature.level for feature in latest.features if not feature.segment)
        hopeless = latest.rows >= most_rows and not least_visible_share(keenest)
        if watch.span_s and self._sparse:
            yield "", f"{watch.name} can see no drift in so few rows: use a longer --window"
        if not watch.span_s and (hopeless or most_rows < FEWEST_ROWS):
            yield "", f"{watch.name} can see no drift in {most_rows:,} rows: use a longer --window"
