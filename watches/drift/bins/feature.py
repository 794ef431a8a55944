"""A feature's bins, and what the reference has in them."""

from itertools import pairwise

from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins.vectors import FAULTS, Cells

TYPES = "number", "category", "boolean", "vector"
GAPS, OTHER, NOT_A_NUMBER = "missing", "other", "not a number"
"""The names of the bins that no value of the reference gives its name to."""


class Feature(Record, tag="feature"):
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

    @property
    def gaps_only(self) -> bool:
        """Whether it could be given no bins, so that a change in its values is not seen."""
        return self.bins == (OTHER, GAPS)

    @property
    def faults(self) -> list[int]:
        """The bins of cells that are not of this feature's type."""
        names = {"number": (NOT_A_NUMBER,), "vector": FAULTS}.get(self.type, ())
        return [self.bins.index(name) for name in names if name in self.bins]
