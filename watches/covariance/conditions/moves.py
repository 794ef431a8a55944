"""The pooled model's moves are conditions only if no host has told of them, and they are new."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import msgspec

from eigenwatch.protocol.conditions import (
    CALM_SPANS,
    MOVES,
    MUCH_WORSE,
    NAMED,
    URGENT,
    Condition,
    Context,
    Key,
    News,
    Reporter,
    account_for,
    alike,
    leading,
)
from eigenwatch.protocol.events import ColumnShare
from eigenwatch.protocol.incidents import Incident
from eigenwatch.system.phrases import listed
from eigenwatch.system.times import iso_date
from eigenwatch.watches.covariance.conditions.columns import ill_columns, refreshed
from eigenwatch.watches.covariance.conditions.memory import MEMORY_SPANS, PastMoments
from eigenwatch.watches.covariance.conditions.pooled import PooledMove, PooledMoves, Replacements
from eigenwatch.watches.covariance.events import Alert, ModelBuilt
from eigenwatch.watches.host.conditions import HostReporter
from eigenwatch.watches.host.scoring.rhythm import DAY_S

if TYPE_CHECKING:
    from eigenwatch.watches.covariance.watch import CovarianceWatch


_DAYS_REMEMBERED = 8
_DAYS_TO_LEARN = 2
_SAME_HOUR_S = 1_800
_MARGIN = 1.5
_BURSTS_TO_LEARN = 3
_MOST_MOVES = 2_000

_NOISES_TO_DIFFER = 2
_FEW = 4
"""For one host in so many to move the pooled model, each must move far enough to see it."""
_ECHO_SPANS = 10
"""For how long the pooled model may find what a host has already told."""


class _PastMove(msgspec.Struct):
    first: float
    began_s: float | None
    severity: float
    columns: list[ColumnShare]
    of_one_host: bool
    is_relation: bool = False


class Routine(msgspec.Struct):
    """Which sharp moves are routine: the same hour every day, usual bursts, and the dismissed."""

    moves: list[_PastMove] = []

    def note(self, move: PooledMove) -> None:
        """A move goes on changing until it ends."""
        columns = [ColumnShare(column.name, column.share) for column in move.columns[:NAMED]]
        kind = bool(move.culprit), move.is_relation
        latest = _PastMove(move.first, move.began_s, move.severity, columns, *kind)
        self.moves = [*self._before(move)[1 - _MOST_MOVES :], latest]

    def holds(self, move: PooledMove, span: float) -> bool:
        """Whether it is like those of this hour on two earlier days, or like usual bursts."""
        days, bursts = set(), 0
        for earlier in (m for m in self._before(move) if _MARGIN * m.severity >= move.severity):
            is_recent = move.last - earlier.first < MEMORY_SPANS * span
            bursts += is_recent and earlier.of_one_host and earlier.is_relation == move.is_relation
            ago_s = move.began_s - earlier.began_s if move.began_s and earlier.began_s else 0.0
            day = round(ago_s / DAY_S)
            same_hour = 1 <= day <= _DAYS_REMEMBERED and abs(ago_s - day * DAY_S) <= _SAME_HOUR_S
            if same_hour and alike(move.columns, earlier.columns):
                days.add(day)
        return len(days) >= _DAYS_TO_LEARN or bool(move.culprit and bursts >= _BURSTS_TO_LEARN)

    def _before(self, move: PooledMove) -> list[_PastMove]:
        return self.moves[:-1] if self.moves and self.moves[-1].first == move.first else self.moves


def was_dismissed(move: PooledMove, dismissed: Iterable[Incident]) -> bool:
    """A host that has been taught to keep quiet still speaks if it does worse, so it is left to."""
    moves = (i for i in dismissed if i.cause == "fleet" or (i.cause, i.condition) == ("node", None))
    return any(
        account_for({episode.node for episode in incident.episodes}, move.nodes)
        or (incident.cause == "fleet" and move.severity <= MUCH_WORSE * incident.severity)
        for incident in moves
        if alike(incident.columns, move.columns)
    )


class _Learnt(msgspec.Struct):
    units: str
    past: PastMoments = msgspec.field(default_factory=PastMoments)
    routine: Routine = msgspec.field(default_factory=Routine)


class MovesReporter(Reporter):
    source = "moves"

    def __init__(self, watch: "CovarianceWatch", context: Context, hosts: HostReporter) -> None:
        self._watch, self._context, self._hosts = watch.name, context, hosts
        self._comparison, self._span = watch.comparison, context.rules.span_of(watch.name)
        units = msgspec.json.encode((watch.columns, watch.transforms)).decode()
        kept = context.kept(self.source, _Learnt)
        self._learnt = kept if kept and kept.units == units else _Learnt(units)
        model = context.answer if isinstance(context.answer, ModelBuilt) else None
        self._moves = PooledMoves(self._comparison, context, self._learnt.past, model, watch.span_s)
        self._replacements = Replacements(self._comparison, context)
        self._reported: PooledMove | None = None
        self._keep_at = math.inf

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        context = self._context
        if not self._replacements.lineup and context.settled():
            self._replacements.lineup = context.lineup()  # a restart brings no model
        if context.now >= self._keep_at:  # not with each model, since it may be large
            context.keep(self.source, self._learnt)
            self._keep_at = math.inf
        if not news:
            return None
        held, alert = {c.key: c for c in context.standing(self.source)}, None
        moved = cache(lambda: self._hosts.moved_since(context.now - _ECHO_SPANS * self._span))
        for event in news:
            if isinstance(event, Alert):
                alert = event
            elif isinstance(event, ModelBuilt):
                self._keep_at = min(self._keep_at, context.now + self._span)
                for move in self._moves_of(event, alert):
                    if move.replaced or not (_hosts_know(moved(), move) or self._is_usual(move)):
                        self._add(move, held, event)
                alert = None
                held = {
                    k: c.replace(columns=refreshed(c.columns, (), event)) for k, c in held.items()
                }
        # A host's own account, once it comes, is the sharper.
        return [c for c in held.values() if c.kind != "fleet" or not _hosts_know(moved(), c)]

    def _moves_of(self, model: ModelBuilt, alert: Alert | None) -> Iterable[PooledMove]:
        level = self._context.rules.level_at(self._comparison.tolerance(model))
        if alert is None or alert.stayers_severity is not None:
            # Other nodes' windows differ by chance, as one node's from moment to moment do not.
            chance = _NOISES_TO_DIFFER * math.log1p(model.noise or 0.0)
            lineup, step = self._context.lineup(), self._moves.regroup(model, alert)
            if move := self._replacements.take(lineup, step, self._span, level + chance):
                yield move
        if move := self._moves.take(model, alert, self._span, level):
            yield move
            self._learnt.routine.note(move)

    def _is_usual(self, move: PooledMove) -> bool:
        if move is self._reported:
            return False
        members = len(self._context.members)
        few = [node.name for node in move.nodes[: min(max(members // _FEW, 1), NAMED - 1)]]
        if account_for(few, move.nodes):
            if move.fell and members > 1:
                return True  # their burst is leaving the window
            # Among unlike hosts, a burst looks a little like a broken relation.
            broken = move.is_relation and (members < 2 or move.severity >= URGENT * move.level)
            if all(map(self._context.is_scoring, few)) and not broken:
                return True  # they have seen the same rows, and know their own past better
        routine = self._learnt.routine.holds(move, self._span)
        return routine or was_dismissed(move, self._context.dismissed())

    def _add(self, move: PooledMove, held: dict[Key, Condition], model: ModelBuilt) -> None:
        self._reported, text = move, f"{leading(move.columns)} moved sharply"
        if move.replaced:
            text += f" when {listed(list(move.weights))} took the place of earlier nodes"
        elif move.culprit and len(self._context.members) > 1:
            text += f", mostly on {move.culprit}"
        whole = Condition(
            "replaced" if move.replaced else "fleet",
            text,
            self._watch,
            severity=move.severity,
            urgent=move.severity >= URGENT * move.level,
            cause="fleet",
            topic=MOVES,
            span=self._span,
            until=self._context.now + CALM_SPANS * self._span,
            began=iso_date(move.began_s),
            correlations=move.correlations,
            nodes=move.nodes,
        )
        for condition in ill_columns(whole, move.columns, move.level, ()):
            earlier = held.get(condition.key, condition).columns
            held[condition.key] = condition.replace(
                columns=refreshed(condition.columns, earlier, model)
            )


def _hosts_know(moved: set[tuple[str, str]], move: PooledMove | Condition) -> bool:
    """Whether those that made it have told of it, or have said that they expected it."""
    column = move.column if isinstance(move, Condition) else move.columns[0].name
    names = {node.name for node in move.nodes if moved & {(node.name, ""), (node.name, column)}}
    return account_for(names, move.nodes)
