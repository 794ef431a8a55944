"""The segments of a watch that is split by a column. Each is judged by itself."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.binning import Values
from eigenwatch.watches.drift.bins.feature import OTHER, Feature

MOST_SEGMENTS = 16
_FEWEST_ROWS = 100
"""Of the reference, for a value to be a segment."""
_STRAY_ROWS = 10
"""So few rows with other values are no reference for a value that comes later, such as a canary."""


class Split(Record, tag="split"):
    """A segment for each of these values, and a last one for all others."""

    column: str
    names: tuple[str, ...] = ()
    values: tuple[float, ...] = ()
    """The code of each name."""
    counts: tuple[int, ...] = ()
    """The reference's rows in each bin of each feature, segment by segment."""

    def __post_init__(self) -> None:
        if not len(self.names) == len(self.values) < MOST_SEGMENTS:
            raise InputError("the segments do not fit together")

    @classmethod
    def of(cls, column: str, values: Values) -> "Split":
        chosen, spelt = values.commonest(_FEWEST_ROWS)[: MOST_SEGMENTS - 1], values.spellings
        names = (spelt.get(code) or codes.spell(code) for code in chosen.tolist())
        return cls(column, tuple(f'"{n}"' if n == OTHER else n for n in names), (*chosen.tolist(),))

    @property
    def segments(self) -> list[str]:
        return [f"{self.column}={name}" for name in (*self.names, OTHER)]

    def segment_of(self, cells: Vector) -> NDArray[np.intp]:
        matches = codes.as_words(cells)[:, None] == self.values
        found: NDArray[np.intp] = np.column_stack((matches, np.ones(len(cells), bool))).argmax(1)
        return found

    def features(self, whole: Sequence[Feature]) -> list[Feature]:
        """Each feature again for each segment, with that segment's counts if it has its own."""
        if self.counts and len(self.counts) != len(self.segments) * sum(len(f.bins) for f in whole):
            raise InputError("the segments do not fit the features")
        found, at = [], 0
        for segment in self.segments:
            for feature in whole:
                own = self.counts[at : (at := at + len(feature.bins))]
                counts = own if sum(own) > _STRAY_ROWS else feature.counts
                found.append(feature.replace(segment=segment, counts=counts))
        return found
