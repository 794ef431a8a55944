"""Each feature that has drifted is a condition. Its severity is its distance over its level."""

from collections.abc import Iterable, Sequence

import msgspec

from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.conditions.ranking import foremost
from eigenwatch.protocol.conditions.reporter import Context, News, Reporter
from eigenwatch.protocol.events.answers import ColumnShare, NodeShare
from eigenwatch.system.phrases import listed
from eigenwatch.watches.drift.bins.feature import titled
from eigenwatch.watches.drift.events import Distances, FeatureDrifted, ReferenceSet

_FAR = 4
"""Times its level, at which a feature's drift is urgent."""


class DriftReporter(Reporter):
    source = "drift"

    def __init__(self, watch: str, context: Context) -> None:
        self._watch, self._context = watch, context
        self._asked_at = context.now

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        self._look_behind_mutes()
        if not news:
            return None
        held = {(c.column, c.segment): c for c in self._context.standing(self.source)}
        ended: list[Condition] = []
        for event in news:
            if isinstance(event, ReferenceSet):
                ended += [
                    c.replace(over=True, note="the reference was replaced") for c in held.values()
                ]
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
