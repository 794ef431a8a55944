"""The watch on a model's features: has any of their histograms left the reference's?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.statistic import Window
from eigenwatch.protocol import limits
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.monitor.host_check import Host
from eigenwatch.protocol.monitor.watch import Collected, Ruling
from eigenwatch.protocol.wire.forms import encode_record
from eigenwatch.protocol.wire.records import Local, ProtocolError, Record, expect, expect_size
from eigenwatch.system.errors import InputError
from eigenwatch.watches.base import CURRENT
from eigenwatch.watches.drift import announcements, digest
from eigenwatch.watches.drift.bins.feature import Feature
from eigenwatch.watches.drift.bins.reference import Background
from eigenwatch.watches.drift.digest import Digest, Suspect, pack_counts
from eigenwatch.watches.drift.events import DriftCause
from eigenwatch.watches.drift.features import FeatureWatch
from eigenwatch.watches.drift.maths.levels import Levels, measure_inflation
from eigenwatch.watches.drift.maths.state import State
from eigenwatch.watches.drift.maths.zone import DriftZone

_MOST_BYTES = limits.MAX_FRAME_BYTES // 2
_ROWS_TO_STATE = 200
"""A window by time says what it can see once it has so many rows."""


class DriftWatch(FeatureWatch, tag="features"):
    """Its model is a `State`."""

    needs_warm_up: ClassVar[bool] = False
    features: tuple[Feature, ...]
    window: int
    surveyed: bool = False
    """Whether the reference is the fleet's own first windows."""
    background: Local[Background] = Background(CURRENT, {}, {})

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

    def zone(self, model: Vector) -> DriftZone:
        state = State(expect_size(model, State.size(len(self.histograms.features))))
        if state.inflation.min() < 1:
            raise ProtocolError("an inflation under 1")
        return DriftZone(self.histograms, self._levels, state)

    def digest(self, host: Host, window: Window) -> Digest:
        rows, held, histograms = self.latest_rows(window), window.value(), self.histograms
        levels = self._levels.level(histograms.sums(held[1:]))
        oddness = float((histograms.from_reference(held[1:]) / levels).max())
        return Digest(
            1,
            pack_counts(self.histograms.stretches(rows)),
            (Suspect(host.name, oddness, pack_counts(held[1:])),),
            digest.unbinned_in(rows, self.features) if host.shares_rows or host.replayed else (),
        )

    def merge_digests(self, digests: Sequence[Record]) -> Digest:
        return digest.merge(digests, self.histograms)

    def judge(self, collected: Collected, model: Vector | None, announced: Event | None) -> Ruling:
        total = collected.total
        if collected.digest is None and model is not None:
            return Ruling(None, (announcements.distances(self.zone(model), total),))
        found = expect(Digest, collected.digest)
        state = State.first(self._levels.inflation) if model is None else State(model.copy())
        cause: DriftCause = (
            "seed" if model is None else "membership" if collected.stayers else "data"
        )
        events = list(
            announcements.reference(self.histograms.features, self.background)
            if model is None
            else ()
        )

        full_rows = None if self.span_s else max(found.nodes * self.window, total[0])
        measured = measure_inflation(self.histograms, found.stretch_counts(self.histograms))
        state.calibrate(np.maximum(measured, self._levels.inflation), total[0], full_rows)
        levels = replace(self._levels, inflation=state.inflation)
        rows = full_rows or total[0]
        dullest = levels.level(rows)[self.histograms.whole].max()
        if (full_rows or rows >= _ROWS_TO_STATE) and state.restates(dullest):
            events.append(announcements.least_drift(self.features, levels, rows, not self.surveyed))

        zone = self.zone(state.vector)
        announcer = announcements.Announcer(self.background, zone, total, found, cause)
        faulty, told = self.histograms.sums(total[1:] * zone.unreported) > 0, zone.retold(total[1:])
        events += [*map(announcer.fault, np.flatnonzero(faulty).tolist()), *announcer.changes(told)]
        # A segment may go for good, as a canary does, and its drift must then end.
        state.conclude(told, faulty, total[0] * self.histograms.whole)
        events.append(announcements.distances(self.zone(state.vector), total, found.suspects))
        return Ruling(state.vector, tuple(events))

    @cached_property
    def _levels(self) -> Levels:
        each = ((f.quantiles, sum(f.counts), f.inflation) for f in self.histograms.features)
        quantiles, rows, inflation = map(np.array, zip(*each, strict=True))
        return Levels(quantiles, rows, inflation, self.least)
