"""The events of a drift watch in plain words."""

from collections import Counter
from collections.abc import Iterator

from eigenwatch.cli.output.wording import words
from eigenwatch.system.phrases import counted
from eigenwatch.watches.drift.events import (
    FeatureDrifted,
    FeatureRecovered,
    FeatureWorsened,
    ReferenceSet,
)


@words.register
def _reference(event: ReferenceSet) -> Iterator[str]:
    source = "the fleet's own windows" if event.source == "current" else event.source
    types = Counter(feature.type for feature in event.features)
    kinds = ", ".join(f"{count} {kind}" for kind, count in types.items())
    features = counted(len(event.features), "feature")
    yield f"Watching {features} ({kinds}) against {event.rows:,} rows of {source}"


@words.register
def _drifted(event: FeatureDrifted) -> Iterator[str]:
    where = "across the fleet"
    if not event.everywhere:
        where = "on " + ", ".join(node.name for node in event.nodes)
    yield f"Drift in {event.text}"
    yield f"{where}; the distance is {event.distance:.2g}, and its level {event.level:.2g}"


@words.register
def _worsened(event: FeatureWorsened) -> Iterator[str]:
    yield from ()  # its incident's next line has it


@words.register
def _recovered(event: FeatureRecovered) -> Iterator[str]:
    since = ", since the nodes changed" if event.cause == "membership" else ""
    yield f"{event.feature} is like the reference again{since}"
