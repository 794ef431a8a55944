"""Each feature that has drifted is a condition. Its severity is its distance over its level."""

from collections.abc import Iterable, Sequence

import msgspec

from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.conditions.ranking import foremost
from eigenwatch.protocol.conditions.reporter import Context, News, Reporter
from eigenwatch.protocol.events.answers import ColumnShare
from eigenwatch.system.phrases import listed
from eigenwatch.watches.drift.events import Distances, FeatureDrifted, ReferenceSet

_FAR = 4
"""Times its level, at which a feature's drift is urgent."""


class DriftReporter(Reporter):
    source = "drift"

    def __init__(self, watch: str, context: Context) -> None:
        self._watch, self._context = watch, context

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        if not news:
            return None
        held = {condition.column: condition for condition in self._context.standing(self.source)}
        ended: list[Condition] = []
        for event in news:
            if isinstance(event, ReferenceSet):
                ended += [
                    c.replace(over=True, note="the reference was replaced") for c in held.values()
                ]
                held = {}
            elif isinstance(event, FeatureDrifted):
                held[event.feature] = self._condition(event)
            elif isinstance(event, Distances):  # it follows every other event
                ratios = {f.name: f.distance / f.level for f in event.features if f.drifted}
                held = {
                    name: _weighed(held.get(name) or self._plain(name), ratio, sum(ratios.values()))
                    for name, ratio in ratios.items()
                }
        return [*ended, *held.values()]

    def _plain(self, feature: str) -> Condition:
        columns = [ColumnShare(feature, 1.0)]
        return Condition(
            "drift", f"Drift in {feature}", self._watch, column=feature, columns=columns
        )

    def _condition(self, drift: FeatureDrifted) -> Condition:
        """What was expected and seen are the shares of the bin that grew most tellingly."""
        nodes = [] if drift.everywhere else drift.nodes
        text = f"Drift in {drift.text}" + f", on {listed(foremost(nodes))}" * bool(nodes)
        before, after = next(((one.before, one.after) for one in drift.bins), (None, None))
        columns = [ColumnShare(drift.feature, 1.0, expected=before, seen=after)]
        return self._plain(drift.feature).replace(text=text, columns=columns, nodes=nodes)


def _weighed(condition: Condition, ratio: float, total: float) -> Condition:
    columns = [msgspec.structs.replace(condition.columns[0], share=ratio / total)]
    return condition.replace(severity=ratio, urgent=ratio >= _FAR, columns=columns)
