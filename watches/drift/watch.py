"""The watch on a model's features: has any of their histograms left the reference's?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import Matrix, Table, Vector
from eigenwatch.models.windows import SumsStatistic, Window
from eigenwatch.protocol import limits
from eigenwatch.protocol.conditions import Context, Reporter
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Collected, Host, Ruling, Watch
from eigenwatch.protocol.wire.forms import encode_record
from eigenwatch.protocol.wire.records import Local, Record, expect
from eigenwatch.system.errors import InputError
from eigenwatch.watches.base import CURRENT, cause_of
from eigenwatch.watches.drift import announcements, digest
from eigenwatch.watches.drift.bins.codes import encode
from eigenwatch.watches.drift.bins.feature import Feature
from eigenwatch.watches.drift.bins.histograms import Histograms, Split, stretches
from eigenwatch.watches.drift.conditions import BlindSpots, DriftReporter
from eigenwatch.watches.drift.digest import Digest, Suspect, pack_counts
from eigenwatch.watches.drift.escrow import DriftEscrow
from eigenwatch.watches.drift.maths.levels import LEAST_EFFECT, Levels, measure_inflation
from eigenwatch.watches.drift.maths.zone import DriftZone

MAX_FEATURES, MAX_HISTOGRAMS = 500, 2_000
_DIGESTED_VALUES = 1 << 19
"""A collection looks at no more of a window than this, to answer promptly."""
_MOST_BYTES = limits.MAX_FRAME_BYTES // 2
_ROWS_TO_STATE = 200
"""A window by time says what it can see once it has so many rows."""
_RESTATED_AT = 3
"""It says so again once its level has risen or fallen by this factor."""


def check_names(names: Sequence[str]) -> None:
    if not 1 <= len(names) <= MAX_FEATURES:
        raise InputError(f"a drift watch takes 1 to {MAX_FEATURES} features, not {len(names):,}")
    limits.check_distinct_names(names, "feature")


class _Binned:
    features: tuple[Feature, ...]


class FeatureWatch(Watch, _Binned, kw_only=True):
    """What a drift watch and its survey share. A row holds codes, so it can be binned afresh."""

    kind: ClassVar[str] = "drift"
    takes_baseline: ClassVar[bool] = True
    fields = ()
    least: float = LEAST_EFFECT
    """The least distance worth telling."""
    strategy: Strategy = DriftEscrow()
    name: str = "drift"
    span_s: float | None = None
    group: str | None = None
    split: Split | None = None

    def __post_init__(self) -> None:
        check_names(self.raw_fields)
        segments = len(self.split.segments) if self.split else 0
        if len(self.features) > (most := MAX_HISTOGRAMS // (1 + segments)):
            raise InputError(
                f"a drift watch with {segments} segments takes {most} features at most"
            )
        if not 0 < self.least < 1:
            raise InputError(f"the drift level lies between 0 and 1 bit, not {self.least:g}")
        super().__post_init__()

    @property
    def _split_by(self) -> tuple[str, ...]:
        return (self.split.column,) if self.split else ()

    @cached_property
    def histograms(self) -> Histograms:
        return Histograms(self.features, self.split)

    @property
    def statistic(self) -> SumsStatistic:
        return SumsStatistic(len(self.labels), self.histograms.size, self.histograms.count)

    def reporters(self, context: Context) -> list[Reporter]:
        return [DriftReporter(self.name, context), BlindSpots(self, context)]

    def rows(self, table: Table) -> Matrix:
        columns = [table[name] for name in self.raw_fields]
        rows = np.empty((len(columns[0]), len(columns)))
        vectors = {at: f.cells for at, f in enumerate(self.features) if f.cells}
        for at, cells in vectors.items():
            rows[:, at] = cells.encode(columns[at])
        # Many columns at once, because a call costs as much as hundreds of values.
        for mixed in (False, True):
            alike = [at for at, c in enumerate(columns) if (c.dtype == object) == mixed]
            if scalars := [at for at in alike if at not in vectors]:
                found = encode(np.concatenate([columns[at] for at in scalars]))
                rows[:, scalars] = found.reshape(len(scalars), -1).T
        return rows

    def latest_rows(self, window: Window) -> Matrix:
        return np.concatenate(window.newest(min(len(window), _DIGESTED_VALUES // len(self.labels))))

    def merge_digests(self, digests: Sequence[Record]) -> Record:
        return digest.merge(digests, self.histograms)


class DriftWatch(FeatureWatch, tag="features"):
    needs_warm_up: ClassVar[bool] = False
    features: tuple[Feature, ...]
    window: int
    surveyed: bool = False
    """Whether the reference is the fleet's own first windows."""
    source: Local[str] = CURRENT

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(f.counts and len(f.quantiles) == 2 for f in self.features):
            raise InputError("a feature has no reference")
        if (size := len(encode_record(self))) > _MOST_BYTES:
            raise InputError(
                f"the bins of these features take {size / 2**20:.1f} MiB, and a node can be sent "
                f"{_MOST_BYTES >> 20}: watch fewer vectors, or shorter ones"
            )

    @cached_property
    def raw_fields(self) -> tuple[str, ...]:
        return *(feature.name for feature in self.features), *self._split_by

    @property
    def row_meaning(self) -> object:
        """A new reference means a new model, and the old model's rows say nothing of that."""
        return CURRENT if self.surveyed else [(f.counts, f.edges, f.cells) for f in self.features]

    def zone(self, model: Vector | None) -> DriftZone:
        return DriftZone.of(self.histograms, self._levels, model)

    def digest(self, host: Host, window: Window) -> Digest:
        rows, held, histograms = self.latest_rows(window), window.value()[1:], self.histograms
        bins = histograms.bins_of(rows)
        oddness = replace(self.zone(None), assumed=1).severities(held)
        return Digest(
            1,
            pack_counts(stretches(bins, histograms.tally)),
            (Suspect(host.name, float(oddness.max()), pack_counts(held)),),
            digest.unbinned_in(rows, bins, histograms) if host.shares_rows or host.replayed else (),
        )

    def judge(self, collected: Collected, model: Vector | None, announced: Event | None) -> Ruling:
        total, histograms, zone = collected.total, self.histograms, self.zone(model)
        if collected.digest is None and model is not None:
            return Ruling(None, (announcements.distances(zone, total, {}),))
        found = expect(Digest, collected.digest)
        events = (
            [*announcements.reference(histograms.features, self.source)] if model is None else []
        )
        full_rows = None if self.span_s else max(found.nodes * self.window, total[0])
        measured = measure_inflation(histograms, found.stretch_counts(histograms))
        zone, rows = zone.calibrated(measured, total[0], full_rows), full_rows or total[0]
        levels = replace(self._levels, inflation=zone.inflation)
        dullest = levels.level(rows)[histograms.whole].max()
        stated = zone.stated / _RESTATED_AT < dullest < zone.stated * _RESTATED_AT
        if (full_rows or rows >= _ROWS_TO_STATE) and not stated:
            zone.stated = dullest
            events.append(announcements.least_drift(self.features, levels, rows, not self.surveyed))
        announcer = announcements.Announcer(zone, total, found, cause_of(collected, model))
        after = zone.concluded(total[1:], total[0])
        events += (
            *announcer.changes(after),
            announcements.distances(after, total, announcer.suspects),
        )
        return Ruling(after.model, tuple(events))

    @cached_property
    def _levels(self) -> Levels:
        each = ((f.quantiles, sum(f.counts), f.inflation) for f in self.histograms.features)
        quantiles, rows, inflation = map(np.array, zip(*each, strict=True))
        return Levels(quantiles, rows, inflation, self.least)
