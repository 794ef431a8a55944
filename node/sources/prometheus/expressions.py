"""What a column may be, in PromQL's spelling: arithmetic on terms, each one number for a host."""

import bisect
import contextlib
import functools
import itertools
import json
import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import promql_parser as promql

from eigenwatch.system.errors import InputError

MAX_CHARACTERS = 1_000
AGGREGATIONS: dict[str, Callable[[list[float]], Any]] = {
    "sum": np.sum,
    "avg": np.mean,
    "min": np.fmin.reduce,  # as in PromQL, these two pass over NaN
    "max": np.fmax.reduce,
    "count": len,
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": np.divide,
    "or": lambda first, second: np.where(np.isfinite(first), first, second),
}
QUANTILE = "histogram_quantile"
_MATCH_SIGNS = {"Equal": "=", "NotEqual": "!=", "Re": "=~", "NotRe": "!~"}
_PLAIN_NAME = re.compile(r"[a-zA-Z_:][\w:]*", re.A)

Labels = tuple[tuple[str, str], ...]
"""Sorted, and without empty values or the metric's name."""
Series = dict[Labels, float]


def spelt(name: str) -> str:
    """A metric's or a label's name, in quotes if it needs them."""
    return name if _PLAIN_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class Matcher:
    label: str
    sign: str
    value: str

    def accepts(self, labels: Mapping[str, str]) -> bool:
        seen = labels.get(self.label, "")
        alike = re.fullmatch(self.value, seen, re.S) if "~" in self.sign else seen == self.value
        return bool(alike) != self.sign.startswith("!")

    def __str__(self) -> str:
        return f"{spelt(self.label)}{self.sign}{json.dumps(self.value, ensure_ascii=False)}"


@dataclass(frozen=True, slots=True)
class Selector:
    metric: str
    matchers: tuple[Matcher, ...] = ()
    rate: bool | None = None
    """Whether its series are read as rates. By default, those of a counter are."""

    def accepts(self, labels: Mapping[str, str]) -> bool:
        return all(matcher.accepts(labels) for matcher in self.matchers)

    def among(self, matchers: tuple[Matcher, ...]) -> "Selector":
        return replace(self, matchers=matchers + self.matchers)

    def __str__(self) -> str:
        name, matchers = spelt(self.metric), [*map(str, self.matchers)]
        if name != self.metric:
            return f"{{{','.join([name, *matchers])}}}"
        return f"{name}{{{','.join(matchers)}}}".removesuffix("{}")


@dataclass(frozen=True, slots=True)
class Call:
    """An aggregate, a quantile or an operator."""

    name: str
    arguments: tuple["Expression", ...]
    labels: frozenset[str] = frozenset()
    """Those by which it groups or pairs series, or else `without` which it does."""
    without: bool = False


Expression = Selector | Call | float


