"""What was expected and what is seen, for the columns of a pooled model."""

import math
from collections.abc import Container, Sequence

from msgspec.structs import replace

from eigenwatch.protocol.events.answers import ColumnShare
from eigenwatch.watches.covariance.events import ModelBuilt

_LARGEST_LOG = 700.0


def with_means(columns: Sequence[ColumnShare], logged: Container[str]) -> list[ColumnShare]:
    """Of a pooled column, its earlier mean was expected and its present mean is seen."""

    def explain(column: ColumnShare) -> ColumnShare:
        if not column.mean:
            return column
        expected, seen = map(_unlogged, column.mean) if column.name in logged else column.mean
        return replace(column, expected=expected, seen=seen)

    return list(map(explain, columns))


def refreshed(columns: Sequence[ColumnShare], model: ModelBuilt) -> list[ColumnShare]:
    """With the figures of a later model."""

    def refresh(column: ColumnShare) -> ColumnShare:
        if not (column.mean and column.spread and column.name in model.columns):
            return column
        at = model.columns.index(column.name)
        mean, spread = float(model.mean[at]), max(float(model.covariance[at, at]), 0.0) ** 0.5
        return replace(column, mean=[column.mean[0], mean], spread=[column.spread[0], spread])

    return with_means(list(map(refresh, columns)), [t.column for t in model.transforms if t.log1p])


def continued(columns: Sequence[ColumnShare], earlier: Sequence[ColumnShare]) -> list[ColumnShare]:
    """A later move of one incident is still measured from before the first."""
    firsts = {column.name: column for column in earlier}

    def go_on(column: ColumnShare) -> ColumnShare:
        first = firsts.get(column.name)
        if not (first and first.mean and first.spread and column.mean and column.spread):
            return column
        mean, spread = [first.mean[0], column.mean[1]], [first.spread[0], column.spread[1]]
        return replace(column, mean=mean, spread=spread, expected=first.expected)

    return list(map(go_on, columns))


def _unlogged(value: float) -> float:
    return math.copysign(math.expm1(min(abs(value), _LARGEST_LOG)), value)
