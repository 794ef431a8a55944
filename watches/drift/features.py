"""What the drift watch and its survey share: features, and their rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.statistic import Window
from eigenwatch.models.table import Table
from eigenwatch.models.windows.sums import SumsStatistic
from eigenwatch.protocol import limits
from eigenwatch.protocol.conditions.reporter import Context, Reporter
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins.codes import encode
from eigenwatch.watches.drift.bins.feature import Feature
from eigenwatch.watches.drift.bins.histograms import Histograms
from eigenwatch.watches.drift.bins.split import Split
from eigenwatch.watches.drift.blind_spots import BlindSpots
from eigenwatch.watches.drift.conditions import DriftReporter
from eigenwatch.watches.drift.escrow import DriftEscrow
from eigenwatch.watches.drift.maths.levels import LEAST_EFFECT

MAX_FEATURES, MAX_HISTOGRAMS = 500, 2_000
_DIGESTED_VALUES = 1 << 19
"""A collection looks at no more of a window than this, to answer promptly."""


def check_names(names: Sequence[str]) -> None:
    if not 1 <= len(names) <= MAX_FEATURES:
        raise InputError(f"a drift watch takes 1 to {MAX_FEATURES} features, not {len(names):,}")
    limits.check_distinct_names(names, "feature")


class _Binned:
    features: tuple[Feature, ...]


class FeatureWatch(Watch, _Binned, kw_only=True):
    """A row holds each feature's code, so that the same window can be binned afresh."""

    kind: ClassVar[str] = "drift"
    takes_baseline: ClassVar[bool] = True
    least: float = LEAST_EFFECT
    """The least distance worth telling."""
    strategy: Strategy = DriftEscrow()
    name: str = "drift"
    span_s: float | None = None
    group: str | None = None
    split: Split | None = None

    def __post_init__(self) -> None:
        check_names(self.raw_fields)
        if self.split and len(self.features) * (1 + len(self.split.segments)) > MAX_HISTOGRAMS:
            segments = len(self.split.segments)
            raise InputError(
                f"a drift watch with {segments} segments takes {MAX_HISTOGRAMS // (1 + segments)} "
                f"features at most, not {len(self.features)}"
            )
        if not 0 < self.least < 1:
            raise InputError(f"the drift level lies between 0 and 1 bit, not {self.least:g}")
        super().__post_init__()

    @property
    def fields(self) -> tuple[str, ...]:
        return ()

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
