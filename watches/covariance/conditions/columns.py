"""The columns of a pooled model that has moved: which are ill, and what was expected of them."""

import math
from collections.abc import Container, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from eigenwatch.models.transforms import unlogged
from eigenwatch.protocol.conditions import NAMED, Condition, foremost
from eigenwatch.protocol.events import ColumnShare
from eigenwatch.watches.covariance.events import ModelBuilt


def ill_columns(
    whole: Condition, columns: Sequence[ColumnShare], level: float, standing: Sequence[Condition]
) -> Iterator[Condition]:
    """A condition for each column that leads a move, or has gone that far by itself.

    So muting the worst hides no other. One that was ill stays so until the whole is over.
    """
    leaders, known = foremost(columns)[:NAMED], {condition.column for condition in standing}
    for column in columns:
        own = min(own_severity(column), whole.severity)
        if column.name in leaders or column.name in known or own >= level:
            severity = whole.severity if column.name == leaders[0] else own
            shown = [*columns[:NAMED], column][: NAMED + (column not in columns[:NAMED])]
            yield whole.replace(column=column.name, severity=severity, columns=shown)


def own_severity(column: ColumnShare) -> float:
    """Its log ratio of variances, with a shift of its mean counted as variance."""
    (mean, new_mean), (spread, new_spread) = column.mean or (0, 0), column.spread or (0, 0)
    after = new_spread**2 + (new_mean - mean) ** 2
    return abs(math.log(after) - 2 * math.log(spread)) if spread and after else 0.0


def with_means(columns: Sequence[ColumnShare], logged: Container[str]) -> list[ColumnShare]:
    """Of a pooled column, its earlier mean was expected and its present mean is seen."""

    def explain(column: ColumnShare) -> ColumnShare:
        if not column.mean:
            return column
        expected, seen = column.mean
        if column.name in logged:
            expected, seen = unlogged(np.array(column.mean)).tolist()
        return replace(column, expected=expected, seen=seen)

    return list(map(explain, columns))


def refreshed(
    columns: Sequence[ColumnShare], earlier: Sequence[ColumnShare], model: ModelBuilt
) -> list[ColumnShare]:
    """From before the first move of an incident, to the latest model."""
    firsts = {column.name: column for column in earlier}

    def refresh(column: ColumnShare) -> ColumnShare:
        first = firsts.get(column.name, column)
        if not (first.mean and first.spread and column.name in model.columns):
            return column
        at = model.columns.index(column.name)
        mean, spread = float(model.mean[at]), max(float(model.covariance[at, at]), 0.0) ** 0.5
        return replace(column, mean=[first.mean[0], mean], spread=[first.spread[0], spread])

    return with_means(list(map(refresh, columns)), [t.column for t in model.transforms if t.log1p])
