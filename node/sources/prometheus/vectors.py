"""PromQL's aggregations, arithmetic and `histogram_quantile`, on the series of one moment."""

import bisect
import contextlib
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping

from eigenwatch.node.sources.prometheus.expressions import (
    AGGREGATIONS,
    OPERATORS,
    Aggregate,
    Expression,
    Grouping,
    Operation,
    Quantile,
    Selector,
)

Labels = tuple[tuple[str, str], ...]
"""Sorted, and without empty values or the metric's name."""
Series = dict[Labels, float]


def series_of(expression: Expression, selected: Mapping[Selector, Series]) -> Series:
    """Raises ValueError where Prometheus would refuse. A number has no labels."""
    match expression:
        case Selector():
            return selected[expression]
        case Aggregate(name, inner, grouping):
            groups = _grouped(series_of(inner, selected), grouping)
            return {key: float(AGGREGATIONS[name](values)) for key, values in groups.items()}
        case Quantile(fraction, inner):
            histograms: dict[Labels, dict[float, float]] = defaultdict(lambda: defaultdict(float))
            for labels, count in series_of(inner, selected).items():
                with contextlib.suppress(KeyError, ValueError):  # it is no bucket
                    bound = float(dict(labels)["le"])
                    histograms[tuple(p for p in labels if p[0] != "le")][bound] += count
            return {key: _quantile(fraction, buckets) for key, buckets in histograms.items()}
        case Operation():
            return _paired(expression, selected)
    return {(): expression}


def _grouped(series: Series, grouping: Grouping) -> dict[Labels, list[float]]:
    if grouping == Grouping():
        return {(): [*series.values()]} if series else {}
    groups = defaultdict(list)
    named, without = grouping.labels, grouping.without
    for labels, value in series.items():
        groups[tuple(pair for pair in labels if (pair[0] in named) != without)].append(value)
    return groups


def _is_number(expression: Expression) -> bool:
    if isinstance(expression, Operation):
        return _is_number(expression.left) and _is_number(expression.right)
    return isinstance(expression, float)


def _paired(operation: Operation, selected: Mapping[Selector, Series]) -> Series:
    left, right = (
        _grouped(series_of(side, selected), operation.grouping)
        for side in (operation.left, operation.right)
    )
    if _is_number(operation.left):
        left = dict.fromkeys(right, left[()])
    elif _is_number(operation.right):
        right = dict.fromkeys(left, right[()])
    keys = [key for key in left if key in right]
    if any(len(left[key]) > 1 or len(right[key]) > 1 for key in keys):
        raise ValueError(f"its series do not pair one to one at {operation.sign}")
    return {key: float(OPERATORS[operation.sign](left[key][0], right[key][0])) for key in keys}


def _quantile(fraction: float, buckets: Mapping[float, float]) -> float:
    """Linear within a bucket. The first starts at 0, and the last counts as its lower bound.

    >>> _quantile(0.9, {1: 50, 2: 100, math.inf: 100})
    1.8
    """
    bounds = sorted(buckets)
    counts = list(itertools.accumulate((buckets[bound] for bound in bounds), max))
    if len(bounds) < 2 or bounds[-1] != math.inf or not counts[-1] > 0:
        return math.nan
    rank = fraction * counts[-1]
    at = bisect.bisect_left(counts, rank)
    if at == len(bounds) - 1:
        return bounds[-2]
    if at == 0 and bounds[0] <= 0:
        return bounds[0]
    low, below = (bounds[at - 1], counts[at - 1]) if at else (0.0, 0.0)
    held = counts[at] - below
    return low + (bounds[at] - low) * (rank - below) / held if held else math.nan
