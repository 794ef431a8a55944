"""The slack that a threshold's root lends: weight at the centre of a convex zone."""

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.wire.records import Record
from eigenwatch.watches.threshold.maths.function import Function
from eigenwatch.watches.threshold.maths.question import Question, average_of

LENT_FRACTION = 0.5


class Slack(Record, tag="slack"):
    """Every process derives the same zone from the first three fields."""

    centre: Vector
    level: float
    above: bool
    weight_per_stake: float


class Lending:
    def __init__(self, function: Function, slack: Slack) -> None:
        self.slack = slack
        self._contains = function.zone(slack.centre, slack.level, slack.above)
        self._loan_per_stake = slack.weight_per_stake * np.concatenate(([1.0], slack.centre))

    @classmethod
    def around(
        cls, question: Question, verdict: bool, estimate: Vector, stakes: float
    ) -> "Lending | None":
        """None if the zone does not hold its own centre, which would re-centre for ever."""
        centre, weight = average_of(estimate), LENT_FRACTION * estimate[0] / max(stakes, 1.0)
        slack = Slack(centre, question.level(verdict), question.answer(centre, verdict), weight)
        lending = cls(question.function, slack)
        return (
            lending if lending._contains(centre) and lending.backed_by(estimate, stakes) else None
        )

    def covers(self, held: Vector, stake: float) -> bool:
        """Whether a node with this stake may hold this much back."""
        return self._fits(held + stake * self._loan_per_stake)

    def backed_by(self, estimate: Vector, stakes: float) -> bool:
        """Whether what the root has left, after lending for all these stakes, fits."""
        return self._fits(estimate - stakes * self._loan_per_stake)

    def _fits(self, part: Vector) -> bool:
        return bool(part[0] > 0) and self._contains(average_of(part))
