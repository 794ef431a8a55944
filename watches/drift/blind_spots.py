"""Settings under which a drift watch could never tell of a drift. Each is a condition."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.conditions.reporter import Context, News, Reporter
from eigenwatch.watches.drift.events import Distances
from eigenwatch.watches.drift.maths.levels import FEWEST_ROWS, least_visible_share

if TYPE_CHECKING:
    from eigenwatch.watches.drift.features import FeatureWatch


class BlindSpots(Reporter):
    source = "blind spots"

    def __init__(self, watch: "FeatureWatch", context: Context) -> None:
        self._watch, self._context = watch, context

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        latest = next((event for event in reversed(news) if isinstance(event, Distances)), None)
        if latest is None:
            return None
        return [
            Condition("unwatched", text, self._watch.name, column=feature, cause="blind")
            for feature, text in self._blind_spots(latest)
        ]

    def _blind_spots(self, latest: Distances) -> Iterator[tuple[str, str]]:
        watch = self._watch
        for name in (feature.name for feature in watch.features if feature.gaps_only):
            yield name, f"{name} could be given no bins, so only its gaps are watched"
        # Levels fall as windows fill. One by time has no size to wait for.
        most_rows = len(self._context.members) * watch.window
        keenest = min(feature.level for feature in latest.features if not feature.segment)
        hopeless = latest.rows >= most_rows and not least_visible_share(keenest)
        if not watch.span_s and (hopeless or most_rows < FEWEST_ROWS):
            yield "", f"{watch.name} can see no drift in {most_rows:,} rows: use a longer --window"
