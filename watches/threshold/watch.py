"""What all threshold watches share: the verdict on a function of the fleet's average."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Vector
from eigenwatch.protocol import limits
from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.events import Event, to_json
from eigenwatch.protocol.events.processes import Warned
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Collected, Ruling, Watch
from eigenwatch.protocol.wire.records import Local, ProtocolError, expect_size
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.escrow import ThresholdEscrow
from eigenwatch.watches.threshold.events import Verdict
from eigenwatch.watches.threshold.maths.function import Function
from eigenwatch.watches.threshold.maths.question import Question, ThresholdZone, average_of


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

    @property
    def question(self) -> Question:
        return Question(self.function, self.threshold, self.band)

    def zone(self, model: Vector) -> ThresholdZone:
        if expect_size(model, 1 + self.statistic.size)[1] < 1:
            raise ProtocolError("a model without rows")
        return ThresholdZone(self.question, model[1:], bool(model[0]))

    def judge(self, collected: Collected, model: Vector | None, announced: Event | None) -> Ruling:
        total = collected.total
        before = None if model is None else bool(model[0])
        above = self.question.answer(average_of(total), before)
        events: list[Event] = []
        if before is None:
            events += map(Warned, self._doubts(total))
        if above != before:
            verdict = self._verdict(total, above)
            if before is not None:
                verdict = verdict.replace(cause="membership" if collected.stayers else "data")
            events.append(verdict)
        return Ruling(np.concatenate(([above], total)), tuple(events))

    def conditions(self, answer: Event) -> Iterator[Condition]:
        assert isinstance(answer, Verdict)
        over, told = answer.above == self.below, to_json(answer)
        yield Condition("threshold", answer.text, self.name, urgent=True, over=over, event=told)

    def _verdict(self, total: Vector, above: bool) -> Verdict:
        value = float(self.function.value(average_of(total)))
        finite = value if math.isfinite(value) else None
        rows = round(total[0])
        return Verdict(bool(above), self.subject, finite, self.threshold, self.band, rows, "seed")

    def _doubts(self, total: Vector) -> Iterator[str]:
        """Signs, in the first windows, that the user has named the wrong thing."""
        yield from ()
