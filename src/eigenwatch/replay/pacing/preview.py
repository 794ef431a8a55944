"""When the nodes of a replay need talk about a covariance, found from the rows themselves.

Most of a replay's work is to prove, at every step, that the pooled model still stands. A replay
has every node's rows, so it can see that directly. It lets the protocol run where the pooled
windows have moved nearly far enough to page, and a span ahead of each sharp move, so that the move
is measured from a fresh model and blamed on those who made it. Hosts judge every row regardless.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from eigenwatch.models.arrays import Matrix, Table, Vector
from eigenwatch.models.transforms import Transformer
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.tables.format import TIME
from eigenwatch.watches.covariance.events import ModelBuilt
from eigenwatch.watches.covariance.lean.slack import SlackBand, widened

_MOVED = 0.9
"""Of the tolerance. The rest is for the model's own error, or drift would pass for a sharp move."""
_STALE = 1 / 3
"""Of that. A live fleet's model is seldom further behind."""
_NOISY = 0.8
"""Of the tolerance. With more sampling noise, many moves lie on the very edge of paging."""
_STEPS_AHEAD = 64
_MOST_ROWS = 20_000
"""The steps of a longer window cost more to preview than to talk about."""

_Changes = tuple[Vector, Matrix]
"""Rows that enter or leave a window, and their places: times, or if it is not by time, rows."""


class _Stream:
    """One node's complete rows."""

    def __init__(self, watch: Watch, tables: Iterator[Table], by_time: bool) -> None:
        self._watch, self._tables, self._by_time = watch, tables, by_time
        self._transformer = Transformer(watch.transforms, watch.labels)
        self._read, self._read_to = 0, -math.inf
        self._coming = self.window = np.empty(0), np.empty((0, len(watch.labels)))

    def changes(self, until: float) -> tuple[_Changes, _Changes]:
        """Those that enter, and those that leave, since the last call."""
        while self._read_to <= until and (table := next(self._tables, None)):
            rows = self._transformer.cleaned(self._watch.rows(table), table.get(TIME))
            places = table[TIME] if self._by_time else self._read + np.arange(1.0, len(rows) + 1)
            self._read, self._read_to = self._read + len(rows), places[-1]
            complete = ~np.isnan(rows).any(axis=1)
            self._coming = _joined([self._coming, (places[complete], rows[complete])])
        entering, self._coming = _cut(self._coming, self._coming[0].searchsorted(until, "right"))
        places, rows = _joined([self.window, entering])
        if span_s := self._watch.span_s:
            leave_at = places[places + span_s <= until] + span_s
        else:
            leave_at = places[self._watch.window :]
        (_, leaving), self.window = _cut((places, rows), len(leave_at))
        return entering, (leave_at, leaving)


class Preview:
    def __init__(
        self, watch: Watch, nodes: Iterable[Iterator[Table]], rules: IncidentRules, by_time: bool
    ) -> None:
        self._streams = [_Stream(watch, tables, by_time) for tables in nodes]
        self._rules, self._span = rules, rules.span_of(watch.name)
        self._model: ModelBuilt | None = None
        self._places, self._rows = np.empty(0), np.empty((0, len(watch.labels)))
        self._signs, self._known_until = np.empty(0), -math.inf

    def changes_within(self, after: float, until: float) -> bool:
        """False also if that is not known."""
        first, end = self._places.searchsorted((after, until), "right")
        return bool(first < end)

    def needs_talk(self, model: ModelBuilt | None, after: float, until: float, step: float) -> bool:
        """Take in the next step. `model` is the one that stands before it, if any does."""
        if self._span > _STEPS_AHEAD * step:
            return True  # over so long a span, slow moves page too
        ahead = until + self._span + step
        if ahead > self._known_until:
            self._read(after, ahead + _STEPS_AHEAD * step)
        if model is None or not self._streams:
            return True
        if 2 * math.sqrt(len(model.mean) / model.rows) > _NOISY * model.tolerance:
            return True
        if model is not self._model:
            # A change is measured in the model's sums, so one of the count is a change too.
            level = self._rules.level_at(model.tolerance) / IncidentRules().level_at(
                model.tolerance
            )
            unit = widened(model.moments, model.rows * model.floor)
            self._band = SlackBand(unit, unit * (_MOVED * model.tolerance * min(level, 1)))
            self._model, self._drift = model, np.zeros((len(model.mean) + 1,) * 2)
        self._drift += self._change(model, after, until)
        if not (holds := self._band.holds)(self._drift):
            return True
        return not (holds(self._change(model, until, ahead)) or holds(self._drift / _STALE))

    def _change(self, model: ModelBuilt, after: float, until: float) -> Matrix:
        part = slice(*self._places.searchsorted((after, until), "right"))
        lifted = np.ones((part.stop - part.start, len(model.mean) + 1))
        np.subtract(self._rows[part], model.mean, out=lifted[:, 1:])
        change: Matrix = (lifted.T * self._signs[part]) @ lifted
        return change

    def _read(self, after: float, until: float) -> None:
        parts, signs, self._known_until = [(self._places, self._rows)], [self._signs], until
        for stream in self._streams:
            for changes, sign in zip(stream.changes(until), (1.0, -1.0), strict=True):
                parts.append(changes)
                signs.append(np.full(len(changes[0]), sign))
            if len(stream.window[0]) > _MOST_ROWS:
                self._streams, self._places, self._known_until = [], np.empty(0), math.inf
                return
        places, rows = _joined(parts)
        order = places.argsort(kind="stable")[np.count_nonzero(places <= after) :]
        self._places, self._rows = places[order], rows[order]
        self._signs = np.concatenate(signs)[order]


def _joined(parts: list[_Changes]) -> _Changes:
    places, rows = zip(*parts, strict=True)
    return np.concatenate(places), np.concatenate(rows)


def _cut(changes: _Changes, count: int | np.intp) -> tuple[_Changes, _Changes]:
    places, rows = changes
    return (places[:count], rows[:count]), (places[count:], rows[count:])
