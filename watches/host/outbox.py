"""A watch's findings, kept until the coordinator has noted how they ended."""

from collections.abc import Iterator
from dataclasses import replace

from eigenwatch.models.checkpointed import Checkpointed
from eigenwatch.protocol.wire.codec import decode_record, encode_record
from eigenwatch.protocol.wire.records import Record, record
from eigenwatch.watches.host.messages import Finding, Noted, OpenEpisodes
from eigenwatch.watches.host.symptoms import FROZEN, MOVED, SILENT, WELL, Symptom

MOST_WAITING = 100
"""Beyond this many, the mildest of those that have ended is forgotten."""


@record("kept findings")
class _KeptFindings(Record):
    findings: tuple[Finding, ...]


class Outbox(Checkpointed):
    kept = ("stored",)

    def __init__(self) -> None:
        self.findings: dict[int, Finding] = {}
        self._unsent: dict[int, bool] = {}
        """Whether the coordinator lacks the trace too."""
        self._told_as_symptoms: set[int] = set()
        self._placed_anew = True

    @property
    def has_news(self) -> bool:
        return self._placed_anew or bool(self._unsent)

    def put(self, finding: Finding) -> None:
        """Without a trace, it keeps the last edition's."""
        episode = finding.episode
        self._unsent[episode] = bool(finding.trace) or self._unsent.get(episode, False)
        if last := self.findings.get(episode):
            finding = replace(finding, trace=finding.trace or last.trace)
        self.findings[episode] = finding
        if len(self.findings) > MOST_WAITING:
            self._drop(min(self.findings.values(), key=lambda f: (not f.ended, f.severity)))

    def take_place(self) -> None:
        """The coordinator may have missed anything, or be another."""
        self._unsent, self._placed_anew = dict.fromkeys(self.findings, True), True

    def take_note(self, noted: Noted) -> None:
        finding = self.findings.get(noted.episode)
        if finding and finding.ended and finding.edition <= noted.edition:
            self._drop(finding)

    def news(self, node: str, watch: str) -> Iterator[Finding | OpenEpisodes]:
        unsent, self._unsent = self._unsent, {}
        for episode, with_trace in unsent.items():
            finding = self.findings[episode]
            yield replace(finding, watch=watch, trace=finding.trace if with_trace else None)
        if self._placed_anew:
            self._placed_anew = False
            lasting = (finding.episode for finding in self.findings.values() if not finding.ended)
            yield OpenEpisodes(node, watch, tuple(lasting))

    def symptoms(self, node: str, watch_number: int) -> Iterator[Symptom]:
        """For the first revision of the wire, which notes nothing and hears a move once."""
        unsent, self._unsent = [self.findings[episode] for episode in self._unsent], {}
        for finding in unsent:
            if finding.kind == MOVED and finding.episode not in self._told_as_symptoms:
                self._told_as_symptoms.add(finding.episode)
                yield finding.symptom(watch_number)
            if finding.ended:
                self._drop(finding)
        if self._placed_anew or any(finding.kind in (FROZEN, SILENT) for finding in unsent):
            self._placed_anew = False
            kinds = {finding.kind for finding in self.findings.values()}
            yield Symptom(
                node, watch_number, next((k for k in (FROZEN, SILENT) if k in kinds), WELL)
            )

    @property
    def stored(self) -> bytes:
        return encode_record(_KeptFindings(tuple(self.findings.values())))

    @stored.setter
    def stored(self, data: bytes) -> None:
        self.findings = {f.episode: f for f in decode_record(_KeptFindings, data).findings}
        self.take_place()

    def _drop(self, finding: Finding) -> None:
        del self.findings[finding.episode]
        self._unsent.pop(finding.episode, None)
        self._told_as_symptoms.discard(finding.episode)
