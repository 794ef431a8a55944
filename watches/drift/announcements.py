"""The events of a drift watch, from its counts."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.events import Event, Notice, Warned
from eigenwatch.system.phrases import listed
from eigenwatch.watches.base import Cause
from eigenwatch.watches.drift import events
from eigenwatch.watches.drift.bins.feature import GAPS, OTHER, Feature, quoted, titled
from eigenwatch.watches.drift.digest import Digest, unpack_counts
from eigenwatch.watches.drift.maths.explanation import (
    blame,
    describe,
    most_grown,
    most_telling,
    percent,
)
from eigenwatch.watches.drift.maths.levels import TYPICAL_SHARE, Levels, least_visible_share
from eigenwatch.watches.drift.maths.zone import DriftZone

_COARSE_SHARE = 0.25
"""A watch that cannot see a typical share grow to this draws a warning."""
_SORTED_INFLATION = 10


def reference(features: Sequence[Feature], source: str) -> Iterator[Event]:
    described, constant = [], []
    for feature in features:
        bins = [
            events.ReferenceBin(name, count / sum(feature.counts), feature.background.typical(at))
            for at, (name, count) in enumerate(zip(feature.bins, feature.counts, strict=True))
        ]
        described.append(events.ReferenceFeature(feature.name, feature.type, bins, feature.segment))
        held = [one.name for one in bins if one.share and one.name != GAPS]
        if len(held) == 1 and held != [OTHER] and " to " not in held[0] and not feature.segment:
            constant.append(feature.name)
    yield events.ReferenceSet(sum(features[0].counts), source, described)
    if constant:
        named = f"{listed(constant)} {'are' if constant[1:] else 'is'}"
        yield Warned(f"{named} constant in the reference: any other value is drift")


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


def distances(zone: DriftZone, total: Vector, suspects: Mapping[str, Vector]) -> events.Distances:
    counts, rows = total[1:], zone.histograms.sums(total[1:])
    each = zone.distances(counts), zone.levels.level(rows), zone.clearing(rows), zone.drifted
    binned = (counts[part].astype(int).tolist() for part in zone.sections)
    names, segments = zip(*((f.name, f.segment) for f in zone.histograms.features), strict=True)
    figures, carriers = (values.tolist() for values in each), _carriers(zone, counts, suspects)
    features = map(events.FeatureDistance, names, *figures, binned, segments, carriers)
    return events.Distances(round(total[0]), list(features))


def _carriers(
    zone: DriftZone, counts: Vector, suspects: Mapping[str, Vector]
) -> list[list[str] | None]:
    """Take out the replica that is furthest from the reference, until the rest are within level."""
    found: list[list[str] | None] = [None] * len(zone.drifted)
    if suspects and zone.drifted.any():
        names, own = list(suspects), np.array(list(suspects.values()))
        ranked = np.argsort(-zone.severities(own), axis=0, kind="stable")
        taken = np.take_along_axis(own, ranked.repeat(zone.histograms.sizes, axis=1), 0).cumsum(0)
        well = zone.severities(counts - taken) <= 1
        for at, count in enumerate((well.argmax(axis=0) + 1) * well.any(axis=0)):
            found[at] = [names[n] for n in ranked[:count, at]] if zone.drifted[at] else None
    return found


class Announcer:
    """Puts one collection into words, in the zone that it is judged by."""

    def __init__(self, zone: DriftZone, total: Vector, digest: Digest, cause: Cause) -> None:
        self._zone, self._counts, self._digest, self._cause = zone, total[1:], digest, cause
        self.suspects = {one.name: unpack_counts(one.counts, zone.size) for one in digest.suspects}
        self._stretches = digest.stretch_counts(zone.histograms)
        self._slopes = zone.histograms.tangents(zone.histograms.shares(self._counts))

    def changes(self, after: DriftZone) -> Iterator[Event]:
        """Faults, then drifts with the worst first, and then recoveries."""
        zone, rows = self._zone, self._zone.histograms.sums(self._counts)
        found, levels = zone.distances(self._counts), zone.levels.level(rows)
        yield from map(self._fault, np.flatnonzero(after.fault_told > zone.fault_told).tolist())
        for at in np.argsort(-found / levels, kind="stable").tolist():
            if after.told[at] > zone.told[at]:
                yield self._drifted(at, float(found[at]), float(levels[at]))
        clearing = zone.clearing(rows)
        for at in np.flatnonzero(zone.drifted & ~after.drifted):
            feature = zone.histograms.features[at]
            figures = float(found[at]), float(levels[at]), float(clearing[at]), int(rows[at])
            yield events.FeatureRecovered(feature.name, *figures, self._cause, feature.segment)

    def _fault(self, at: int) -> Warned:
        feature, part = self._zone.histograms.features[at], self._zone.sections[at]
        counts, faults = self._counts[part], feature.faults
        causes = ", ".join(f"{counts[b]:,.0f} {feature.bins[b]}" for b in faults if counts[b])
        nodes = listed([name for name, own in self.suspects.items() if own[part][faults].any()])
        wanted = f"{feature.cells.length:,} finite values" if feature.cells else "a number"
        return Warned(
            f"{feature.name} should be {wanted}, and some rows are not "
            f"({causes}{nodes and f', on {nodes}'}); they are counted in a bin of their own"
        )

    def _drifted(self, at: int, distance: float, level: float) -> events.FeatureDrifted:
        zone, part = self._zone, self._zone.sections[at]
        feature, counts = zone.histograms.features[at], self._counts[part]
        before, after = zone.histograms.reference[part], counts / counts.sum()
        was, now, examples = before.tolist(), after.tolist(), feature.background.like_the_change
        bins = [
            events.MovedBin(feature.bins[b], was[b], now[b], examples(b, before, after))
            for b in most_grown(before, after)
        ]
        text = f"{titled(feature.name, feature.segment)}: {describe(feature, before, after)}"
        unseen, rare = self._unbinned(at, feature)
        if unseen:
            news = ", ".join(f"{quoted(one.value)} {percent(one.share)}" for one in unseen)
            text += f"; never seen before: {news}"
        among_others = most_telling(feature, before, after) in feature.others
        if among_others and not (feature.segment or feature.gaps_only):
            text += f"; most often {listed([quoted(one.value) for one in rare])}" * bool(rare)
            text += "; only a replica with --share-rows names them" * (not unseen and not rare)
        own = {name: held[part] for name, held in self.suspects.items()}
        blamed = blame(self._slopes[part], before, counts, own, zone.levels.inflation[at])
        kind = events.FeatureWorsened if zone.drifted[at] else events.FeatureDrifted
        told = round(counts.sum()), self._cause, text, bins, unseen, *blamed, feature.segment
        return kind(feature.name, distance, level, *told)

    def _unbinned(self, at: int, feature: Feature) -> tuple[list[events.UnseenValue], ...]:
        """Frequent values without a bin: those that the reference lacks, and those it may have."""
        unseen, rare = list[events.UnseenValue](), list[events.UnseenValue]()
        known = feature.background.known
        all_binned = not any(feature.counts[b] for b in feature.others)
        rows = max(float(self._stretches[:, self._zone.sections[0]].sum()), 1)
        for found in self._digest.unbinned:
            if found.feature == at and feature.others:
                new = all_binned if known is None else found.code not in known
                (unseen if new else rare).append(events.UnseenValue(found.name, found.rows / rows))
        return unseen, rare
