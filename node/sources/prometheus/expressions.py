"""What a column may be: arithmetic on aggregated selectors, in PromQL's spelling."""

import functools
import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import promql_parser as promql

from eigenwatch.models.arrays import Vector
from eigenwatch.system.errors import InputError

MAX_CHARACTERS = 1_000
AGGREGATIONS: dict[str, Callable[[Vector], float]] = {
    "sum": np.sum,
    "avg": np.mean,
    "min": np.min,
    "max": np.max,
    "count": len,
}
_OPERATORS: dict[str, Callable[[Vector, Vector], Vector]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "or": lambda first, second: np.where(np.isfinite(first), first, second),
}
_MATCH_SIGNS = {"Equal": "=", "NotEqual": "!=", "Re": "=~", "NotRe": "!~"}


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
        return f"{self.label}{self.sign}{json.dumps(self.value, ensure_ascii=False)}"


@dataclass(frozen=True, slots=True)
class Term:
    """One number from the series of one metric."""

    metric: str
    matchers: tuple[Matcher, ...]
    aggregation: str = "sum"
    rate: bool = False
    """Whether it is a counter whatever its declared type."""

    def accepts(self, labels: Mapping[str, str]) -> bool:
        return all(matcher.accepts(labels) for matcher in self.matchers)

    @property
    def selector(self) -> str:
        return f"{self.metric}{{{','.join(map(str, self.matchers))}}}".removesuffix("{}")

    @property
    def zero_if_unmatched(self) -> bool:
        """A host that has answered no request with a 500 has no such series."""
        return self.aggregation in ("sum", "count")


@dataclass(frozen=True, slots=True)
class Operation:
    sign: str
    left: "Expression"
    right: "Expression"


Expression = Term | Operation | float


@functools.lru_cache(4_096)
def parse_expression(text: str) -> Expression:
    """
    >>> parse_expression('max(queue{kind!="slow"})').selector
    'queue{kind!="slow"}'
    """
    try:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"it is longer than {MAX_CHARACTERS:,} characters")
        expression = _convert(promql.parse(text))
        if not any(terms_of(expression)):
            raise ValueError("it names no metric")
    except (ValueError, re.error, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{text[:200]!r} is no column of metrics: {cause}") from None
    return expression


def parse_matchers(text: str) -> tuple[Matcher, ...]:
    """Such as job="web", with or without braces."""
    labels = text.strip().removeprefix("{").removesuffix("}")
    return next(terms_of(parse_expression(f"metric{{{labels}}}"))).matchers


def terms_of(expression: Expression) -> Iterator[Term]:
    if isinstance(expression, Term):
        yield expression
    elif isinstance(expression, Operation):
        yield from terms_of(expression.left)
        yield from terms_of(expression.right)


def evaluate(expression: Expression, values: Mapping[Term, Vector]) -> Vector:
    """A division by zero gives a value that is not finite, which a node takes as missing."""
    if isinstance(expression, Term):
        return values[expression]
    if isinstance(expression, Operation):
        left, right = evaluate(expression.left, values), evaluate(expression.right, values)
        with np.errstate(all="ignore"):
            return _OPERATORS[expression.sign](left, right)
    return np.array([expression])


def _convert(node: promql.Expr) -> Expression:
    match node:
        case promql.NumberLiteral():
            return node.val
        case promql.ParenExpr():
            return _convert(node.expr)
        case promql.UnaryExpr():
            return Operation("-", 0.0, _convert(node.expr))
        case promql.Call() if node.func.name == "vector":
            return _convert(node.args[0])
        case promql.BinaryExpr() if str(node.op) in _OPERATORS:
            if node.modifier and node.modifier.matching:
                raise ValueError("each side is one number, so leave out `on` and `ignoring`")
            return Operation(str(node.op), _convert(node.lhs), _convert(node.rhs))
        case promql.AggregateExpr() if str(node.op) in AGGREGATIONS:
            if node.modifier:
                raise ValueError("a column is one number a host, so leave out `by` and `without`")
            return _term(node.expr, str(node.op))
    return _term(node, "sum")


def _term(node: promql.Expr, aggregation: str) -> Term:
    rate = False
    if isinstance(node, promql.Call) and node.func.name in ("rate", "irate"):
        node, rate = getattr(node.args[0], "vector_selector", node), True
    if not isinstance(node, promql.VectorSelector):
        raise ValueError(
            f"use selectors, rate() and {', '.join(AGGREGATIONS)} of selectors, "
            f"and {' '.join(_OPERATORS)} between those"
        )
    if not node.name or node.offset or node.at or node.matchers.or_matchers:
        raise ValueError("a selector begins with a metric's name, and has no `offset`, `@` or `or`")
    matchers = tuple(
        Matcher(each.name, _MATCH_SIGNS[str(each.op).removeprefix("MatchOp.")], each.value)
        for each in node.matchers.matchers
    )
    for matcher in matchers:
        matcher.accepts({})  # so that a pattern which Python cannot compile is refused now
    return Term(node.name, matchers, aggregation, rate)
