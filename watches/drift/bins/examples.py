"""The rows of the reference that stand for each of a vector's cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.watches.drift.bins.vectors import Points
from eigenwatch.watches.drift.events import Id

_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Examples:
    """For each cell, rows from its centre outwards. A feature that is no vector has none."""

    ids: Sequence[Sequence[Id]] = ()
    distances: Sequence[Points] = ()
    """Of each row from every centre, squared."""

    def typical(self, cell: int) -> list[Id]:
        return list(self.ids[cell][:_SHOWN]) if cell < len(self.ids) else []

    def like_the_change(self, cell: int, before: Vector, after: Vector) -> list[Id]:
        """A cell may mix topics. The one that grew lies towards the other cells that grew."""
        was, now = before[: len(self.ids)], after[: len(self.ids)]
        if cell >= len(self.ids) or not now.any():
            return self.typical(cell)
        behind = self.distances[cell] @ (now / now.sum() - was / was.sum())
        return [self.ids[cell][row] for row in np.argsort(behind, kind="stable")[:_SHOWN]]
