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
    Call,
    Expression,
    Selector,
    terms_of,
)

Labels = tuple[tuple[str, str], ...]
"""Sorted, and without empty values or the metric's name."""
Series = dict[Labels, float]


def series_of(expression: Expression, selected: Mapping[Selector, Series]) -> Series:
    """Raises ValueError where Prometheus would refuse. A number has no labels."""
    match expression:
        case Selector():
            return selected[expression]
        case Call("histogram_quantile", (float(fraction), inner)):
            histograms: dict[Labels, dict[float, float]] = defaultdict(lambda: defaultdict(float))
            for labels, count in series_of(inner, selected).items():
                with contextlib.suppress(KeyError, ValueError):  # it is no bucket
                    bound = float(dict(labels)["le"])
                    histograms[less_bound(labels)][bound] += count
            return {key: _quantile(fraction, buckets) for key, buckets in histograms.items()}
        case Call(name, (inner,)):
            groups = _grouped(series_of(inner, selected), expression)
            return {key: float(AGGREGATIONS[name](values)) for key, values in groups.items()}
        case Call():
            return _paired(expression, selected)
    return {(): expression}


def less_bound(labels: Labels) -> Labels:
    return tuple(pair for pair in labels if pair[0] != "le")


def _grouped(series: Series, call: Call) -> dict[Labels, list[float]]:
    groups, named, without = defaultdict(list), call.labels, call.without
    if series and not (named or without):
        return {(): [*series.values()]}
    for labels, value in series.items():
        groups[tuple(pair for pair in labels if (pair[0] in named) != without)].append(value)
    return groups


def _paired(call: Call, selected: Mapping[Selector, Series]) -> Series:
    left, right = (_grouped(series_of(side, selected), call) for side in call.arguments)
    if not terms_of(call.arguments[0]):  # a number goes with every series
        left = dict.fromkeys(right, left[()])
    elif not terms_of(call.arguments[1]):
        right = dict.fromkeys(left, right[()])
    keys = [key for key in left if key in right]
    if any(len(left[key]) > 1 or len(right[key]) > 1 for key in keys):
        raise ValueError(f"its series do not pair one to one at {call.name}")
    return {key: float(OPERATORS[call.name](left[key][0], right[key][0])) for key in keys}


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
