"""At the coordinator: each ill column of each host's finding is a condition."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from eigenwatch.models.arrays import finite_or_none
from eigenwatch.protocol.conditions import (
    CALM_SPANS,
    LEAST_TOGETHER,
    MOVES,
    MUCH_WORSE,
    ROWS,
    URGENT,
    Condition,
    Context,
    News,
    Reporter,
)
from eigenwatch.protocol.events import ColumnShare
from eigenwatch.protocol.incidents import Band, Episode, Evidence, Incident
from eigenwatch.protocol.limits import MAX_NODES
from eigenwatch.system.phrases import told_apart
from eigenwatch.system.times import iso_date
from eigenwatch.watches.host.constants import HEAVIEST, LARGE_FLEET
from eigenwatch.watches.host.messages import (
    FROZEN,
    GAPS,
    MAX_NAMED_COLUMNS,
    MOVED,
    Dismissal,
    Expected,
    Finding,
    Moment,
    Noted,
    OpenEpisodes,
    Trace,
)

_EPISODES_KEPT = 10_000
_KINDS = {
    MOVED: (MOVES, "moved from its own history", "moved from their own history"),
    GAPS: (ROWS, "has gaps", "have gaps"),
    FROZEN: (FROZEN, "repeats one row, as it has not done before", "each repeat one row"),
}
"""The topic of each, and its words for one host and for several."""


def weight_to_page(hosts: int) -> int:
    """It grows as the root of the hosts."""
    return min(1 << ((hosts // LARGE_FLEET).bit_length() + 1) // 2, HEAVIEST)


class SlightMoves:
    """A large fleet always has some host just past its limit, so slight moves are held back.

    A move's weight grows with each row and each column in which it is ill. One that is severe, wide
    or lasting soon weighs enough, and so do moves that hosts find in one column at the same time.

    It needs no store: hosts say their open findings again to a coordinator that restarts.
    """

    def __init__(self) -> None:
        self._held: set[Episode] = set()
        self._moves: dict[Episode, tuple[float, Finding]] = {}
        """Those that are open or recent, held or not, with when each was first heard of."""

    def take(self, finding: Finding, now: float, needed: int) -> Finding | None:
        """Returns it unless it is too slight, with any chart that was held back."""
        episode = Episode(finding.name, finding.episode)
        first_heard, last = self._moves.pop(episode, (now, finding))
        if episode in self._held:
            self._held.remove(episode)
            finding = finding.replace(trace=finding.trace or last.trace)
        is_slight = (finding.weight or needed) < needed and not finding.settled
        if finding.weight:
            self._moves[episode] = first_heard, finding
            if is_slight:
                self._held.add(episode)
        if len(self._moves) > MAX_NODES:  # a host that has gone never ends its moves
            self._forget([next(iter(self._moves))])
        return None if is_slight else finding

    def keep_only(self, node: str, still_open: Collection[int]) -> None:
        """A host that has lost track of a move would never end it, so it must not be released."""
        own = (key for key in self._held if key.node == node and not self._moves[key][1].ended)
        self._forget([key for key in own if key.number not in still_open])

    def release(self, since: float, needed: int) -> list[Finding]:
        """Those that weigh enough beside the others that have been heard of since then.

        A batch or an outage brings moves that are already over. Each counts while it lasted.
        """
        self._forget([k for k, (heard, one) in self._moves.items() if one.ended and heard < since])
        recent = {key: one for key, (heard, one) in self._moves.items() if heard >= since}
        if self._held.isdisjoint(recent):
            return []
        edges = [(_place(one.began), False, key) for key, one in recent.items()]
        edges += [(_place(one.ended), True, key) for key, one in recent.items() if one.ended]
        weights, waiting, heavy = Counter[str](), defaultdict[str, set[Episode]](set), set()
        for _, ends, key in sorted(edges, key=lambda edge: edge[:2]):
            for name in (column.name for column in recent[key].columns):
                weights[name] += (recent[key].weight or 0) * (-1 if ends else 1)
                (waiting[name].discard if ends else waiting[name].add)(key)
                if not ends and weights[name] >= needed:
                    heavy |= waiting.pop(name)
        released = heavy & self._held
        self._held -= released
        return [one for key, one in recent.items() if key in released]

    def _forget(self, episodes: list[Episode]) -> None:
        for episode in episodes:
            self._held.discard(episode)
            del self._moves[episode]


def _place(moment: Moment) -> float:
    return moment.row if moment.time_s is None else moment.time_s


class HostReporter(Reporter):
    source = "hosts"

    def __init__(self, watch: str, context: Context) -> None:
        self._watch, self._context = watch, context
        self._slight = SlightMoves()
        self._heard: dict[Episode, int] = {}
        """The edition that ended each, or -1. A host repeats one until it hears it was noted."""
        self._last_moved: dict[tuple[str, str], float] = {}
        """By host, with the column if it expected the move, and with none if it told of it."""

    def moved_since(self, since: float) -> set[tuple[str, str]]:
        """Each host with a column whose move it expected, or with none if it told of a move."""
        self._last_moved = {key: at for key, at in self._last_moved.items() if at >= since}
        standing = self._context.standing(self.source)
        return {(c.node, "") for c in standing if c.kind == MOVED}.union(self._last_moved)

    def report(self, news: Sequence[News]) -> Iterable[Condition] | None:
        for usual in (one for one in news if isinstance(one, Expected)):
            moved = ((usual.name, column) for column in usual.columns[:MAX_NAMED_COLUMNS])
            self._last_moved |= dict.fromkeys(moved, self._context.now)
        if not (told := [one for one in news if isinstance(one, Finding | OpenEpisodes)]):
            return None
        held: dict[str, dict[int, list[Condition]]] = {}
        for condition in self._context.standing(self.source):
            held.setdefault(condition.node, {}).setdefault(condition.episode, []).append(condition)
        context, ending = self._context, list[Condition]()
        needed = weight_to_page(len(context.members))
        for one in told:
            own = held.setdefault(one.name, {})
            if isinstance(one, OpenEpisodes):
                self._teach_late(one.name, own)
                self._slight.keep_only(one.name, one.episodes)
                for episode in own.keys() - set(one.episodes):
                    own[episode] = [c for c in own[episode] if c.over or c.until is not None]
                continue
            if one.ended:
                context.send(one.name, Noted(self._watch, one.episode, one.edition))
            if one.edition <= self._heard.get(Episode(one.name, one.episode), -1):
                continue
            earlier = own.get(one.episode, [])
            if finding := self._slight.take(one, context.now, 0 if earlier else needed):
                # One that began in this same turn must open its incident before it closes it.
                ending += earlier if one.ended else ()
                own[one.episode] = list(self._conditions(finding, earlier))
        since = context.now - max(context.rules.span_of(self._watch), LEAST_TOGETHER)
        for finding in self._slight.release(since, needed):
            held.setdefault(finding.name, {})[finding.episode] = [*self._conditions(finding, [])]
        return ending + [c for own in held.values() for each in own.values() for c in each]

    def dismiss(self, incident: Incident) -> None:
        for episode in incident.episodes:
            self._context.send(episode.node, Dismissal(self._watch, episode.number))

    def _teach_late(self, node: str, own: dict[int, list[Condition]]) -> None:
        """It may have been away. It would learn its present level, which nobody may have seen."""
        for incident in self._context.dismissed():
            for number in (episode.number for episode in incident.episodes if episode.node == node):
                if all(c.severity <= MUCH_WORSE * incident.severity for c in own.get(number, ())):
                    self._context.send(node, Dismissal(self._watch, number))

    def _conditions(self, finding: Finding, earlier: list[Condition]) -> Iterator[Condition]:
        now, span = self._context.now, self._context.rules.span_of(self._watch)
        episode = Episode(finding.name, finding.episode)
        dismissed = (
            () if earlier else (i for i in self._context.dismissed() if episode in i.episodes)
        )
        if any(finding.severity <= MUCH_WORSE * incident.severity for incident in dismissed):
            return  # its host was away, and is about to be taught
        topic, text, plural = _KINDS[finding.kind]
        about = self._watch, finding.name, finding.began.row
        whole = Condition(
            finding.kind,
            text,
            self._watch,
            finding.name,
            episode=finding.episode,
            urgent=finding.kind == MOVED and finding.severity >= URGENT,
            cause="node",
            plural=plural,
            topic=topic,
            span=span,
            began=iso_date(finding.began.time_s),
            began_row=finding.began.row or None,
            calm_rows_left=finding.calm_rows_left,
            columns=[
                ColumnShare(c.name, c.share, None, None, c.expected, c.seen)
                for c in finding.columns
            ],
            evidence=evidence_of(finding.trace.unpacked(), *about) if finding.trace else None,
            shares_rows=finding.shares_rows,
        )
        if finding.ended:
            whole = whole.replace(ended=iso_date(finding.ended.time_s), note=_settlement(finding))
            whole = whole.replace(ended_row=finding.ended.row)
            # One that was over before anybody could hear of it is news all the same, for a time.
            told = episode in self._heard or bool(earlier)
            whole = whole.replace(over=told, until=None if told else now + CALM_SPANS * span)
        self._remember(finding)
        # A column stays ill for as long as its finding lasts, although others may outrank it.
        severities = {condition.column: condition.severity for condition in earlier}
        severities |= {c.name: c.severity for c in finding.columns if c.severity >= 1}
        first = finding.columns[0].name if finding.columns else ""
        if finding.severity > max(severities.values(), default=-math.inf):
            severities[first] = finding.severity
        strengths = {c.name: c.mean_severity for c in finding.columns}
        for column, severity in severities.items():
            yield whole.replace(column=column, severity=severity, strength=strengths.get(column, 0))

    def _remember(self, finding: Finding) -> None:
        self._heard[Episode(finding.name, finding.episode)] = (
            finding.edition if finding.ended else -1
        )
        if len(self._heard) > _EPISODES_KEPT:
            del self._heard[next(iter(self._heard))]
        if finding.kind == MOVED:
            self._last_moved[finding.name, ""] = self._context.now


def _settlement(finding: Finding) -> str | None:
    """A lasting change that is taken as normal is no recovery."""
    if not (finding.settled and finding.columns):
        return None
    column = finding.columns[0]
    before, after = told_apart(column.expected, column.seen)
    what = f"the share of gaps in {column.name}" if finding.kind == GAPS else column.name
    return f"{finding.name} now takes the new level as normal: {what} was {before}, and is {after}"


def evidence_of(trace: Trace, watch: str, node: str, began_row: int) -> Evidence:
    series = [Band(s.name, *map(finite_or_none, (s.seen, s.low, s.high))) for s in trace.series]
    times = None if trace.times_s is None else finite_or_none(trace.times_s)
    return Evidence(0, watch, node, began_row, finite_or_none(trace.rows), series, times)
