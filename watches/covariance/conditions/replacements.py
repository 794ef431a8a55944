"""A rolling deploy: whether new nodes' rows differ from those of the nodes that they replaced."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.conditions.reporter import Context
from eigenwatch.protocol.conditions.rules import CALM_SPANS
from eigenwatch.watches.covariance.comparison import Comparison
from eigenwatch.watches.covariance.conditions.pooled import Move
from eigenwatch.watches.covariance.maths.floor import Floor
from eigenwatch.watches.covariance.maths.severity import ratios
from eigenwatch.watches.covariance.maths.whitened import restatement

Lineup = Mapping[str, int]
_SPANS_TO_BE_USUAL = 48


@dataclass(slots=True)
class _Deploy:
    lineup: Lineup
    before: Moments
    after: Moments
    """`before`, with every change of members since then and none of the data's own moves."""


class Replacements:
    """Only fleets of equal size are compared: hosts may differ, and growing is no fault."""

    def __init__(self, comparison: Comparison, context: Context) -> None:
        self.lineup: Lineup = {}
        """Of the latest model."""
        self._comparison, self._context = comparison, context
        self._changed_at = -math.inf
        self._deploys: list[_Deploy] = []
        """Since the fleet last had its usual size, and if it has rested at another, since then."""

    def take(
        self, lineup: Lineup, step: tuple[Moments, Moments] | None, span: float, level: float
    ) -> Move | None:
        """`step` holds the old members' moments and the new members', if they can be compared."""
        now, was = self._context.now, self.lineup
        lasted_spans = (now - self._changed_at) / span
        self.lineup, self._changed_at = lineup, now
        if step is None or not was:
            self._deploys = []
            return None
        departed = bool(was.items() - lineup.items())
        # A successor may take hours to fill its window.
        awaited = self._deploys and not departed and len(was) < len(self._deploys[-1].lineup)
        if (lasted_spans > CALM_SPANS and not awaited) or (departed and not self._deploys):
            self._begin(_Deploy(was, step[0], step[0]), lasted_spans)
        for each in self._deploys:
            each.after = restatement(step[0], each.after, self._floor_of(each))(step[1])
        deploy = next((each for each in self._deploys if len(each.lineup) == len(lineup)), None)
        if deploy is None:
            return None
        newcomers = [name for name, _ in sorted(lineup.items() - deploy.lineup.items())]
        if not newcomers:
            return None
        floor = self._floor_of(deploy)
        # A restart that cures a wild host lowers the variance, and is no news.
        rise = ratios(deploy.before, deploy.after, floor.of(deploy.before)).rise
        if rise < level:
            return None
        move = Move(self._context.date_s(), now, now, rise, level, replaced=True)
        move.weights, move.weight = dict.fromkeys(newcomers, 1.0), len(newcomers)
        move.blame(self._comparison, deploy.before, deploy.after, floor)
        return move

    def _begin(self, deploy: _Deploy, lasted_spans: float) -> None:
        """A slow deploy that starts new nodes first rests at a size that is not the usual one."""
        is_usual = lasted_spans > _SPANS_TO_BE_USUAL or any(
            len(earlier.lineup) == len(deploy.lineup) for earlier in self._deploys
        )
        self._deploys = [deploy] if is_usual else [*self._deploys[:1], deploy]

    def _floor_of(self, deploy: _Deploy) -> Floor:
        return self._comparison.floor.gauged(deploy.before)
