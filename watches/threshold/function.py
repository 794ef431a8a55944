"""A function of an average, and what it must say about itself to be watched."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from eigenwatch.models.arrays import Vector

Contains = Callable[[Vector], bool]
"""A convex set of averages, as a test of membership."""

NORMS = {"l1": 1.0, "l2": 2.0, "linf": math.inf}
_LOG2_RADII = (-340.0, 340.0)
_BISECTIONS = 24


class Function(ABC):
    """Give `value`, and either set `lipschitz` or override `zone`.

    >>> class Gap(Function):
    ...     lipschitz = 2**0.5
    ...     def value(self, average):
    ...         return abs(average[0] - average[1])
    >>> inside = Gap().zone(np.array([5.0, 1.0]), level=2.0, above=True)
    >>> inside(np.array([4.5, 1.5])), inside(np.array([4.0, 2.0]))
    (True, False)
    """

    lipschitz: float | None = None
    """A bound L with `|value(x) - value(y)| <= L * |x - y|`, in the Euclidean norm."""

    @abstractmethod
    def value(self, average: Vector) -> float:
        """The function, at the average of the rows in every node's window."""

    def zone(self, centre: Vector, level: float, above: bool) -> Contains:
        """A convex set around `centre` in which `(value > level) == above`.

        It is also asked about points that no rows could average to, such as negative counts.
        """
        radius = self._lipschitz_radius(centre, level)
        return lambda point: bool(math.dist(point, centre) < radius)

    def radius(self, centre: Vector, level: float, above: bool, norm: float) -> float:
        """At most the distance from `centre` to the other side of `level`, in this p-norm."""
        size = len(centre)
        if self.lipschitz is not None:
            return self._lipschitz_radius(centre, level) / math.pow(size, max(0.5 - 1 / norm, 0))
        # A convex set holds an l1 ball if it holds its corners.
        inside, axes = self.zone(centre, level, above), np.vstack((np.eye(size), -np.eye(size)))
        l1_radius = largest_radius(lambda radius: all(map(inside, centre + radius * axes)))
        return l1_radius / math.pow(size, 1 - 1 / norm)

    def _lipschitz_radius(self, centre: Vector, level: float) -> float:
        return abs(self.value(centre) - level) / (self.lipschitz or math.inf)


def largest_radius(is_safe: Callable[[float], bool]) -> float:
    """A radius that passes, within 0.01% of the largest, given that smaller ones pass too."""
    (low, high), safe = _LOG2_RADII, 0.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if is_safe(2**middle):
            low, safe = middle, 2**middle
        else:
            high = middle
    return safe
