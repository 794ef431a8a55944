"""What a drift watch announces. Distances are Jensen-Shannon divergences, in bits."""

import msgspec

from eigenwatch.protocol.events import NodeShare, WatchEvent
from eigenwatch.watches.base import Cause

Id = int | str
"""The `--id` of a row of the reference."""


class ReferenceBin(msgspec.Struct, frozen=True):
    name: str
    share: float
    examples: list[Id]


class ReferenceFeature(msgspec.Struct, frozen=True):
    name: str
    type: str
    bins: list[ReferenceBin]
    segment: str = ""
    """Such as "country=DE". Empty for the feature over all rows."""


class ReferenceSet(WatchEvent, tag="reference", frozen=True):
    """It replaces any earlier reference of its watch, and no feature has drifted from it yet."""

    rows: int
    source: str
    features: list[ReferenceFeature]


class FeatureDistance(msgspec.Struct, frozen=True):
    name: str
    distance: float
    level: float
    clearing: float
    drifted: bool
    counts: list[int]
    """In the order of the reference's bins. A bin's share is its count over their sum."""
    segment: str = ""
    carriers: list[str] | None = None
    """Of a drift, at a collection: the few replicas, if any, without which there would be none."""


class Distances(WatchEvent, tag="distances", frozen=True):
    rows: int
    features: list[FeatureDistance]


class MovedBin(msgspec.Struct, frozen=True):
    name: str
    before: float
    after: float
    examples: list[Id]


class UnseenValue(msgspec.Struct, frozen=True):
    value: str
    share: float


class FeatureDrifted(WatchEvent, tag="drifted", frozen=True):
    feature: str
    distance: float
    level: float
    rows: int
    cause: Cause
    text: str
    bins: list[MovedBin]
    unseen: list[UnseenValue]
    nodes: list[NodeShare]
    everywhere: bool
    """Whether no node stands out from the rest."""
    segment: str = ""


class FeatureWorsened(FeatureDrifted, tag="worsened", frozen=True):
    """A drift is told as soon as it shows. This says what it has since grown to, and where."""


class FeatureRecovered(WatchEvent, tag="recovered", frozen=True):
    feature: str
    distance: float
    level: float
    clearing: float
    rows: int
    cause: Cause
    segment: str = ""
