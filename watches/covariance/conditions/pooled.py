"""Sharp moves of the pooled model, within a span or by a deploy: how far, and who moved it."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.conditions import CALM_SPANS, NAMED, Context, alike, culprit_of
from eigenwatch.protocol.events import ColumnShare, MovedCorrelation, NodeShare
from eigenwatch.watches.covariance.comparison import Comparison, exceeds, ratios
from eigenwatch.watches.covariance.conditions.columns import own_severity, with_means
from eigenwatch.watches.covariance.conditions.memory import PastMoments, RecentMoments
from eigenwatch.watches.covariance.events import Alert, ModelBuilt
from eigenwatch.watches.covariance.whitened import Floor, before_change, restatement

_ALERTS_KEPT = 1_000
_WEIGHINGS_PER_SPAN = 4
_WORSE = 1.1
_DEVIATIONS = 3

Lineup = Mapping[str, int]
_SPANS_TO_BE_USUAL = 48


@dataclass(slots=True, eq=False)
class PooledMove:
    """It lasts until the model has not moved sharply in these columns for a span."""

    began_s: float | None
    first: float
    last: float
    """When it was first sharp, and last."""
    severity: float = 0.0
    level: float = 0.0
    columns: list[ColumnShare] = field(default_factory=list)
    correlations: list[MovedCorrelation] = field(default_factory=list)
    weights: dict[str, float] = field(default_factory=dict)
    """Each node's shares of its alerts, of which a larger counts for more."""
    weight: float = 0.0
    fell: bool = False
    """Whether a variance fell further than any rose."""
    replaced: bool = False
    """Whether it came with new nodes, and not from the rows of the old."""

    @property
    def nodes(self) -> list[NodeShare]:
        ranked = sorted(self.weights.items(), key=lambda item: -item[1])[:NAMED]
        return [NodeShare(name, weight / self.weight) for name, weight in ranked]

    @property
    def culprit(self) -> str | None:
        return culprit_of(self.nodes)

    @property
    def is_relation(self) -> bool:
        """Whether it lies more in how columns go together than in any one of them."""
        return 2 * max(map(own_severity, self.columns), default=0.0) < self.severity

    def add(self, divergence: float, nodes: Sequence[NodeShare]) -> None:
        """Each alert is measured against the model that the last one left, so the unit grows."""
        self.weight += divergence
        for node in nodes:
            self.weights[node.name] = self.weights.get(node.name, 0.0) + node.share * divergence
        self.weight /= 1 + divergence
        self.weights = {name: weight / (1 + divergence) for name, weight in self.weights.items()}

    def blame(self, comparison: Comparison, before: Moments, after: Moments, floor: Floor) -> None:
        self.columns = with_means(comparison.column_shares(before, after, floor), comparison.logged)
        self.correlations = comparison.correlations(before, after)


def _chance(before: Moments, after: Moments, gained: float) -> float:
    """The severity that windows of few rows may reach just by gaining so many.

    It sets the largest variance that so many new rows show by chance against the least that
    the old rows did. Both are edges of the Marchenko-Pastur law.
    """
    columns = len(before.mean)
    if gained < 1:
        return 0.0
    if before.count <= columns:
        return math.inf
    largest = (math.sqrt(gained) + math.sqrt(columns) + _DEVIATIONS) ** 2 / gained
    least = (1 - math.sqrt(columns / before.count)) ** 2
    return math.log1p(gained / after.count * (largest / least - 1))


