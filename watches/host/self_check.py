"""A node's check of one watch's rows against its own past: every detector, and what they find."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector
from eigenwatch.models.checkpointed import Arrays, learned_by
from eigenwatch.models.transforms import unlogged
from eigenwatch.protocol.monitor.watch import (
    CheckRequest,
    Host,
    HostCheck,
    IllLevel,
    Readiness,
    UnscoredRows,
    Watch,
)
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.watches.host.constants import WARM_UP
from eigenwatch.watches.host.detector import (
    Arrival,
    Blame,
    Chart,
    FaultDetector,
    Instant,
    News,
    Rearrangement,
)
from eigenwatch.watches.host.detectors.frozen import Frozen
from eigenwatch.watches.host.detectors.gaps import Gaps
from eigenwatch.watches.host.detectors.moves import Moves
from eigenwatch.watches.host.excerpts import MOST_EXCERPTS, Excerpts
from eigenwatch.watches.host.messages import (
    GAPS,
    MAX_NAMED_COLUMNS,
    ChartWanted,
    Deviation,
    Dismissal,
    Expected,
    Finding,
    Moment,
    Noted,
    RowsWanted,
    Series,
    SharedChart,
    SharedRows,
    Trace,
)
from eigenwatch.watches.host.migration import migrated
from eigenwatch.watches.host.outbox import Outbox
from eigenwatch.watches.host.past import past_chart
from eigenwatch.watches.host.scoring.buckets import Bucketer
from eigenwatch.watches.host.scoring.rhythm import DAY_S

_EPISODES_REMEMBERED = 256
_FEWEST_ROWS_A_DAY = 288


@runtime_checkable
class CheckSettings(Protocol):
    """What a watch whose rows are checked must say."""

    @property
    def sensitivity(self) -> float: ...

    @property
    def least_spreads(self) -> tuple[float, ...]:
        """That each column is taken to have, however calm it has been. It may be empty."""


@dataclass(slots=True)
class _Progress:
    latest: Instant = Instant(0, 0.0)
    dated: bool = False
    """Whether the times are real."""
    episodes: dict[int, tuple[str, int]] = field(default_factory=dict)
    """The kind of each recent episode, and the row at which it was found."""


class SelfCheck(HostCheck):
    kept = "_progress", "_bucketer", "_detectors", "outbox"

    def __init__(self, watch: Watch, host: Host) -> None:
        width = len(watch.labels)
        self.outbox = Outbox()
        self._host = host
        self._progress = _Progress()
        self._bucketer = Bucketer(width)
        self._moves = Moves(width)
        detectors = self._moves, Gaps(width), Frozen(width)
        self._detectors: dict[str, FaultDetector] = {each.kind: each for each in detectors}
        self._excerpts = Excerpts(width) if host.shares_rows else None
        self._least_edition, self._asked_at, self._watch = 0, 0, watch
        self.serve(watch)

    def serve(self, watch: Watch) -> None:
        assert isinstance(watch, CheckSettings)
        before, self._watch, scorer = _columns(self._watch), watch, self._moves.scorer
        if (columns := _columns(watch)) != before:
            sources = [before.index(column) if column in before else -1 for column in columns]
            change = Rearrangement(sources, self._progress.latest)
            self._bucketer.rearrange(change)
            self._excerpts = self._excerpts and Excerpts(len(columns))
            for kind, detector in self._detectors.items():
                self._tell(kind, detector.rearrange(change))
        self._sensitivity = watch.sensitivity
        least_spreads = np.zeros(len(columns)) + (watch.least_spreads or 0.0)
        if columns != before or (least_spreads != scorer.least_spreads).any():
            scorer.least_spreads = least_spreads
            scorer.fit()

    @property
    def rows_read(self) -> int:
        return self._progress.latest.row

    @property
    def scoring(self) -> bool:
        unscored = self._moves.unscored
        if unscored and self.rows_read < unscored[-1][1].row:  # a replay looks ahead
            return not any(first.row - 1 <= self.rows_read < last.row for first, last in unscored)
        return self._moves.scorer.scoring

    def readiness(self) -> Readiness:
        read, dated, scoring = self.rows_read, self._progress.dated, self.scoring
        unscored, pace_s = [], None
        for first, last in self._moves.unscored:
            if first.row <= read:
                pace_s = (last.time_s - first.time_s) / max(last.row - first.row, 1)
                if read < last.row:
                    last = Instant(read, first.time_s + pace_s * (read - first.row))
                times_s = (first.time_s, last.time_s) if dated else ()
                unscored.append(UnscoredRows(first.row, last.row, *times_s))
        if scoring:
            return Readiness(True, 0, None, tuple(unscored), *self._standing())
        wanted = WARM_UP * self._bucketer.size
        rows_left = wanted - (read + 1 - unscored[-1].first_row if unscored else 0) % wanted
        seconds_left = rows_left * pace_s if dated and pace_s and pace_s > 0 else None
        return Readiness(False, rows_left, seconds_left, tuple(unscored))

    def see(self, rows: Matrix, times_s: Vector | None, complete: bool) -> None:
        """The rows hold NaN for each gap, and none if they are `complete`."""
        read, times_s = self._progress.latest.row, self._times_s(len(rows), times_s)
        buckets = self._bucketer.cut(rows, times_s, read, complete)
        arrival = Arrival(rows, times_s, read, buckets, self._bucketer.size, self._sensitivity)
        self._judge(arrival)
        if self._excerpts:
            self._excerpts.see(arrival)
        self._progress.latest = arrival.instant(len(rows) - 1)

    def take_place(self) -> None:
        self.outbox.take_place()

    def news(self) -> Iterable[Message]:
        read, asked_at = self._progress.latest.row, self._asked_at
        self._asked_at = read
        if read == asked_at:  # a rush of rows has stopped
            self._judge_waiting()
        about, expected = (self._host.name, self._watch.name), self._moves.expected
        columns = set[int]()
        while expected and expected[0][0] <= self.rows_read:
            columns.update(expected.popleft()[1])
        if columns:
            named = sorted(columns)[:MAX_NAMED_COLUMNS]
            yield Expected(*about, tuple(self._watch.labels[column] for column in named))
        if self.outbox.has_news:
            yield from self.outbox.news(*about)

    def answer(self, request: CheckRequest) -> Iterable[Message]:
        if isinstance(request, RowsWanted):
            return (self.rows_around(request.episode),)
        if isinstance(request, ChartWanted):
            about = self._host.name, self._watch.name, request.key
            return (SharedChart(*about, trace=self.chart(request)),)
        if isinstance(request, Noted):
            self.outbox.take_note(request)
        elif isinstance(request, Dismissal):
            self.dismiss(request.episode)
        return ()

    def dismiss(self, episode: int) -> None:
        if known := self._progress.episodes.get(episode):
            self._detectors[known[0]].dismiss(found_row=known[1])

    def chart(self, wanted: ChartWanted) -> Trace:
        labels = self._watch.labels
        columns = [labels.index(name) for name in wanted.columns if name in labels]
        chart = past_chart(self._moves, wanted, columns, self._sensitivity)
        return self._trace(chart)

    def rows_around(self, episode: int) -> SharedRows:
        about = self._host.name, self._watch.name, episode
        if self._excerpts is None:
            return SharedRows(*about, "it was not started with --share-rows")
        if (excerpt := self._excerpts.by_episode.get(episode)) is None:
            kept = f"it keeps the rows of its last {MOST_EXCERPTS} troubles, until it restarts"
            return SharedRows(*about, kept)
        times_s = excerpt.rows[:, -1].copy() if self._progress.dated else None
        columns = [self._unlogged(*each) for each in enumerate(excerpt.rows.T[:-1])]
        values = np.column_stack(columns).astype("<f8").tobytes()
        return SharedRows(*about, None, self._watch.labels, excerpt.skipped + 1, times_s, values)

    def migrated(self, learned: Arrays) -> Arrays:
        return migrated(learned, learned_by(self))

    def recalled(self) -> None:
        # An earlier release's checkpoint may hold a silence, which is now the intake's to tell.
        findings = self.outbox.findings
        self.outbox.findings = {n: f for n, f in findings.items() if f.kind in self._detectors}
        self.outbox.take_place()
        if calendar := self._host.calendar:
            # Above any edition that was sent between the checkpoint and a crash.
            self._least_edition = int(1_000 * calendar())

    def _judge_waiting(self) -> None:
        if buckets := self._bucketer.take():
            read = self._progress.latest.row
            self._judge(Arrival(np.empty(0), np.empty(0), read, buckets, 0, self._sensitivity))

    def _judge(self, arrival: Arrival) -> None:
        for kind, detector in self._detectors.items():
            if len(arrival.buckets if detector.needs_buckets else arrival.rows):
                self._tell(kind, detector.see(arrival))

    def _standing(self) -> tuple[float, tuple[IllLevel, ...]]:
        """The scorer gets used to a fault, so an ill column is scored as when it fell ill."""
        score, levels = self._moves.score, {}
        for ill in (ill for move in self._moves.moves.open for ill in move.ill):
            own, band = ill.standing(self._progress.latest.time_s, self._sensitivity)
            if np.isfinite(band := self._unlogged(ill.column, band)).all():
                score = max(score, own)
                levels[ill.column] = IllLevel(self._watch.labels[ill.column], *band.tolist())
        return min(score, LARGEST_VALUE), tuple(levels.values())

    def _times_s(self, count: int, given_s: Vector | None) -> Vector:
        """With no time column and no clock, a window counts as a day."""
        progress, calendar = self._progress, self._host.calendar
        progress.dated = given_s is not None or calendar is not None
        if given_s is not None and np.isfinite(given_s.sum()):
            return given_s
        if given_s is not None:
            known = np.maximum.accumulate(np.isfinite(given_s) * np.arange(1, count + 1))
            filled_s: Vector = np.append(progress.latest.time_s, given_s)[known]
            return filled_s
        if calendar:
            return np.ndarray(count, float, np.float64(calendar()).data, strides=(0,))  # all alike
        period_s = DAY_S / max(self._watch.window, _FEWEST_ROWS_A_DAY)
        return np.arange(progress.latest.row, progress.latest.row + count, dtype=float) * period_s

    def _tell(self, kind: str, news: Iterable[News]) -> None:
        for one in news:
            trouble, episode = one.trouble, self._episode_of(kind, one)
            last = self.outbox.findings.get(episode)
            finding = Finding(
                self._host.name,
                self._watch.name,
                episode,
                max(last.edition + 1, self._least_edition) if last else 0,
                kind,
                trouble.severity,
                self._moment(trouble.began),
                self._moment(trouble.found),
                self._moment(trouble.ended) if trouble.ended else None,
                tuple(self._deviation(kind, blame) for blame in trouble.blamed),
                self._trace(one.chart) if one.chart else None,
                trouble.settled,
                self._host.shares_rows,
                trouble.calm_rows_left,
                trouble.weight,
            )
            self.outbox.put(finding)

    def _moment(self, instant: Instant) -> Moment:
        return Moment(instant.row, instant.time_s if self._progress.dated else None)

    def _deviation(self, kind: str, blame: Blame) -> Deviation:
        pair = np.array([blame.expected, blame.seen])
        expected, seen = (pair if kind == GAPS else self._unlogged(blame.column, pair)).tolist()
        return Deviation(self._watch.labels[blame.column], blame.share, expected, seen, *blame[4:])

    def _trace(self, chart: Chart) -> Trace:
        series = tuple(
            Series(self._watch.labels[column], *(self._unlogged(column, line) for line in lines))
            for column, *lines in zip(chart.columns, chart.seen, chart.low, chart.high, strict=True)
        )
        return Trace(chart.rows, chart.times_s if self._progress.dated else None, series)

    def _unlogged(self, column: int, values: Matrix) -> Matrix:
        """People are shown values as they were before any logarithm."""
        logged = [each.column for each in self._watch.transforms if each.log1p]
        return unlogged(values) if self._watch.labels[column] in logged else values

    def _number(self, kind: str, news: News) -> int:
        return next(self._host.episodes)

    def _episode_of(self, kind: str, news: News) -> int:
        episodes, key = self._progress.episodes, (kind, news.trouble.found.row)
        episode = next((number for number in reversed(episodes) if episodes[number] == key), None)
        if episode is None:
            episodes[episode := self._number(kind, news)] = key
            if self._excerpts:
                self._excerpts.begin(episode, news.trouble, self._progress.latest.row)
            if len(episodes) > _EPISODES_REMEMBERED:
                del episodes[next(n for n in episodes if n not in self.outbox.findings)]
        return episode


def _columns(watch: Watch) -> list[object]:
    """What was learnt of a column holds for as long as it has the same name and transforms."""
    return [(label, [t for t in watch.transforms if t.column == label]) for label in watch.labels]
