"""What a column may be, in PromQL's spelling: arithmetic on terms, each one number for a host."""

import functools
import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import promql_parser as promql

from eigenwatch.models.arrays import Vector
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
_MATCH_SIGNS = {"Equal": "=", "NotEqual": "!=", "Re": "=~", "NotRe": "!~"}
_PLAIN_NAME = re.compile(r"[a-zA-Z_:][\w:]*", re.A)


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

    def __str__(self) -> str:
        name, matchers = spelt(self.metric), [*map(str, self.matchers)]
        if name != self.metric:
            return f"{{{','.join([name, *matchers])}}}"
        return f"{name}{{{','.join(matchers)}}}".removesuffix("{}")


@dataclass(frozen=True, slots=True)
class Grouping:
    """The labels that tell series apart: these, or all but these."""

    labels: frozenset[str] = frozenset()
    without: bool = False


@dataclass(frozen=True, slots=True)
class Aggregate:
    name: str
    inner: "Expression"
    grouping: Grouping = Grouping()


@dataclass(frozen=True, slots=True)
class Quantile:
    fraction: float
    inner: "Expression"


@dataclass(frozen=True, slots=True)
class Operation:
    """Between terms it is on their numbers. Inside one it is on series, paired by `grouping`."""

    sign: str
    left: "Expression"
    right: "Expression"
    grouping: Grouping = Grouping(without=True)


Term = Selector | Aggregate | Quantile
"""A bare selector is summed. Any other term must come to one series."""
Expression = Term | Operation | float


@functools.lru_cache(4_096)
def parse_expression(text: str) -> Expression:
    """
    >>> [str(each) for each in selectors_of([parse_expression('max(queue{kind!="slow"}) / 2')])]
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
    return selectors_of([parse_expression(f"metric{{{labels}}}")])[0].matchers


def terms_of(expressions: Iterable[Expression]) -> list[Term]:
    return list(dict.fromkeys(term for each in expressions for term in _terms(each)))


def selectors_of(expressions: Iterable[Expression]) -> list[Selector]:
    nested = (
        [t] if isinstance(t, Selector) else selectors_of([t.inner]) for t in terms_of(expressions)
    )
    return list(dict.fromkeys(selector for found in nested for selector in found))


def names_in(expression: Expression) -> set[str]:
    """Of metrics and of labels."""
    match expression:
        case Selector(metric, matchers):
            return {metric, *(matcher.label for matcher in matchers)}
        case Aggregate(_, inner, grouping):
            return names_in(inner) | grouping.labels
        case Quantile(_, inner):
            return names_in(inner)
        case Operation(_, left, right, grouping):
            return names_in(left) | names_in(right) | grouping.labels
    return set()


def any_of(label: str, values: Iterable[str]) -> Matcher:
    return Matcher(label, "=~", "|".join(map(re.escape, sorted(values))))


def zero_if_unmatched(term: Expression) -> bool:
    """A host that has answered no request with a 500 has no such series."""
    if isinstance(term, Aggregate):
        return term.name in ("sum", "count") and zero_if_unmatched(term.inner)
    return isinstance(term, Selector)


def evaluate(expression: Expression, values: Mapping[Any, Vector]) -> Vector:
    """A division by zero gives a value that is not finite, which a node takes as missing."""
    if isinstance(expression, float):
        return np.array([expression])
    if not isinstance(expression, Operation):
        return values[expression]
    left, right = evaluate(expression.left, values), evaluate(expression.right, values)
    with np.errstate(all="ignore"):
        return np.asarray(OPERATORS[expression.sign](left, right))


def _terms(expression: Expression) -> Iterator[Term]:
    if isinstance(expression, Operation):
        yield from _terms(expression.left)
        yield from _terms(expression.right)
    elif not isinstance(expression, float):
        yield expression


def _with_metric(expression: Expression) -> Expression:
    if not any(_terms(expression)):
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
            return Operation("-", 0.0, _convert(node.expr, inside))
        case promql.BinaryExpr() if str(node.op) in OPERATORS:
            return _operation(node, inside)
        case promql.AggregateExpr() if str(node.op) in AGGREGATIONS:
            inner, grouping = _with_metric(_convert(node.expr, inside=True)), Grouping()
            if str(node.op) == "count" and isinstance(inner, Selector):
                inner = replace(inner, rate=False)
            if node.modifier:
                without = node.modifier.type == promql.AggModifierType.Without
                grouping = Grouping(frozenset(node.modifier.labels), without)
            return Aggregate(str(node.op), inner, grouping)
        case promql.Call():
            match node.func.name, *node.args:
                case "vector", promql.NumberLiteral() as number if not inside:
                    return number.val
                case "rate" | "irate", promql.MatrixSelector() as span:
                    return _selector(span.vector_selector, rate=True)
                case "histogram_quantile", promql.NumberLiteral() as fraction, _:
                    if not 0 <= fraction.val <= 1:
                        raise ValueError("a quantile is from 0 to 1, such as 0.99")
                    return Quantile(fraction.val, _with_metric(_convert(node.args[1], inside=True)))
    raise ValueError(
        f"use selectors, rate, histogram_quantile, {', '.join(AGGREGATIONS)} and "
        f"{' '.join(OPERATORS)}; a server computes any other PromQL, with --query"
    )


def _operation(node: promql.BinaryExpr, inside: bool) -> Operation:
    operation = Operation(str(node.op), _convert(node.lhs, inside), _convert(node.rhs, inside))
    if inside and operation.sign == "or":
        raise ValueError("`or` goes outside the aggregates, as in sum(a) or sum(b)")
    if not (node.modifier and (matching := node.modifier.matching)):
        return operation
    if not inside and any(isinstance(term, Selector) for term in _terms(operation)):
        raise ValueError("a bare selector is summed first, so leave out `on` and `ignoring`")
    if inside and node.modifier.card != promql.VectorMatchCardinality.OneToOne:
        raise ValueError("series pair one to one, without `group_left` or `group_right`")
    without = matching.type == promql.LabelModifierType.Exclude
    return replace(operation, grouping=Grouping(frozenset(matching.labels), without))


def _selector(node: promql.VectorSelector, rate: bool | None = None) -> Selector:
    name, matchers = node.name, []
    for each in node.matchers.matchers:
        matcher = Matcher(
            each.name, _MATCH_SIGNS[str(each.op).removeprefix("MatchOp.")], each.value
        )
        if "~" in matcher.sign and re.search(r"\[:\^?[a-z]+:\]", matcher.value):
            raise ValueError("write a class such as [:digit:] as 0-9")  # Python would misread it
        matcher.accepts({})  # so that a pattern which Python cannot compile is refused now
        if (matcher.label, matcher.sign) == ("__name__", "=") and not name:
            name = matcher.value
        else:
            matchers.append(matcher)
    unnamed = not name or any(matcher.label == "__name__" for matcher in matchers)
    if unnamed or node.offset or node.at or node.matchers.or_matchers:
        raise ValueError("a selector names one metric, and has no `offset`, `@` or `or`")
    return Selector(name or "", tuple(matchers), rate)
