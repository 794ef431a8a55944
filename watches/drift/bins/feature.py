"""A feature's bins, and what the reference has in them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.wire.records import Local, Record
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins.codes import MISSING
from eigenwatch.watches.drift.bins.vectors import FAULTS, Cells, Points
from eigenwatch.watches.drift.events import Id

TYPES = "number", "category", "boolean", "vector"
GAPS, OTHER, NOT_A_NUMBER = "missing", "other", "not a number"
"""The names of the bins that no value of the reference gives its name to."""
PARTS = tuple(f"{OTHER}, part {n}" for n in range(1, 9))
"""Many rare texts are spread over these by their hashes, so that one which swells can be seen."""
_SHOWN = 5
_FEW_EDGES, _MANY_CODES = 64, 5_000
"""Comparing so many codes with each of so few edges is quicker than a binary search."""


def quoted(value: str) -> str:
    """A chat shows it as code, which a backtick of its own would end.

    >>> quoted("a`*b*")
    "`a'*b*`"
    """
    return "`" + value.replace("`", "'") + "`"


def titled(feature: str, segment: str) -> str:
    return f"{feature} for {quoted(segment)}" if segment else feature


@dataclass(frozen=True, slots=True)
class Background:
    """What the coordinator keeps of a reference, to explain a drift. Nodes do without it."""

    ids: Sequence[Sequence[Id]] = field(default=(), compare=False)
    """For each cell of a vector, rows from its centre outwards."""
    distances: Sequence[Points] = field(default=(), compare=False)
    """Of each of those from every centre, squared."""
    known: Vector | None = field(default=None, compare=False)
    """The codes of all its values, if they are few enough."""

    def typical(self, cell: int) -> list[Id]:
        return list(self.ids[cell][:_SHOWN]) if cell < len(self.ids) else []

    def like_the_change(self, cell: int, before: Vector, after: Vector) -> list[Id]:
        """A cell may mix topics. The one that grew lies towards the other cells that grew."""
        was, now = before[: len(self.ids)], after[: len(self.ids)]
        if cell >= len(self.ids) or not now.any():
            return self.typical(cell)
        behind = self.distances[cell] @ (now / now.sum() - was / was.sum())
        return [self.ids[cell][row] for row in np.argsort(behind, kind="stable")[:_SHOWN]]


class Feature(Record, tag="feature", dict=True):
    """`edges` cut the codes into intervals, and `slots` gives the bin of each interval."""

    name: str
    type: str
    bins: tuple[str, ...]
    edges: tuple[float, ...]
    slots: tuple[int, ...]
    cells: Cells | None = None
    counts: tuple[int, ...] = ()
    """The reference's rows in each bin. The rest is measured with them."""
    inflation: float = 1.0
    """How many of its rows say as much as one independent row."""
    quantiles: tuple[float, ...] = ()
    """Of χ², for the level and for the clearing level."""
    segment: Local[str] = ""
    """If set, such as to "country=DE", only those rows are counted."""
    background: Local[Background] = Background()

    def __post_init__(self) -> None:
        counted = len(self.counts) == len(self.bins) and any(self.counts)
        if not (
            self.type in TYPES
            and (self.type == "vector") == (self.cells is not None)
            and len(self.slots) == len(self.edges) + 1
            and max(self.slots) < len(self.bins)
            and all(low < high for low, high in pairwise(self.edges))
            and (counted or not self.counts)
            and self.inflation >= 1
        ):
            raise InputError(f"the bins of {self.name!r} do not fit together")

    @cached_property
    def targets(self) -> NDArray[np.intp]:
        """`slots`, with a doubtful word taken for a gap unless it has a bin of its own."""
        slots, doubtful = np.array(self.slots), np.array([0, *self.edges]) > MISSING
        return np.where(doubtful & np.isin(slots, self.others), len(self.bins) - 1, slots)

    def bins_of(self, codes: Vector) -> NDArray[np.intp]:
        if len(self.edges) > _FEW_EDGES or len(codes) < _MANY_CODES:
            return self.targets.take(np.searchsorted(self.edges, codes, "right"))
        places, codes = np.zeros(len(codes), np.uint8), np.ascontiguousarray(codes)
        for edge in self.edges:
            places += (codes >= edge).view(np.uint8)
        return self.targets.take(places)

    @cached_property
    def others(self) -> list[int]:
        """The bins of a category's values that have none of their own."""
        return [at for at, name in enumerate(self.bins) if name == OTHER or name in PARTS]

    @property
    def gaps_only(self) -> bool:
        """Whether it could be given no bins, so that a change in its values is not seen."""
        return self.bins == (OTHER, GAPS)

    @property
    def faults(self) -> list[int]:
        """The bins of cells that are not of this feature's type."""
        names = {"number": (NOT_A_NUMBER,), "vector": FAULTS}.get(self.type, ())
        return [self.bins.index(name) for name in names if name in self.bins]
