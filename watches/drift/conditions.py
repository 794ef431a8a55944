"""A drift watch's conditions: each feature that has drifted, and each way in which it is blind."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from eigenwatch.protocol.conditions import Condition, Context, News, Reporter, foremost
from eigenwatch.protocol.events import ColumnShare, NodeShare
from eigenwatch.system.phrases import listed
from eigenwatch.watches.drift.bins.feature import titled
from eigenwatch.watches.drift.events import Distances, FeatureDrifted, ReferenceSet
from eigenwatch.watches.drift.maths.levels import BLIND_LEVEL, FEWEST_ROWS

if TYPE_CHECKING:
    from eigenwatch.watches.drift.watch import FeatureWatch

_REPLACED = "the reference was replaced"
_FAR = 4
"""Times its level, at which a feature's drift is urgent."""
_LONGEST_SPARSE_S = 86_400.0
"""A window by time that has held enough rows may hold too few this long, as at night."""


class DriftReporter(Reporter):
    """The severity of a drift is its distance over its level."""

    source = "drift"

    def __init__(self, watch: str, context: Context) -> None:
        self._watch, self._context, self._asked_at = watch, context, context.now

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        self._look_behind_mutes()
        if not news:
            return None
        held = {(c.column, c.segment): c for c in self._context.standing(self.source)}
        ended: list[Condition] = []
        for event in news:
            if isinstance(event, ReferenceSet):
                ended += (c.replace(over=True, note=_REPLACED) for c in held.values())
                held = {}
            elif isinstance(event, FeatureDrifted):
                held[event.feature, event.segment] = self._condition(event)
            elif isinstance(event, Distances):  # it follows every other event
                drifted = (feature for feature in event.features if feature.drifted)
                ratios = {(f.name, f.segment): f.distance / f.level for f in drifted}
                total = sum(ratios.values())
                held = {
                    key: _weighed(held.get(key) or self._plain(*key), ratio, total)
                    for key, ratio in ratios.items()
                }
                for feature in (f for f in event.features if f.carriers is not None):
                    own = held.get(key := (feature.name, feature.segment))
                    if own and own.nodes and self._context.is_muted(own):
                        held[key] = _blamed_on(own, feature.carriers or [])
        return [*ended, *held.values()]

    def _look_behind_mutes(self) -> None:
        """A muted replica's drift hides a lesser one of the others, until they are collected."""
        context = self._context
        if context.now - self._asked_at >= context.rules.span_of(self._watch):
            self._asked_at = context.now
            if any(c.nodes and context.is_muted(c) for c in context.standing(self.source)):
                context.collect()

    def _plain(self, feature: str, segment: str) -> Condition:
        text, columns = f"Drift in {titled(feature, segment)}", [ColumnShare(feature, 1.0)]
        return Condition("drift", text, self._watch, "", feature, segment=segment, columns=columns)

    def _condition(self, drift: FeatureDrifted) -> Condition:
        """What was expected and seen are the shares of the bin that grew most tellingly."""
        nodes = [] if drift.everywhere else drift.nodes
        text = f"Drift in {drift.text}" + _on(foremost(nodes))
        before, after = next(((one.before, one.after) for one in drift.bins), (None, None))
        columns = [ColumnShare(drift.feature, 1.0, expected=before, seen=after)]
        plain = self._plain(drift.feature, drift.segment)
        return plain.replace(text=text, columns=columns, nodes=nodes)


def _blamed_on(condition: Condition, carriers: list[str]) -> Condition:
    blamed = foremost(condition.nodes)
    if carriers and set(carriers) <= set(blamed):
        return condition
    text = condition.text.removesuffix(_on(blamed)) + _on(carriers)
    return condition.replace(text=text, nodes=[NodeShare(n, 1 / len(carriers)) for n in carriers])


def _on(nodes: list[str]) -> str:
    return f", on {listed(nodes)}" * bool(nodes)


def _weighed(condition: Condition, ratio: float, total: float) -> Condition:
    columns = [msgspec.structs.replace(condition.columns[0], share=ratio / total)]
    return condition.replace(severity=ratio, urgent=ratio >= _FAR, columns=columns)


class BlindSpots(Reporter):
    """Settings under which a watch could never tell of a drift."""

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
            self._patience_s = max(self._patience_s, _LONGEST_SPARSE_S)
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
        hopeless = latest.rows >= most_rows and keenest >= BLIND_LEVEL
        if watch.span_s and self._sparse:
            yield "", f"{watch.name} can see no drift in so few rows: use a longer --window"
        if not watch.span_s and (hopeless or most_rows < FEWEST_ROWS):
            yield "", f"{watch.name} can see no drift in {most_rows:,} rows: use a longer --window"
