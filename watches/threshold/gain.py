"""The watch on one term's information gain for a label."""

from collections.abc import Iterator

import numpy as np

from eigenwatch.models import text
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.table import Table
from eigenwatch.models.windows.sums import SumsStatistic
from eigenwatch.protocol import limits
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.events import Verdict
from eigenwatch.watches.threshold.maths.gain import InformationGain, count_cells
from eigenwatch.watches.threshold.watch import ThresholdWatch


class GainWatch(ThresholdWatch, tag="gain"):
    """A row is `(has the term, has the label)`, each 0 or 1."""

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
    def fields(self) -> tuple[str, ...]:
        return ()

    @property
    def text_fields(self) -> tuple[str, ...]:
        return self.text_field, self.label_field

    @property
    def statistic(self) -> SumsStatistic:
        return SumsStatistic(2, 4, count_cells)

    @property
    def function(self) -> InformationGain:
        return InformationGain()

    @property
    def subject(self) -> str:
        return f"the information gain of {self.term!r} for {self.label_field}={self.label}"

    @property
    def reach(self) -> tuple[float, float]:
        return 0.0, 1.0

    def rows(self, table: Table) -> Matrix:
        documents = text.vocabularies(text.cells_of(table[self.text_field]))
        labels = text.memberships(text.cells_of(table[self.label_field]))
        sought = (self.term, documents), (text.plain_value(self.label), labels)
        found = [[np.nan if s is None else item in s for s in sets] for item, sets in sought]
        return np.array(found, np.float64).T

    @property
    def row_meaning(self) -> object:
        return self.tag, self.term, self.label

    def _verdict(self, total: Vector, above: bool) -> Verdict:
        return super()._verdict(total, above).replace(term=self.term)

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
