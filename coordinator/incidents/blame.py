"""Ranked lists of columns and nodes: who is foremost, and whether two troubles are alike."""

import math
from collections.abc import Container, Sequence
from typing import Protocol

from msgspec.structs import replace

from eigenwatch.protocol.events.answers import ColumnShare, NodeShare
from eigenwatch.watches.covariance.events import ModelBuilt

NAMED = 8
_ALIKE = 0.4
_NEARLY_ALL = 0.8
_LARGEST_LOG = 700.0


class Blamed(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def share(self) -> float: ...


def foremost(ranked: Sequence[Blamed]) -> list[str]:
    return [entry.name for entry in ranked if entry.share >= ranked[0].share / 2]


def leading(columns: Sequence[Blamed]) -> str:
    """The one or two columns that explain most."""
    return " and ".join(foremost(columns)[:2]) or "its columns"


def listed(names: Sequence[str]) -> str:
    """
    >>> listed("ab"), listed("abc"), listed("abcd")
    ('a and b', 'a, b and c', 'a, b and 2 others')
    """
    named = list(names) if len(names) <= 3 else [*names[:2], f"{len(names) - 2:,} others"]
    return " and ".join(filter(None, (", ".join(named[:-1]), *named[-1:])))


def alike(first: Sequence[Blamed], second: Sequence[Blamed]) -> bool:
    """Whether two troubles lie largely in the same columns."""
    shares = {column.name: column.share for column in first}
    common = sum(min(column.share, shares.get(column.name, 0.0)) for column in second)
    return common >= _ALIKE * min(sum(shares.values()), sum(column.share for column in second))


def account_for(names: Container[str], nodes: Sequence[NodeShare]) -> bool:
    """Whether these nodes made nearly all of a move.

    Shares are squared, or else the noise of forty calm hosts would outweigh one that is ill.
    """
    if not nodes:
        return False
    unlisted = max(1 - sum(node.share for node in nodes), 0.0) * nodes[-1].share
    theirs = sum(node.share**2 for node in nodes if node.name in names)
    others = sum(node.share**2 for node in nodes if node.name not in names)
    # Those beyond the list are taken to be like its last.
    others += unlisted * (nodes[-1].name not in names)
    return theirs >= _NEARLY_ALL * (theirs + others) > 0


def equal_shares(names: Sequence[str]) -> list[NodeShare]:
    return [NodeShare(name, 1 / len(names)) for name in names[:NAMED]]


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
