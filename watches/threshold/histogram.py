"""The watch on how far a field's histogram is from a reference, by KL divergence."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from eigenwatch.models import text
from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Table, Vector
from eigenwatch.models.windows import SumsStatistic
from eigenwatch.protocol import limits
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.watch import Contains, Function, ThresholdWatch, largest_radius

_SMOOTHING = 1e-9
"""Keeps the tangent finite at an empty bin. A tangent anywhere is still a bound."""
_EQUAL = 8 * np.finfo(np.float64).eps


class KLDivergence(Function):
    """In bits. Convex: its own sublevel set is the zone below, and a tangent gives the zone above.

    >>> KLDivergence([1, 1]).value(np.array([1.0, 0.0]))
    1.0
    """

    def __init__(self, reference: Sequence[float]) -> None:
        self._reference = np.array(reference) / math.fsum(reference)
        self.highest = -math.log2(self._reference.min())

    def count_bins(self, rows: Matrix) -> Vector:
        """The histogram of rows that each hold the number of a bin."""
        size = len(self._reference)
        bins = rows[:, 0].clip(0, size - 1).astype(np.intp)
        return np.bincount(bins, minlength=size).astype(np.float64)

    def value(self, average: Vector) -> float:
        if (np.abs(average - self._reference) <= _EQUAL * self._reference).all():
            return 0.0
        return max(float(self._by_bin(average).sum()), 0.0)

    def zone(self, centre: Vector, level: float, above: bool) -> Contains:
        if not above:
            return lambda shares: bool(shares.min() >= 0) and self.value(shares) <= level
        touching = (centre + _SMOOTHING) / (centre + _SMOOTHING).sum()
        slopes = np.log2(touching / self._reference)
        return lambda shares: bool(slopes @ shares > level)

    def radius(self, centre: Vector, level: float, above: bool, norm: float) -> float:
        def is_safe(radius: float) -> bool:
            # Shares sum to 1, so in l1 a bin moves by half the radius at most.
            reach = radius / 2 if norm == 1 else radius
            low, high = (centre - reach).clip(0, 1), (centre + reach).clip(0, 1)
            if above:
                return bool(self._by_bin(self._reference.clip(low, high)).sum() > level)
            return bool(np.maximum(self._by_bin(low), self._by_bin(high)).sum() <= level)

        return largest_radius(is_safe)

    def _by_bin(self, shares: Vector) -> Vector:
        """Terms that sum to the divergence, each convex and least at its reference share."""
        logs = np.log(np.maximum(shares, 1e-300) / self._reference)
        terms: Vector = (shares * logs - shares + self._reference) / math.log(2)
        return terms


class HistogramWatch(ThresholdWatch, tag="histogram"):
    """A row is the number of a bin: between `edges`, or one of `values` and lastly any other."""

    field: str
    reference: tuple[float, ...]
    edges: tuple[float, ...]
    values: tuple[str, ...]
    window: int
    threshold: float
    name: str = "histogram"

    def __post_init__(self) -> None:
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

    @property
    def row_meaning(self) -> object:
        return self.tag, self.edges, self.values
