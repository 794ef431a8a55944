"""Which columns, correlations and nodes a change came from, in plain words."""

from collections.abc import Iterator
from itertools import accumulate

from eigenwatch.protocol.events.answers import ColumnShare, MovedCorrelation, NodeShare
from eigenwatch.system.phrases import told_apart

_NAMED = 3


def column_lines(columns: list[ColumnShare], gaps: bool = False) -> Iterator[str]:
    for index, column in enumerate(_leading(columns)):
        what = _movement(column)
        if not what and column.expected is not None and column.seen is not None:
            what = ": expected {}, saw {}".format(*told_apart(column.expected, column.seen))
            if gaps:
                what = f": missing from {column.seen:.0%} of rows, usually {column.expected:.0%}"
        yield f"{'' if index else 'columns':8} {column.name} ({column.share:.0%}){what}"


def cause_lines(
    columns: list[ColumnShare], correlations: list[MovedCorrelation], nodes: list[NodeShare]
) -> Iterator[str]:
    yield from column_lines(columns)
    for pair in correlations[:1]:
        before, after = pair.correlation
        if abs(after - before) >= 0.02:
            both = " and ".join(pair.columns)
            yield f"{'':8} correlation of {both} {before:.2f} → {after:.2f}"
    if nodes:
        yield f"{'nodes':8} " + ", ".join(f"{n.name} ({n.share:.0%})" for n in nodes[:_NAMED])


def _leading(columns: list[ColumnShare]) -> list[ColumnShare]:
    """The first few columns, until they explain most of the change."""
    explained = [0.0, *accumulate(column.share for column in columns)]
    return [c for c, before in zip(columns[:_NAMED], explained, strict=False) if before < 0.7]


def _movement(column: ColumnShare) -> str:
    if column.mean is None or column.spread is None:
        return ""
    (mean, new_mean), (spread, new_spread) = column.mean, column.spread
    changes = []
    if abs(new_mean - mean) > 0.02 * spread:
        changes.append("mean {} → {}".format(*told_apart(mean, new_mean)))
    if abs(new_spread - spread) > 0.01 * spread:
        changes.append("spread {} → {}".format(*told_apart(spread, new_spread)))
    return f": {', '.join(changes)}" if changes else ": relative to the other columns"