class PooledMoves:
    """A model that has not moved sharply costs two Cholesky factorisations and no eigenvalues."""

    def __init__(
        self,
        comparison: Comparison,
        context: Context,
        past: PastMoments,
        model: ModelBuilt | None,
        window_s: float | None,
    ) -> None:
        """`model` is the present one, which counts as having stood for long."""
        self._comparison, self._context = comparison, context
        self._window_s = window_s or math.inf
        self._last = model.moments if model else None
        self._memory = RecentMoments(comparison.floor, past, self._last)
        self._alerts: deque[tuple[float, float | None, float, list[NodeShare]]]
        self._alerts = deque(maxlen=_ALERTS_KEPT)
        self._move: PooledMove | None = None
        self._before: Moments | None = None
        self._seeded_at = self._weighed_at = -math.inf
        self._sharp = False

    def regroup(self, model: ModelBuilt, alert: Alert | None) -> tuple[Moments, Moments] | None:
        """Restate the past for a model's new members.

        Returns the old members and the new as they would be had the data stood still, if known.
        """
        old, new, floor = self._last, model.moments, self._comparison.floor
        if model.cause == "seed" or old is None:
            self._memory.forget()
            self._seeded_at = self._context.now
            return None
        if model.stayers and model.stayers.alerted:
            new = before_change(new, model.stayers.matrix, floor)
        self._memory.restate(restatement(old, new, floor))
        return None if alert and not model.stayers else (old, new)

    def take(
        self, model: ModelBuilt, alert: Alert | None, span: float, level: float
    ) -> PooledMove | None:
        """The move of which this model is a sharp step."""
        now, self._last = self._context.now, model.moments
        self._memory.add(now, self._last, span)
        if alert is None:
            return None
        date_s = self._context.date_s(alert.nodes[0].name if alert.nodes else None)
        self._alerts.append((now, date_s, alert.divergence, alert.nodes))
        if alert.stayers_severity is not None and not model.stayers:
            return self._from_stayers(alert, alert.stayers_severity, span, level)
        earlier = self._move
        move = self._weigh(self._last, now, span, level)
        if move and move is earlier:
            move.add(alert.divergence, alert.nodes)
        return move

    def _from_stayers(
        self, alert: Alert, severity: float, span: float, level: float
    ) -> PooledMove | None:
        """All that is known of this change is what the alert says."""
        if severity < level:
            return None
        move = self._begin(self._context.now, span)
        move.severity, move.level = severity, level
        move.columns = with_means(alert.columns, self._comparison.logged)
        move.correlations = alert.correlations
        return move

    def _weigh(self, moments: Moments, now: float, span: float, level: float) -> PooledMove | None:
        before, floor = self._memory.span_ago(now, span)
        diagonal, renewed = floor.of(before), moments.count * min(span / self._window_s, 1)
        filling = _chance(before, moments, moments.count - before.count)
        level = max(level + filling, _chance(before, moments, renewed))
        if level == math.inf or not exceeds(before, moments, diagonal, level):
            return None
        move = self._move if self._move and now - self._move.last <= span else None
        fresh = now - self._weighed_at < span / _WEIGHINGS_PER_SPAN
        if (
            move
            and fresh
            and self._sharp
            and not exceeds(before, moments, diagonal, _WORSE * move.severity)
        ):
            move.last = now
            return move
        rise, fall = self._memory.severities(before, moments, floor)
        # The first window may hold a burst, such as the hosts' start, that nobody saw rise.
        fall *= now - self._seeded_at >= span
        self._weighed_at, self._sharp = now, max(rise, fall) >= level
        if not self._sharp:
            return None
        latest = self._begin(now, span)
        latest.blame(self._comparison, before, moments, floor)
        if move is None or self._before is None or not alike(move.columns, latest.columns):
            move = self._move = latest
            self._before = before
        elif before is self._before:
            move.columns, move.correlations = latest.columns, latest.correlations
        else:  # show the whole move, and not only its latest span
            move.blame(self._comparison, self._before, moments, floor)
        if max(rise, fall) > move.severity:
            move.severity, move.fell = max(rise, fall), fall > rise
        move.last, move.level = now, level
        return move

    def _begin(self, now: float, span: float) -> PooledMove:
        """With the alerts of the last span, the latest of which has only just come."""
        while self._alerts[0][0] <= now - span:
            self._alerts.popleft()
        move = PooledMove(self._alerts[0][1], now, now)
        for *_, divergence, nodes in self._alerts:
            move.add(divergence, nodes)
        return move


@dataclass(slots=True)
class _Deploy:
    lineup: Lineup
    before: Moments
    after: Moments
    """`before`, with every change of members since then and none of the data's own moves."""


class Replacements:
    """A rolling deploy: whether new nodes' rows differ from those of the nodes that they replaced.

    Only fleets of equal size are compared: hosts may differ, and growing is no fault.
    """

    def __init__(self, comparison: Comparison, context: Context) -> None:
        self.lineup: Lineup = {}
        """Of the latest model."""
        self._comparison, self._context = comparison, context
        self._changed_at = -math.inf
        self._deploys: list[_Deploy] = []
        """Since the fleet last had its usual size, and if it has rested at another, since then."""

    def take(
        self, lineup: Lineup, step: tuple[Moments, Moments] | None, span: float, level: float
    ) -> PooledMove | None:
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
        move = PooledMove(self._context.date_s(), now, now, rise, level, replaced=True)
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
