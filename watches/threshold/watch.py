"""What all threshold watches share: a function of the fleet's average, and the verdict on it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Vector
from eigenwatch.protocol import limits
from eigenwatch.protocol.conditions import Condition
from eigenwatch.protocol.events import Event, Warned, WatchEvent, to_json
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Collected, Ruling, Watch
from eigenwatch.protocol.wire.records import Local, ProtocolError, expect_size
from eigenwatch.system.errors import InputError
from eigenwatch.watches.base import Cause, cause_of
from eigenwatch.watches.threshold.escrow import ThresholdEscrow, ThresholdZone, average_of

Contains = Callable[[Vector], bool]
"""A convex set of averages, as a test of membership."""

NORMS = {"l1": 1.0, "l2": 2.0, "linf": math.inf}
_LOG2_RADII = (-340.0, 340.0)
_BISECTIONS = 24

_TIE = 1e-13
"""5 errors in 100 requests are not above 0.05, whichever way the division rounds."""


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


class Verdict(WatchEvent, tag="verdict", frozen=True):
    above: bool
    subject: str
    value: float | None
    threshold: float
    band: float
    rows: int
    cause: Cause
    term: str | None = None


class _Level:
    threshold: float


class ThresholdWatch(Watch, _Level, kw_only=True):
    """Its model is the verdict, as 0 or 1, followed by the pooled statistic."""

    kind: ClassVar[str] = "threshold"
    band: float = 0.0
    strategy: Strategy = ThresholdEscrow()
    span_s: float | None = None
    group: str | None = None
    below: Local[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in self.labels:
            limits.check_name(field, "field")
        if not abs(self.threshold) <= LARGEST_VALUE:
            raise InputError(f"the threshold must be a finite number, not {self.threshold:g}")
        if not 0 <= self.band <= LARGEST_VALUE:
            raise InputError(f"the band must be 0 or more, not {self.band:g}")
        lowest, highest = self.reach
        if not (lowest <= self.threshold - self.band and self.threshold + self.band < highest):
            band = f" ± {self.band:g}" if self.band else ""
            raise InputError(
                f"a threshold of {self.threshold:g}{band} can never be crossed: "
                f"{self.subject} lies between {lowest:g} and {highest:g}"
            )

    @property
    @abstractmethod
    def function(self) -> Function: ...

    @property
    @abstractmethod
    def subject(self) -> str:
        """What the function measures, in words."""

    @property
    def reach(self) -> tuple[float, float]:
        """The least and the greatest value that the function can take."""
        return -math.inf, math.inf

    def level(self, verdict: bool | None) -> float:
        """What the value is compared with while this verdict stands. None is no verdict yet."""
        level = self.threshold + (0.0 if verdict is None else -self.band if verdict else self.band)
        return level + _TIE * abs(level)

    def answer(self, average: Vector, verdict: bool | None) -> bool:
        return bool(self.function.value(average) > self.level(verdict))

    def zone(self, model: Vector) -> ThresholdZone:
        if expect_size(model, 1 + self.statistic.size)[1] < 1:
            raise ProtocolError("a model without rows")
        return ThresholdZone(self, model[1:], bool(model[0]))

    def judge(self, collected: Collected, model: Vector | None, announced: Event | None) -> Ruling:
        total, before = collected.total, None if model is None else bool(model[0])
        above = self.answer(average := average_of(total), before)
        events = list[Event](map(Warned, self._doubts(total) if before is None else ()))
        if above != before:
            value = float(self.function.value(average))
            figures = value if math.isfinite(value) else None, self.threshold, self.band
            cause, term = cause_of(collected, model), getattr(self, "term", None)
            events.append(Verdict(above, self.subject, *figures, round(total[0]), cause, term))
        return Ruling(np.concatenate(([above], total)), tuple(events))

    def conditions(self, answer: Event) -> Iterator[Condition]:
        assert isinstance(answer, Verdict)
        text = f"{self.subject} is {'' if answer.above else 'not '}above {self.threshold:g}"
        over, told = answer.above == self.below, to_json(answer)
        yield Condition("threshold", text, self.name, urgent=True, over=over, event=told)

    def _doubts(self, total: Vector) -> Iterator[str]:
        """Signs, in the first windows, that the user has named the wrong thing."""
        yield from ()
