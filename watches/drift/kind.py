"""A drift watch as people meet it: in words, charts and metrics."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from eigenwatch.protocol.events import Event, to_json
from eigenwatch.system.phrases import counted
from eigenwatch.watches.base import CURRENT, Family, Kind, Plot, Told, largest
from eigenwatch.watches.drift.events import (
    Distances,
    FeatureDrifted,
    FeatureRecovered,
    FeatureWorsened,
    ReferenceSet,
)
from eigenwatch.watches.drift.options import DriftOptions

_CHARTED_FEATURES = 20


class Drift(Kind):
    options = DriftOptions
    listed = FeatureDrifted, FeatureRecovered
    routine = (Distances,)
    panel = Path(__file__).parent / "static" / "panel.js"

    def words(self, event: Event) -> Iterator[str]:
        match event:
            case ReferenceSet():
                source = "the fleet's own windows" if event.source == CURRENT else event.source
                types = Counter(feature.type for feature in event.features)
                kinds = ", ".join(f"{count} {kind}" for kind, count in types.items())
                features = counted(len(event.features), "feature")
                yield f"Watching {features} ({kinds}) against {event.rows:,} rows of {source}"
            case FeatureWorsened():
                pass  # its incident's next line has it
            case FeatureDrifted(distance=distance, level=level):
                nodes = ", ".join(node.name for node in event.nodes)
                where = "across the fleet" if event.everywhere else f"on {nodes}"
                yield f"Drift in {event.text}"
                yield f"{where}; the distance is {distance:.2g}, and its level {level:.2g}"
            case FeatureRecovered():
                since = ", since the nodes changed" if event.cause == "membership" else ""
                yield f"{event.feature} is like the reference again{since}"

    def plot(self, event: Event) -> Plot | None:
        if isinstance(event, ReferenceSet):
            question = ["reference", event.id or event.step]
            return Plot({"reference": to_json(event)}, question=question)
        if isinstance(event, Distances):
            # As multiples of their levels, which differ from feature to feature.
            ratios = largest([f.distance / f.level for f in event.features], _CHARTED_FEATURES)
            point = {"ratios": ratios, "divergence": max(ratios.values(), default=0)}
            return Plot({"latest": to_json(event)}, {"distances": point})
        return None

    def metrics(self, told: Told) -> Iterator[Family]:
        latest = told.latest(Distances)
        for field, meaning in (
            ("distance", "From the reference, in bits."),
            ("level", "The distance above which the feature has drifted."),
            ("drifted", "1 while the feature has drifted."),
        ):
            samples = [(w, f.name, getattr(f, field)) for w in latest for f in latest[w].features]
            yield f"feature_{field}", meaning, "watch feature", samples
