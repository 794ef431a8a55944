"""The events of a drift watch, from its counts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.events.answers import NodeShare
from eigenwatch.protocol.events.processes import Notice, Warned
from eigenwatch.system.phrases import listed
from eigenwatch.watches.drift.bins.examples import Examples
from eigenwatch.watches.drift.bins.feature import GAPS, OTHER, Feature, quoted
from eigenwatch.watches.drift.bins.reference import Background
from eigenwatch.watches.drift.digest import Digest, Suspect, unpack_counts
from eigenwatch.watches.drift.events import (
    Distances,
    DriftCause,
    FeatureDistance,
    FeatureDrifted,
    FeatureRecovered,
    FeatureWorsened,
    MovedBin,
    ReferenceBin,
    ReferenceFeature,
    ReferenceSet,
    UnseenValue,
)
from eigenwatch.watches.drift.maths.explanation import blame, describe, most_grown, percent
from eigenwatch.watches.drift.maths.levels import TYPICAL_SHARE, Levels, least_visible_share
from eigenwatch.watches.drift.maths.zone import DriftZone

_COARSE_SHARE = 0.25
"""A watch that cannot see a typical share grow to this draws a warning."""
_SORTED_INFLATION = 10


def reference(features: Sequence[Feature], background: Background) -> Iterator[Event]:
    rows, described, constant = sum(features[0].counts), [], []
    for feature in features:
        examples = background.examples.get(feature.name, Examples())
        bins = [
            ReferenceBin(name, count / sum(feature.counts), examples.typical(at))
            for at, (name, count) in enumerate(zip(feature.bins, feature.counts, strict=True))
        ]
        described.append(ReferenceFeature(feature.name, feature.type, bins, feature.segment))
        held = [one.name for one in bins if one.share and one.name != GAPS]
        if len(held) == 1 and held != [OTHER] and " to " not in held[0] and not feature.segment:
            constant.append(feature.name)
    yield ReferenceSet(rows, background.source, described)
    if constant:
        verb = "are" if constant[1:] else "is"
        yield Warned(
            f"{listed(constant)} {verb} constant in the reference: any other value is drift"
        )


def least_drift(features: Sequence[Feature], levels: Levels, rows: float, from_file: bool) -> Event:
    """What the watch can see, for its keenest feature and its dullest."""
    each, reference_rows = levels.level(rows)[: len(features)], sum(features[0].counts)
    best, worst = (least_visible_share(float(level)) for level in (each.min(), each.max()))
    setting = f"With {rows:,.0f} rows in the windows and {reference_rows:,.0f} in the reference"
    seen = "no drift can be seen"
    if best:
        growth = f"{percent(TYPICAL_SHARE)} to {percent(best)}"
        seen = f"the least drift that can be seen is like a share growing from {growth}"
        if worst is None or percent(worst) != percent(best):
            dullest = features[int(each.argmax())].name
            seen += f" (for {dullest}, {f'to {percent(worst)}' if worst else 'none can'})"
    if (inflation := levels.inflation[each.argmax()]) >= 2:
        seen += f"; rows resemble their neighbours, so {inflation:,.0f} of them count as one"
    if worst and worst < _COARSE_SHARE:
        return Notice(f"{setting}, {seen}")
    scarce = "a longer window" if rows < reference_rows else "a longer reference"
    advice = f"use {scarce} to see more"
    if from_file and features[int(each.argmax())].inflation >= _SORTED_INFLATION:
        advice = f"shuffle the reference if it is sorted, or {advice}"
    return Warned(f"{setting[0].lower()}{setting[1:]}, {seen}: {advice}")


def distances(zone: DriftZone, total: Vector, suspects: Sequence[Suspect] = ()) -> Distances:
    counts = total[1:]
    rows = zone.histograms.sums(counts)
    found, levels, clearing = zone.distances(counts), zone.levels.level(rows), zone.clearing(rows)
    figures = (each.tolist() for each in (found, levels, clearing, zone.drifted))
    binned = (counts[part].astype(int).tolist() for part in zone.sections)
    names, segments = zip(*((f.name, f.segment) for f in zone.histograms.features), strict=True)
    own = {one.name: unpack_counts(one.counts, len(counts)) for one in suspects}
    carriers = (
        _carriers(zone, counts, own, at) if drifted and own else None
        for at, drifted in enumerate(zone.drifted)
    )
    features = map(FeatureDistance, names, *figures, binned, segments, carriers)
    return Distances(round(total[0]), list(features))


def _carriers(zone: DriftZone, counts: Vector, own: Mapping[str, Vector], at: int) -> list[str]:
    """Take out the replica that is furthest from the reference, until the rest are within level."""

    def oddness(held: Vector) -> float:
        rows = zone.histograms.sums(held)
        return float(zone.distances(held)[at] / zone.levels.level(rows)[at]) if rows[at] else 0.0

    ranked = sorted(own, key=lambda name: -oddness(own[name]))
    for taken, name in enumerate(ranked, 1):
        if oddness(counts := counts - own[name]) <= 1:
            return ranked[:taken]
    return []


@dataclass(frozen=True)
class Announcer:
    """Puts one collection into words, in the zone that it is judged by."""

    background: Background
    zone: DriftZone
    total: Vector
    digest: Digest
    cause: DriftCause

    @property
    def features(self) -> Sequence[Feature]:
        return self.zone.histograms.features

    def changes(self, told: Vector) -> Iterator[Event]:
        """Drifts, worst first, and then recoveries."""
        zone, rows = self.zone, self.zone.histograms.sums(self.total[1:])
        found, levels = zone.distances(self.total[1:]), zone.levels.level(rows)
        for at in np.argsort(-found / levels, kind="stable"):
            if told[at] > zone.told[at]:
                yield self._drifted(int(at), float(found[at]), float(levels[at]))
        for at in np.flatnonzero(zone.drifted & (told == 0)).tolist():
            values = float(found[at]), float(levels[at]), float(zone.clearing(rows)[at])
            feature = self.features[at]
            yield FeatureRecovered(
                feature.name, *values, int(rows[at]), self.cause, feature.segment
            )

    def fault(self, at: int) -> Warned:
        feature, part = self.features[at], self.zone.histograms.parts[at]
        counts = self.total[1:][part]
        causes = ", ".join(
            f"{counts[b]:,.0f} {feature.bins[b]}" for b in feature.faults if counts[b]
        )
        nodes = [name for name, own in self._suspects.items() if own[part][feature.faults].any()]
        wanted = f"{feature.cells.length:,} finite values" if feature.cells else "a number"
        where = f", on {listed(nodes)}" if nodes else ""
        return Warned(
            f"{feature.name} should be {wanted}, and some rows are not ({causes}{where}); "
            "they are counted in a bin of their own"
        )

    def _drifted(self, at: int, distance: float, level: float) -> FeatureDrifted:
        feature, zone = self.features[at], self.zone
        part = zone.histograms.parts[at]
        before, counts = zone.reference[part], self.total[1:][part]
        rows = counts.sum()
        after, examples = counts / rows, self.background.examples.get(feature.name, Examples())
        bins = [
            MovedBin(
                feature.bins[b],
                float(before[b]),
                float(after[b]),
                examples.like_the_change(b, before, after),
            )
            for b in most_grown(before, after)
        ]
        text = describe(feature, before, after, examples)
        unseen, rare = self._unbinned(at)
        if unseen:
            news = ", ".join(f"{quoted(one.value)} {percent(one.share)}" for one in unseen)
            text += f"; never seen before: {news}"
        among_others = most_grown(before, after)[0] in feature.others and not feature.segment
        if rare and among_others:
            text += f"; most often {listed([quoted(one.value) for one in rare])}"
        if among_others and not (unseen or rare or feature.gaps_only):
            text += "; only a replica with --share-rows names them"
        own = {name: held[part] for name, held in self._suspects.items()}
        shares, everywhere = blame(
            self._slopes[part], before, counts, own, zone.levels.inflation[at]
        )
        nodes = [NodeShare(name, share) for name, share in shares.items()]
        told = f"{feature.title}: {text}", bins, unseen, nodes, everywhere, feature.segment
        kind = FeatureWorsened if zone.drifted[at] else FeatureDrifted
        return kind(feature.name, distance, level, round(rows), self.cause, *told)

    def _unbinned(self, at: int) -> tuple[list[UnseenValue], list[UnseenValue]]:
        """Frequent values without a bin: those that the reference lacks, and those it may have."""
        feature, unseen, rare = self.features[at], list[UnseenValue](), list[UnseenValue]()
        known = self.background.known.get(feature.name)
        for found in self.digest.unbinned:
            if found.feature == at and OTHER in feature.bins:
                all_binned = not any(feature.counts[b] for b in feature.others)
                new = all_binned if known is None else found.code not in known
                value = UnseenValue(found.name, found.rows / self._digested_rows)
                (unseen if new else rare).append(value)
        return unseen, rare

    @cached_property
    def _digested_rows(self) -> float:
        histograms = self.zone.histograms
        return max(float(self.digest.stretch_counts(histograms)[:, histograms.parts[0]].sum()), 1)

    @cached_property
    def _slopes(self) -> Vector:
        histograms = self.zone.histograms
        return histograms.tangents(histograms.shares(self.total[1:]), self.zone.reference)

    @cached_property
    def _suspects(self) -> dict[str, Vector]:
        size = self.zone.histograms.size
        return {one.name: unpack_counts(one.counts, size) for one in self.digest.suspects}