@functools.lru_cache(4_096)
def parse_expression(text: str) -> Expression:
    """
    >>> [str(each) for each in selectors_of(parse_expression('max(queue{kind!="slow"}) / 2'))]
    ['queue{kind!="slow"}']
    """
    try:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"it is longer than {MAX_CHARACTERS:,} characters")
        return _with_metric(_convert(promql.parse(text), inside=False))
    except (ValueError, re.error, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{text[:200]!r} is no column of metrics: {cause}") from None


def parse_matchers(text: str) -> tuple[Matcher, ...]:
    """Such as job="web", with or without braces."""
    labels = text.strip().removeprefix("{").removesuffix("}")
    return selectors_of(parse_expression(f"metric{{{labels}}}"))[0].matchers


def terms_of(*expressions: Expression, between: Container[str] = OPERATORS) -> list[Expression]:
    """What stands between the outer operators, other than numbers."""
    return [*dict.fromkeys(_leaves(expressions, between))]


def selectors_of(*expressions: Expression) -> list[Selector]:
    leaves = terms_of(*expressions, between={*OPERATORS, *AGGREGATIONS, QUANTILE})
    return [leaf for leaf in leaves if isinstance(leaf, Selector)]


def _leaves(expressions: Iterable[Expression], opened: Container[str]) -> Iterator[Expression]:
    for each in expressions:
        if isinstance(each, Call) and each.name in opened:
            yield from _leaves(each.arguments, opened)
        elif not isinstance(each, float):
            yield each


def names_in(expression: Expression) -> set[str]:
    """Of metrics and of labels."""
    if isinstance(expression, Selector):
        return {expression.metric, *(matcher.label for matcher in expression.matchers)}
    if isinstance(expression, Call):
        return {*expression.labels}.union(*map(names_in, expression.arguments))
    return set()


def any_of(label: str, values: Iterable[str]) -> Matcher:
    return Matcher(label, "=~", "|".join(map(re.escape, sorted(values))))


def summed(term: Expression) -> Expression:
    """A bare selector stands for its sum. Any other term must itself come to one series."""
    return Call("sum", (term,)) if isinstance(term, Selector) else term


def zero_if_unmatched(term: Expression) -> bool:
    """A host that has answered no request with a 500 has no such series."""
    return isinstance(terms_of(term, between=("sum", "count"))[0], Selector)


def evaluate(expression: Expression, values: Mapping[Any, Any]) -> Any:
    """From its terms' values. A division by zero is not finite, which a node takes as missing."""
    if isinstance(expression, Call) and expression.name in OPERATORS:
        with np.errstate(all="ignore"):
            return OPERATORS[expression.name](*(evaluate(a, values) for a in expression.arguments))
    return expression if isinstance(expression, float) else values[expression]


def _with_metric(expression: Expression) -> Expression:
    if not terms_of(expression):
        raise ValueError("it names no metric")
    return expression


def _convert(node: promql.Expr, inside: bool) -> Expression:
    """`inside` says whether it is part of a term."""
    match node:
        case promql.NumberLiteral():
            return node.val
        case promql.VectorSelector():
            return _selector(node)
        case promql.ParenExpr():
            return _convert(node.expr, inside)
        case promql.UnaryExpr():
            return Call("-", (0.0, _convert(node.expr, inside)), without=True)
        case promql.BinaryExpr() if str(node.op) in OPERATORS:
            return _operation(node, inside)
        case promql.AggregateExpr() if str(node.op) in AGGREGATIONS:
            inner, apart = _with_metric(_convert(node.expr, inside=True)), node.modifier
            if str(node.op) == "count" and isinstance(inner, Selector):
                inner = replace(inner, rate=False)
            without = apart is not None and apart.type == promql.AggModifierType.Without
            return Call(str(node.op), (inner,), frozenset(apart.labels if apart else ()), without)
        case promql.Call():
            match node.func.name, *node.args:
                case "vector", promql.NumberLiteral() as number if not inside:
                    return number.val
                case "rate" | "irate", promql.MatrixSelector() as span:
                    return _selector(span.vector_selector, rate=True)
                case "histogram_quantile", promql.NumberLiteral() as fraction, _:
                    if not 0 <= fraction.val <= 1:
                        raise ValueError("a quantile is from 0 to 1, such as 0.99")
                    buckets = _with_metric(_convert(node.args[1], inside=True))
                    return Call(QUANTILE, (fraction.val, buckets))
    raise ValueError(
        f"use selectors, rate, {QUANTILE}, {', '.join(AGGREGATIONS)} and "
        f"{' '.join(OPERATORS)}; a server computes any other PromQL, with --query"
    )


def _operation(node: promql.BinaryExpr, inside: bool) -> Call:
    sign, sides = str(node.op), (_convert(node.lhs, inside), _convert(node.rhs, inside))
    if inside and sign == "or":
        raise ValueError("`or` goes outside the aggregates, as in sum(a) or sum(b)")
    if not (node.modifier and (matching := node.modifier.matching)):
        return Call(sign, sides, without=True)
    if not inside and any(isinstance(term, Selector) for term in terms_of(*sides)):
        raise ValueError("a bare selector is summed first, so leave out `on` and `ignoring`")
    if inside and node.modifier.card != promql.VectorMatchCardinality.OneToOne:
        raise ValueError("series pair one to one, without `group_left` or `group_right`")
    without = matching.type == promql.LabelModifierType.Exclude
    return Call(sign, sides, frozenset(matching.labels), without)


def _selector(node: promql.VectorSelector, rate: bool | None = None) -> Selector:
    name, matchers = node.name, []
    for each in node.matchers.matchers:
        sign = _MATCH_SIGNS[str(each.op).removeprefix("MatchOp.")]
        matcher = Matcher(each.name, sign, each.value)
        if "~" in sign and re.search(r"\[:\^?[a-z]+:\]", matcher.value):
            raise ValueError("write a class such as [:digit:] as 0-9")  # Python would misread it
        matcher.accepts({})  # so that a pattern which Python cannot compile is refused now
        if (matcher.label, sign) == ("__name__", "=") and not name:
            name = matcher.value
        else:
            matchers.append(matcher)
    unnamed = not name or any(matcher.label == "__name__" for matcher in matchers)
    if unnamed or node.offset or node.at or node.matchers.or_matchers:
        raise ValueError("a selector names one metric, and has no `offset`, `@` or `or`")
    return Selector(name or "", tuple(matchers), rate)


def series_of(expression: Expression, selected: Mapping[Selector, Series]) -> Series:
    """PromQL's aggregations, arithmetic and `histogram_quantile`, on the series of one moment.

    Raises ValueError where Prometheus would refuse. A number has no labels.
    """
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
