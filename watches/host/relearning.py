"""A check that keeps nothing across a restart, and learns its host's history again instead.

It must then know which of its findings the coordinator has heard of. So an episode's number says
what it was: when it was found, its kind, and its leading column.
"""

import math
import zlib
from collections.abc import Iterable

import msgspec

from eigenwatch.protocol.monitor.watch import Host, Watch
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.watches.host.detector import News
from eigenwatch.watches.host.messages import KINDS, Finding
from eigenwatch.watches.host.self_check import SelfCheck

_TICKS_PER_S, _MARKS = 100, 1 << 12
"""Together they leave a number small enough for JSON."""
_SLACK_ROWS = 16
"""Another stretch of history may place the same trouble so much earlier or later."""
_REMEMBERED = 64


class Past(msgspec.Struct):
    """A host's episodes that the incident table has."""

    open: set[int] = set()
    dismissed: set[int] = set()


def found_s(episode: int) -> float:
    return episode // _MARKS / _TICKS_PER_S


def _mark(kind: str, column: str) -> int:
    return (zlib.crc32(column.encode()) * len(KINDS) + KINDS.index(kind)) % _MARKS


class RelearningCheck(SelfCheck):
    """It tells of nothing until `catch_up`, and then only of what still holds."""

    def __init__(self, watch: Watch, host: Host, row_s: float, past: Past) -> None:
        """Rows are `row_s` apart. It adds to `past.dismissed`, which its successor will need."""
        self._row_s, self._lasting, self._dismissed = row_s, set(past.open), past.dismissed
        self._caught_up_at = math.inf
        self._withheld: set[int] = set()
        self._recent: dict[int, Finding] = {}
        super().__init__(watch, host)

    @property
    def told(self) -> set[int]:
        """The episodes that the coordinator may take to be open."""
        return self.outbox.findings.keys() - self._withheld

    def catch_up(self, lasting: Iterable[int] = ()) -> None:
        """`lasting` may hold episodes that have opened while it learnt."""
        self._lasting.update(lasting)
        self._judge_waiting()
        self._moves.expected.clear()
        for episode in sorted(self._withheld):
            self._reconcile(self.outbox.findings[episode])
        self._caught_up_at = self.rows_read

    def dismiss(self, episode: int) -> None:
        self._dismissed.add(episode)
        for finding in self._recent.values():
            if self._is(finding, episode):
                super().dismiss(finding.episode)

    def news(self) -> Iterable[Message]:
        for episode in [episode for episode in self._withheld if self._is_unwell(episode)]:
            self._withheld.remove(episode)
            self.outbox.put(self.outbox.findings[episode])
        told = super().news()
        return (m for m in told if not (isinstance(m, Finding) and m.episode in self._withheld))

    def _number(self, kind: str, news: News) -> int:
        trouble = news.trouble
        column = self._watch.labels[trouble.blamed[0].column] if trouble.blamed else ""
        return round(trouble.found.time_s * _TICKS_PER_S) * _MARKS + _mark(kind, column)

    def _tell(self, kind: str, news: Iterable[News]) -> None:
        for one in news:
            super()._tell(kind, [one])
            episode = self._episode_of(kind, one)
            if finding := self.outbox.findings.get(episode):
                self._remember(finding)
                if self._caught_up_at == math.inf:
                    self._withheld.add(episode)
                if finding.ended and episode in self._withheld:
                    self._reconcile(finding)

    def _reconcile(self, finding: Finding) -> None:
        """It takes the number under which it is open at the coordinator, if it has one."""
        if dismissed := [episode for episode in self._dismissed if self._is(finding, episode)]:
            super().dismiss(finding.episode)
        lasting = [episode for episode in self._lasting if self._is(finding, episode)]
        known = min(lasting or ([] if finding.ended else dismissed), default=None)
        if known is not None or finding.ended:
            self._withheld.discard(finding.episode)
            self.outbox.drop(finding)
        if known is not None:
            self._lasting.discard(known)
            self._progress.episodes[known] = self._progress.episodes.pop(finding.episode)
            self.outbox.put(finding := finding.replace(episode=known))
            self._remember(finding)

    def _remember(self, finding: Finding) -> None:
        self._recent[finding.episode] = finding.replace(trace=None)
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]

    def _is(self, finding: Finding, episode: int) -> bool:
        marks = {_mark(finding.kind, name) for name in [c.name for c in finding.columns] or [""]}
        began_s, ended_s = finding.began.time_s or 0, finding.ended and finding.ended.time_s
        slack_s = _SLACK_ROWS * self._bucketer.size * self._row_s
        within = began_s - slack_s <= found_s(episode) <= (ended_s or math.inf) + slack_s
        return finding.episode == episode or (within and episode % _MARKS in marks)

    def _is_unwell(self, episode: int) -> bool:
        kind, found_row = self._progress.episodes[episode]
        return (
            self._detectors[kind].last_unwell(found_row) > self._caught_up_at - self._bucketer.size
        )
