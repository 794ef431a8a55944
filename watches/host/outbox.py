"""A watch's findings, kept until the coordinator has noted how they ended."""

from collections.abc import Iterator

from eigenwatch.models.checkpointed import Checkpointed
from eigenwatch.protocol.wire.forms import from_stored, to_stored
from eigenwatch.protocol.wire.records import Record
from eigenwatch.watches.host.messages import Finding, Noted, OpenEpisodes

MOST_WAITING = 100
"""Beyond this many, the mildest of those that have ended is forgotten."""


class _KeptFindings(Record, tag="kept findings"):
    findings: tuple[Finding, ...]


class Outbox(Checkpointed):
    kept = ("stored",)

    def __init__(self) -> None:
        self.findings: dict[int, Finding] = {}
        self._unsent: dict[int, bool] = {}
        """Whether the coordinator lacks the trace too."""
        self._placed_anew = True

    @property
    def has_news(self) -> bool:
        return self._placed_anew or bool(self._unsent)

    def put(self, finding: Finding) -> None:
        """Without a trace, it keeps the last edition's."""
        episode = finding.episode
        self._unsent[episode] = bool(finding.trace) or self._unsent.get(episode, False)
        if last := self.findings.get(episode):
            finding = finding.replace(trace=finding.trace or last.trace)
        self.findings[episode] = finding
        if len(self.findings) > MOST_WAITING:
            self.drop(min(self.findings.values(), key=lambda f: (not f.ended, f.severity)))

    def take_place(self) -> None:
        """The coordinator may have missed anything, or be another."""
        self._unsent, self._placed_anew = dict.fromkeys(self.findings, True), True

    def take_note(self, noted: Noted) -> None:
        finding = self.findings.get(noted.episode)
        if finding and finding.ended and finding.edition <= noted.edition:
            self.drop(finding)

    def news(self, node: str, watch: str) -> Iterator[Finding | OpenEpisodes]:
        unsent, self._unsent = self._unsent, {}
        for episode, with_trace in unsent.items():
            finding = self.findings[episode]
            trace = finding.trace.unpacked().packed() if with_trace and finding.trace else None
            yield finding.replace(watch=watch, trace=trace)
        if self._placed_anew:
            self._placed_anew = False
            lasting = (finding.episode for finding in self.findings.values() if not finding.ended)
            yield OpenEpisodes(node, watch, tuple(lasting))

    @property
    def stored(self) -> bytes:
        return to_stored(_KeptFindings(tuple(self.findings.values())))

    @stored.setter
    def stored(self, data: bytes) -> None:
        self.findings = {f.episode: f for f in from_stored(_KeptFindings, data).findings}
        self.take_place()

    def drop(self, finding: Finding) -> None:
        del self.findings[finding.episode]
        self._unsent.pop(finding.episode, None)
