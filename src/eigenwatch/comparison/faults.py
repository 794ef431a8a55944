"""What is simply broken in a column, whether or not its histogram shows it.

`chance` is that with which a check may flag unchanged rows.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import betainc, ndtri

from eigenwatch.comparison.columns import Column, sampled
from eigenwatch.comparison.pairs import ColumnPair
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.system.phrases import counted
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.feature import quoted
from eigenwatch.watches.drift.maths.explanation import percent

CHECKS = 6
"""What one column is put to: four over all its rows, and two that its segments share."""
_HOLDS = {"number": "numbers", "category": "text", "boolean": "booleans", "vector": "vectors"}
_TAIL_ROWS, _TAIL_POWER, _LEAST_FACTOR = 20, 5, 3
"""However long a Pareto tail, a new extreme passes the limit from these once in 40,000."""
_PLACEHOLDER_SHARE = 0.02
_LEAST_CHANGE, _MOST_CORRELATIONS = 0.1, 10


def other_type(pair: ColumnPair) -> str | None:
    was, now = pair.columns
    if not (was.type and now.type):
        filled = (now.sample < codes.MISSING).sum() > len(now.sample) / 2
        return f"was empty, and now holds {_HOLDS[now.type]}" if filled else None
    before, after = was.stored, now.stored
    if not (before and after) or before == after:
        if "times" in (before, after):  # a text file spells them
            return None
        # Some of a category's values may be digits, and 0 and 1 are as good as false and true.
        moved = abs(_numeric_share(was) - _numeric_share(now))
        if moved < 1 / 2 and "vector" not in (was.type, now.type):
            return None
        before, after = _HOLDS[was.type], _HOLDS[now.type]
    return None if before == after else f"held {before}, and now holds {after}"


def _numeric_share(side: Column) -> float:
    return float((side.sample < codes.FIRST_TEXT).sum() / (side.sample < codes.MISSING).sum())


def faults(pair: ColumnPair, chance: float) -> list[str]:
    found = bad_cells(pair, pair.counts[0], pair.counts[1], chance)
    if pair.feature.type == "number":
        old, new = (each[each < codes.FIRST_TEXT] for each in map(Column.codes, pair.columns))
        found += _beyond_range(old, new, chance, pair.inflation)
    elif "identifier" in pair.skipped:
        found += _placeholder(pair, chance)
    return found


def bad_cells(pair: ColumnPair, before: Vector, after: Vector, chance: float) -> list[str]:
    found, rows = [], (before.sum(), after.sum())
    wrong = "faulty vectors" if pair.feature.cells else "text for a number"
    for what, bins in (("gaps", [-1]), (wrong, pair.feature.faults)):
        was, now = before[bins].sum(), after[bins].sum()
        if has_grown(was / pair.inflation, now / pair.inflation, *rows, chance):
            shares = f"{percent(was / rows[0])} → {percent(now / rows[1])}"
            found.append(f"has {what} in {counted(int(now), 'row')} ({shares})")
    return found


def has_grown(was: float, now: float, old_rows: float, rows: float, chance: float) -> bool:
    """Whether a count has doubled its share, with more in one table than chance would put there."""
    doubled = now / rows > 2 * was / old_rows
    return bool(doubled and betainc(now, was + 1, rows / (old_rows + rows)) < chance)


def _beyond_range(old: Vector, new: Vector, chance: float, inflation: float) -> Iterator[str]:
    """Too many values beyond it, or any that is further than the reference's tail could reach."""
    centre = np.median(old[sampled(len(old))])
    for sign, side, end in ((-1, "below", "least"), (1, "above", "greatest")):
        edge = old.max() if sign > 0 else old.min()
        margin = codes.rounding_of(edge) + 1e-7 * abs(edge)
        beyond = new[new > edge + margin] if sign > 0 else new[new < edge - margin]
        if not len(beyond):
            continue
        furthest = beyond.max() if sign > 0 else beyond.min()
        rank = min(_TAIL_ROWS, len(old))
        tail, reach = np.partition(sign * (old - centre), -rank)[-rank], abs(edge - centre)
        factor = max(min(reach / tail, 1e9) ** _TAIL_POWER, _LEAST_FACTOR) if tail > 0 else 0
        wild = abs(furthest) == codes.LARGEST_NUMBER or abs(furthest - centre) > reach * factor > 0
        if wild or has_grown(0, len(beyond) / inflation, len(old), len(new), chance):
            yield (
                f"has {counted(len(beyond), 'value')} {side} the reference's {end}, "
                f"{codes.spell(edge)}, as far as {codes.spell(furthest)}"
            )


def named(cell: object) -> str:
    return quoted(codes.name_of(str(cell)))


def _placeholder(pair: ColumnPair, chance: float) -> Iterator[str]:
    old, new = (np.where(c.sample < codes.MISSING, c.sample, np.nan) for c in pair.columns)
    was = np.unique(old, return_counts=True, equal_nan=False)[1].max()
    _, first, counts = np.unique(new, return_index=True, return_counts=True, equal_nan=False)
    share, column = counts.max() / len(new), pair.columns[1]
    if share > _PLACEHOLDER_SHARE and has_grown(was, counts.max(), len(old), len(new), chance):
        (cell,) = column.at(sampled(len(column))[[first[counts.argmax()]]])
        yield f"has the one value {named(cell)} in {percent(share)} of its rows"


def correlations(pairs: Sequence[ColumnPair], chance: float) -> Iterator[tuple[ColumnPair, str]]:
    """The numbers whose rank correlation has changed most, each with what to say of it."""
    if len(pairs) < 2:
        return
    before, spread, rows = _correlation([pair.columns[0].sample for pair in pairs])
    after, own_spread, own_rows = _correlation([pair.columns[1].sample for pair in pairs])
    variance = np.maximum(spread, own_spread) * (1 / rows + 1 / own_rows)
    inflation = [pair.inflation for pair in pairs]
    error = np.sqrt(variance * np.maximum.outer(inflation, inflation))
    errors = -ndtri(chance / (len(pairs) * (len(pairs) - 1)))
    change = np.triu(abs(after - before), 1)
    change[change <= np.maximum(errors * error, _LEAST_CHANGE)] = 0
    for place in np.argsort(-change, None)[: min(np.count_nonzero(change), _MOST_CORRELATIONS)]:
        a, b = divmod(int(place), len(pairs))
        text = f"had a correlation of {before[a, b]:.2f} with {pairs[b].feature.name}"
        yield pairs[a], f"{text}, and now has {after[a, b]:.2f}"


def _correlation(samples: Sequence[Vector]) -> tuple[Matrix, Matrix, Matrix]:
    """Spearman's, the variance that one row gives it whatever the shape, and the rows in it."""
    known = np.array([sample < codes.FIRST_TEXT for sample in samples])
    scores = np.zeros(known.shape)
    for sample, own, present in zip(samples, scores, known, strict=True):
        _, which, ties = np.unique(sample[present], return_inverse=True, return_counts=True)
        if len(ties) > 1:
            ranks = (ties.cumsum() - ties / 2)[which]
            own[present] = (ranks - ranks.mean()) / ranks.std()
    rows = np.maximum(known.astype(float) @ known.T, 1)
    squares = np.square(scores)
    scale = np.sqrt((along := squares @ known.T) * along.T)
    found = scores @ scores.T / np.maximum(scale, 1e-9)
    return found, np.maximum(squares @ squares.T / rows - found**2, 1), rows
