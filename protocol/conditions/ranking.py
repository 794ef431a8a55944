"""Ranked lists of columns and nodes: who is foremost, and whether two faults are alike."""

from collections.abc import Container, Sequence
from typing import Protocol

from eigenwatch.protocol.events.answers import NodeShare

NAMED = 8
_ALIKE = 0.4
_NEARLY_ALL = 0.8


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


def alike(first: Sequence[Blamed], second: Sequence[Blamed]) -> bool:
    """Whether two faults lie largely in the same columns."""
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


def culprit_of(nodes: Sequence[NodeShare]) -> str | None:
    """The one node that made nearly all of a move."""
    return nodes[0].name if nodes and account_for([nodes[0].name], nodes) else None
