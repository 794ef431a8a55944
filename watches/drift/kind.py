"""A drift watch as people meet it: in words, charts and metrics."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from eigenwatch.protocol.events import Event, to_json
from eigenwatch.system.phrases import counted, listed
from eigenwatch.watches.base import CURRENT, Family, Kind, Plot, Told, largest
from eigenwatch.watches.drift.bins.feature import titled
from eigenwatch.watches.drift.events import (
    Distances,
    FeatureDrifted,
    FeatureRecovered,
    FeatureWorsened,
    ReferenceSet,
)
from eigenwatch.watches.drift.maths.levels import BLIND_LEVEL, FEWEST_ROWS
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
                types = Counter(feature.type for feature in event.features if not feature.segment)
                kinds = ", ".join(f"{count} {kind}" for kind, count in types.items())
                features = counted(types.total(), "feature")
                yield f"Watching {features} ({kinds}) against {event.rows:,} rows of {source}"
                if segments := dict.fromkeys(f.segment for f in event.features if f.segment):
                    yield f"and in each of the segments {', '.join(segments)}"
            case FeatureWorsened():
                pass  # its incident's next line has it
            case FeatureDrifted(distance=distance, level=level):
                nodes = ", ".join(node.name for node in event.nodes)
                where = "across the fleet" if event.everywhere else f"on {nodes}"
                yield f"Drift in {event.text}"
                yield f"{where}; the distance is {distance:.2g}, and its level {level:.2g}"
            case FeatureRecovered() if event.segment and event.rows < FEWEST_ROWS:
                yield f"{titled(event.feature, event.segment)} has too few rows left to tell"
            case FeatureRecovered():
                since = ", since the nodes changed" if event.cause == "membership" else ""
                yield f"{titled(event.feature, event.segment)} is like the reference again{since}"

    def gist(self, answer: Event) -> str | None:
        if not isinstance(answer, Distances):
            return None
        drifted = listed([*dict.fromkeys(f.name for f in answer.features if f.drifted)])
        told = filter(None, (drifted and f"drift in {drifted}", self.doubt(answer)))
        return "; ".join(told) or "no drift"

    def doubt(self, answer: Event) -> str | None:
        if not isinstance(answer, Distances):
            return None
        blind = [f for f in answer.features if not f.drifted and f.level >= BLIND_LEVEL]
        if whole := [f.name for f in blind if not f.segment]:
            return f"{answer.rows:,} rows are too few to tell of drift in {listed(whole)}"
        segments = [*dict.fromkeys(f.segment for f in blind if any(f.counts))]
        return f"too few rows to tell of drift for {listed(segments)}" if segments else None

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
        each = ((w, f) for w, latest in told.latest(Distances).items() for f in latest.features)
        # One with too few rows to tell has no samples, since a 0 would say that all is well.
        judged = [(watch, f) for watch, f in each if f.drifted or f.level < 1]
        for field, meaning in (
            ("distance", "From the reference, in bits."),
            ("level", "The distance above which the feature has drifted."),
            ("drifted", "1 while the feature has drifted."),
        ):
            samples = [(w, f.name, f.segment, getattr(f, field)) for w, f in judged]
            yield f"feature_{field}", meaning, "watch feature segment", samples
