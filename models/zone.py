"""A zone: a convex set of averages inside which the current answer holds."""

import numpy as np

from eigenwatch.models.arrays import Vector

INSIDE = 0
"""The region that is the zone itself."""


class Zone:
    """Works on parts: vectors `(weight, sum of offsets from the zone's centre)` that add.

    If every part of a sum fits, so does the sum. Every strategy rests on that.
    """

    size: int
    """The length of a part."""

    @property
    def sections(self) -> list[slice]:
        """The stretches of a part that can be guarded apart from each other."""
        return [slice(None)]

    def embed(self, statistic: Vector) -> Vector:
        """The part that a statistic amounts to. Merging statistics adds their parts."""
        return statistic

    def contains(self, offset: Vector) -> bool:
        """Whether the average at this offset from the centre is inside.

        A zone whose strategies draw their own sets about an estimate need vouch for none.
        """
        return False

    def distance(self, offset: Vector) -> float:
        """The length of an offset, in the zone's own norm."""
        return float(np.linalg.norm(offset))

    def region(self, offset: Vector) -> int | None:
        """Which of some disjoint convex regions holds an offset. None is a tie between them."""
        return INSIDE if self.contains(offset) else None

    def fits(self, part: Vector) -> bool:
        """Whether a part is empty, or has positive weight and averages inside."""
        if part[0] <= 0:
            return not part.any()
        return self.contains(part[1:] / part[0])


class EmptyZone(Zone):
    """Stands in while every window is empty: the first row anywhere does not fit."""

    size = 1

    def embed(self, statistic: Vector) -> Vector:
        return statistic[:1]
