"""The watch on a term's information gain for a label, in bits.

A table holds the shares of documents with (neither, the label only, the term only, both).
"""

import math
from collections.abc import Iterator
from operator import mul

import numpy as np

from eigenwatch.models import text
from eigenwatch.models.arrays import Matrix, Table, Vector
from eigenwatch.models.windows import SumsStatistic
from eigenwatch.protocol import limits
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.gain_distance import distance_to_level
from eigenwatch.watches.threshold.watch import Contains, Function, ThresholdWatch

_SMOOTHING = 1e-9
"""Keeps a tangent finite at an empty cell. A tangent anywhere is still a bound."""
_INDEPENDENT = 8 * np.finfo(np.float64).eps


class InformationGain(Function):
    """`H(label) - H(label | term)`. Both are concave, so a tangent to either gives a convex zone.

    >>> InformationGain().value(np.array([0.5, 0.0, 0.0, 0.5]))
    1.0
    """

    def value(self, average: Vector) -> float:
        neither, label, term, both = average.tolist()
        if math.isclose(neither * both, label * term, rel_tol=_INDEPENDENT):
            return 0.0
        within = _entropy(neither, label) + _entropy(term, both)
        return max(_entropy(neither + term, label + both) - within, 0.0)

    def zone(self, centre: Vector, level: float, above: bool) -> Contains:
        slopes = *_tangent(*centre[:2]), *_tangent(*centre[2:])
        without, with_label = _tangent(*(centre[:2] + centre[2:]))

        def stays_above(table: Vector) -> bool:
            """With the tangent for `H(label | term)`, the gain is underestimated and concave."""
            neither, label, term, both = cells = table.tolist()
            labels, within = (neither + term, label + both), sum(map(mul, cells, slopes))
            return bool(min(labels) >= 0 and _entropy(*labels) - within > level)

        def stays_below(table: Vector) -> bool:
            """With the tangent for `H(label)`, the gain is overestimated and convex."""
            neither, label, term, both = cells = table.tolist()
            overall = (neither + term) * without + (label + both) * with_label
            within = _entropy(neither, label) + _entropy(term, both)
            return bool(min(cells) >= 0 and overall - within <= level)

        return stays_above if above else stays_below

    def radius(self, centre: Vector, level: float, above: bool, norm: float) -> float:
        return distance_to_level(tuple(centre.tolist()), level, above, norm)


def _entropy(first: float, second: float) -> float:
    """The entropy of a split in two, times the mass that is split."""
    if first <= 0 or second <= 0:
        return 0.0
    whole = first + second
    return first * math.log2(whole / first) + second * math.log2(whole / second)


def _tangent(first: float, second: float) -> tuple[float, float]:
    """The slopes of a plane through the origin that lies over `_entropy`, and touches it here."""
    first, second = first + _SMOOTHING, second + _SMOOTHING
    return math.log2((first + second) / first), math.log2((first + second) / second)


def _count_cells(rows: Matrix) -> Vector:
    return np.bincount(2 * (rows[:, 0] > 0) + (rows[:, 1] > 0), minlength=4).astype(np.float64)


class GainWatch(ThresholdWatch, tag="gain"):
    """A row is `(has the term, has the label)`, each 0 or 1."""

    function, reach, fields = InformationGain(), (0.0, 1.0), ()
    text_field: str
    label_field: str
    label: str
    term: str
    window: int
    threshold: float
    name: str = "gain"

    def __post_init__(self) -> None:
        if text.tokens(self.term) != [self.term]:
            raise InputError(
                f"the term {self.term[:40]!r} can never occur: a term is one run of letters, "
                "with no spaces, digits or punctuation"
            )
        if len(self.term) > limits.MAX_NAME_CHARACTERS:
            raise InputError(f"a term has at most {limits.MAX_NAME_CHARACTERS} letters")
        limits.check_name(self.label, "label")
        super().__post_init__()

    @property
    def text_fields(self) -> tuple[str, ...]:
        return self.text_field, self.label_field

    @property
    def statistic(self) -> SumsStatistic:
        return SumsStatistic(2, 4, _count_cells)

    @property
    def subject(self) -> str:
        return f"the information gain of {self.term!r} for {self.label_field}={self.label}"

    def rows(self, table: Table) -> Matrix:
        documents = text.vocabularies(text.cells_of(table[self.text_field]))
        labels = text.memberships(text.cells_of(table[self.label_field]))
        sought = (self.term, documents), (text.plain_value(self.label), labels)
        found = [[np.nan if s is None else item in s for s in sets] for item, sets in sought]
        return np.array(found, np.float64).T

    @property
    def row_meaning(self) -> object:
        return self.tag, self.term, self.label

    def _doubts(self, total: Vector) -> Iterator[str]:
        documents, _, label_only, term_only, both = total
        counts = {
            f"the term {self.term!r}": term_only + both,
            f"{self.label_field}={self.label}": label_only + both,
        }
        for what, count in counts.items():
            if count in (0, documents):
                yield (
                    f"{'all' if count else 'none'} of the first {documents:,.0f} documents "
                    f"have {what}, so the gain of {self.term!r} is 0 for now"
                )
