"""A feature's drift in words that a person can act on, and the nodes that it came from."""

from collections.abc import Mapping
from itertools import chain, zip_longest

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.events import NodeShare
from eigenwatch.system.phrases import listed
from eigenwatch.watches.drift.bins.codes import spell
from eigenwatch.watches.drift.bins.feature import GAPS, PARTS, Feature, quoted
from eigenwatch.watches.drift.bins.histograms import two_bin_distance
from eigenwatch.watches.drift.bins.vectors import FAR

_EXAMPLES_NAMED = 3
_FALL_TO_TELL = 4
_STANDS_OUT = 3.5
"""Standard errors between a node and the rest."""
_MOST_BLAMED = 5


def percent(share: float) -> str:
    """
    >>> [percent(share) for share in (0, 0.0004, 0.012, 0.14, 0.998)]
    ['0%', '0.04%', '1.2%', '14%', '99.8%']
    """
    digits = 2 if share < 0.001 else 1 if min(share, 1 - share) < 0.02 else 0
    return f"{round(100 * share, digits):g}%"


def most_grown(before: Vector, after: Vector) -> list[int]:
    """The bins that either side has rows in: first that whose growth tells most."""
    ranked = np.argsort(-_growth(before, after), kind="stable")
    return [int(at) for at in ranked if before[at] or after[at]]


def _growth(before: Vector, after: Vector) -> Vector:
    """How much the change of each share tells by itself. It is negative for a fall."""
    return np.sign(after - before) * two_bin_distance(after, before)


def most_telling(feature: Feature, before: Vector, after: Vector) -> int:
    """The bin that grew most, unless a value has gone and the others have only filled its place."""
    growth = _growth(before, after)
    gone = feature.type == "category" and -growth.min() > _FALL_TO_TELL * growth.max()
    return int(growth.argmin()) if gone else most_grown(before, after)[0]


def describe(feature: Feature, before: Vector, after: Vector) -> str:
    """The one change that tells most."""
    first, examples = most_telling(feature, before, after), feature.background
    name, shares = feature.bins[first], (before[first], after[first])
    if feature.type == "number" and first < len(before) - 2:
        name, shares = _range_that_grew(feature, before, after, first)
        # When gaps are filled, every range grows.
        if -_growth(before, after)[-1] > _growth(*np.array(shares)) / 2:
            name, shares = GAPS, (before[-1], after[-1])
    if examples.ids and (cells := _cells_that_grew(before, after, len(examples.ids))):
        each = (examples.like_the_change(cell, before, after) for cell in cells)
        typical = [str(row) for row in chain(*zip_longest(*each)) if row is not None][
            :_EXAMPLES_NAMED
        ]
        change = f"{percent(before[cells].sum())} → {percent(after[cells].sum())}"
        return (
            f"more like reference rows {listed(typical)} ({change})"
            if typical
            else f"{name} {change}"
        )
    if first in feature.others:
        return _among_others(feature, before, after, first)
    change = f"{percent(shares[0])} → {percent(shares[1])}"
    if feature.type == "vector" and name == FAR:
        return f"unlike anything in the reference {change}"
    is_value = feature.type in ("category", "boolean") and name != GAPS
    return f"{quoted(name) if is_value else name} {change}"


def _among_others(feature: Feature, before: Vector, after: Vector, grown: int) -> str:
    """If one of their parts has outgrown the rest, that is one value's doing."""
    was, now = before[feature.others].sum(), after[feature.others].sum()
    if PARTS[0] in feature.bins and was > before[grown] and after[grown] > before[grown]:
        own = after[grown] - before[grown] * (now - after[grown]) / (was - before[grown])
        if own > (now - was) / 2 and own > after[grown] / 3:
            return f"one value that was rare or unseen is in about {percent(own)} of the rows"
    return f"other values {percent(was)} → {percent(now)}"


def _cells_that_grew(before: Vector, after: Vector, count: int) -> list[int]:
    """A topic may fill several. None, if a bin outside the cells tells more than they do."""
    growth = _growth(before, after)
    cells = [at for at in most_grown(before, after) if at < count]
    cells = [at for at in cells if growth[at] >= growth[cells[0]] / 2 > 0]
    together = _growth(before[cells].sum(), after[cells].sum())
    return cells if together >= growth[count:].max() else []


def _range_that_grew(
    feature: Feature, before: Vector, after: Vector, grown: int
) -> tuple[str, tuple[float, float]]:
    """One bin of a number, or all of those on one side of an edge."""
    names, shares = [feature.bins[grown]], [(before[grown], after[grown])]
    for at, edge in enumerate(feature.edges[:-2], 1):
        mark = float(f"{edge:.6g}") if abs(edge) > 1e-200 else 0.0
        shown, upward = spell(mark), mark >= edge
        names += [f"below {shown}", f"{shown} or more"] * upward
        names += [f"{shown} or less", f"above {shown}"] * (not upward)
        shares += [(before[side].sum(), after[side].sum()) for side in (slice(at), slice(at, -2))]
    was, now = np.array(shares).T
    best = int(np.argmax(_growth(was, now).round(12)))
    return names[best], shares[best]


def blame(
    slopes: Vector, reference: Vector, pooled: Vector, nodes: Mapping[str, Vector], inflation: float
) -> tuple[list[NodeShare], bool]:
    """Nodes with their shares of a drift, and whether none of them stands out from the rest.

    `slopes` score each bin by how much it speaks for the drift, so the nodes' shares add up.
    """
    scores, rows = slopes - slopes @ reference, pooled.sum()
    total = float(scores @ pooled)
    variance = max(np.square(scores) @ pooled / rows - (total / rows) ** 2, 0) * inflation
    shares, outstanding = {}, {}
    for name, counts in nodes.items():
        own, size = float(scores @ counts), counts.sum()
        shares[name] = min(max(own / total, 0.0), 1.0)
        if 0 < size < rows:
            error = np.sqrt(variance * (1 / size + 1 / (rows - size)))
            if own / size - (total - own) / (rows - size) > _STANDS_OUT * error + 1e-12:
                outstanding[name] = shares[name]
    ranked = sorted((outstanding or shares).items(), key=lambda item: -item[1])
    return [NodeShare(*one) for one in ranked[:_MOST_BLAMED]], not outstanding
