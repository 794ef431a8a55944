"""The watch on how far a field's histogram is from a reference, by KL divergence."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from eigenwatch.models import text
from eigenwatch.models.arrays import LARGEST_VALUE, Matrix
from eigenwatch.models.table import Table
from eigenwatch.models.windows.sums import SumsStatistic
from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.records import Local
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.escrow import ThresholdEscrow
from eigenwatch.watches.threshold.maths.kl import KLDivergence
from eigenwatch.watches.threshold.watch import ThresholdWatch


class HistogramWatch(ThresholdWatch, tag="histogram"):
    """A row is the number of a bin: between `edges`, or one of `values` and lastly any other."""

    field: str
    reference: tuple[float, ...]
    edges: tuple[float, ...]
    values: tuple[str, ...]
    window: int
    threshold: float
    band: float = 0.0
    strategy: Strategy = ThresholdEscrow()
    name: str = "histogram"
    span_s: float | None = None
    below: Local[bool] = False

    def __post_init__(self) -> None:
        limits.check_name(self.field, "field")
        bins = len(self.edges or self.values) + 1
        if (self.edges and self.values) or not 2 <= bins <= limits.MAX_COLUMNS:
            raise InputError(f"a histogram has 2 to {limits.MAX_COLUMNS} bins, by edge or by value")
        if len(self.reference) != bins:
            raise InputError(f"{bins} bins need {bins} reference shares, not {len(self.reference)}")
        if not all(1 / LARGEST_VALUE <= share <= LARGEST_VALUE for share in self.reference):
            raise InputError(
                "every reference share must be positive, or the divergence is infinite"
            )
        if not all(low < high for low, high in pairwise((-np.inf, *self.edges, np.inf))):
            raise InputError("the edges of the bins must be finite and rising")
        for value in self.values:
            limits.check_name(value, "bin")
        if len(set(map(text.plain_value, self.values))) < len(self.values):
            raise InputError("the reference names a value twice")
        super().__post_init__()

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.field,) if self.edges else ()

    @property
    def text_fields(self) -> tuple[str, ...]:
        return () if self.edges else (self.field,)

    @property
    def statistic(self) -> SumsStatistic:
        return SumsStatistic(1, len(self.reference), self.function.count_bins)

    @cached_property
    def function(self) -> KLDivergence:
        return KLDivergence(self.reference)

    @property
    def subject(self) -> str:
        return f"the KL divergence of {self.field} from its reference"

    @property
    def reach(self) -> tuple[float, float]:
        return 0.0, self.function.highest

    def rows(self, table: Table) -> Matrix:
        column = table[self.field]
        if self.edges:
            return np.where(np.isfinite(column), np.digitize(column, self.edges), np.nan)[:, None]
        bins = {text.plain_value(value): index for index, value in enumerate(self.values)}
        cells = text.cells_of(column)
        found = {cell: bins.get(text.plain_value(cell), len(bins)) for cell in set(cells) if cell}
        return np.array([found[cell] if cell else np.nan for cell in cells], np.float64)[:, None]

    def same_rows(self, other: Watch) -> bool:
        return (
            isinstance(other, HistogramWatch)
            and (other.edges, other.values) == (self.edges, self.values)
            and super().same_rows(other)
        )
