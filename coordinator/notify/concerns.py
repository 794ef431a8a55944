"""What an operator is told about: incidents, and nodes that get no complete rows."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import msgspec

from eigenwatch.protocol.conditions.ranking import account_for
from eigenwatch.protocol.events import Event, Json, from_json, to_json
from eigenwatch.protocol.events.incidents import Incident
from eigenwatch.protocol.events.processes import MemberChanged, Notice, Warned
from eigenwatch.watches.threshold.events import Verdict

KINDS = tuple(kind.kind() for kind in (Incident, Verdict, MemberChanged, Warned, Notice))
"""The kinds of event that can begin or end a concern."""

INCIDENT = "EigenwatchIncident"
THRESHOLD = "EigenwatchThreshold"
MISSING = "EigenwatchNodeMissing"
STALLED = "EigenwatchNodeStalled"


@dataclass(frozen=True, slots=True)
class Concern:
    """Something that needs attention from one event until another."""

    key: str
    labels: dict[str, str]
    """Fixed when it begins, because Alertmanager knows an alert by its labels."""
    since: str
    first_id: int
    event: Event
    """The latest about it, which is the body of a webhook."""
    text: str
    firing: bool = True
    incident: int | None = None
    priority: str | None = None

    @classmethod
    def from_note(cls, note: Json) -> "Concern":
        """The first release kept the text in the event."""
        stored = {"text": note["event"].get("text"), "incident": note["event"].get("incident")}
        known: Json = stored | note | {"event": from_json(note["event"])}
        return cls(**known)

    def to_note(self) -> Json:
        return {f.name: getattr(self, f.name) for f in fields(self)} | {
            "event": to_json(self.event)
        }

    @property
    def serial(self) -> str:
        """The same for every copy of one piece of news, and for nothing else."""
        return f"{self.first_id}-{self.event.id if self.firing else 'end'}"


class Concerns:
    def __init__(self, already_open: list[Concern], first_release_until: int = 0) -> None:
        """Events up to that id are of a release in which verdicts and losses were no incidents."""
        self.open = {concern.key: concern for concern in already_open}
        self.first_release_until = first_release_until

    def take(self, event: Event) -> list[Concern]:
        """The concerns of which this event is news."""
        old = (event.id or 0) <= self.first_release_until
        match event:
            case Incident():
                return list(self._incident(event))
            case Verdict() if old and event.above:
                return list(self._begin(_of_verdict(event)))
            case Verdict() if old:
                return list(self.end(_key(THRESHOLD, event.watch), event, event.text))
            case MemberChanged(change="missing"):
                return list(self._begin(_of_loss(event))) if old else []
            case MemberChanged():
                return list(self._member(event))
            case Warned(begins="stalled", node=str(node), watch=str(watch)):
                where = {"alertname": STALLED, "node": node, "watch": watch}
                return list(self._begin(_concern(event, event.text, where, node, watch)))
            case Notice(ends="stalled", node=str(node), watch=str(watch)):
                return list(self.end(_key(STALLED, node, watch), event, event.text))
        return []

    def end(self, key: str, event: Event, text: str) -> Iterator[Concern]:
        if concern := self.open.pop(key, None):
            yield replace(concern, event=event, text=text, firing=False)

    def _begin(self, concern: Concern) -> Iterator[Concern]:
        if concern.key not in self.open:
            self.open[concern.key] = concern
            yield concern

    def _incident(self, event: Incident) -> Iterator[Concern]:
        latest = _of_incident(event)
        known = self.open.get(latest.key)
        if known and known.incident not in (None, event.incident):
            return  # an earlier incident of the same watch or node has been dismissed
        if event.change == "closed":
            yield from self.end(latest.key, *_ending(event, latest, known))
        elif known is None:
            yield from () if event.muted else self._begin(latest)
        elif latest.event is event:
            known = replace(known, event=event, text=event.text, priority=event.priority)
            self.open[known.key] = known
            yield from () if event.quiet or event.muted else (known,)
        else:  # a threshold or a loss is told once
            self.open[known.key] = replace(known, incident=event.incident)

    def _member(self, event: MemberChanged) -> Iterator[Concern]:
        node = event.node
        if event.change in ("joined", "returned"):
            yield from self.end(_key(MISSING, node), event, f"{node} is back")
            return
        for key, concern in list(self.open.items()):
            if concern.labels["alertname"] in (MISSING, STALLED) and concern.labels["node"] == node:
                yield from self.end(key, event, f"{node} is no longer in the fleet")


def _of_incident(event: Incident) -> Concern:
    """A threshold and a missing node keep the names and the bodies that receivers know."""
    if event.verdict:
        concern = _of_verdict(
            msgspec.convert(event.verdict, Verdict).replace(id=event.id, time=event.time)
        )
    elif event.cause == "missing":
        concern = _of_loss(
            MemberChanged(event.nodes[0].name, "missing", id=event.id, time=event.time)
        )
    else:
        labels = {"watch": event.watch, "incident": str(event.incident), "cause": event.cause}
        first = [node.name for node in event.nodes[:1]]
        if first and (event.cause == "node" or account_for(first, event.nodes)):
            labels["node"] = first[0]
        if event.columns:
            labels["column"] = event.columns[0].name
        concern = _concern(event, event.text, {"alertname": INCIDENT, **labels}, labels["incident"])
    labels = concern.labels | ({"priority": event.priority} if event.priority else {})
    return replace(concern, labels=labels, incident=event.incident, priority=event.priority)


def _ending(event: Incident, latest: Concern, known: Concern | None) -> tuple[Event, str]:
    if latest.event is event or (known and latest.text != known.text):
        return latest.event, latest.text
    # The verdict or the loss still stands, so its event would say the opposite of "resolved".
    text = f"{event.text}: dismissed" if event.dismissed else event.note or event.text
    return Notice(text, id=event.id, time=event.time), text


def _of_verdict(event: Verdict) -> Concern:
    return _concern(event, event.text, {"alertname": THRESHOLD, "watch": event.watch}, event.watch)


def _of_loss(event: MemberChanged) -> Concern:
    text = f"{event.node} is missing; the promise covers the other nodes"
    return _concern(event, text, {"alertname": MISSING, "node": event.node}, event.node)


def _concern(event: Event, text: str, labels: dict[str, str], *about: str) -> Concern:
    assert event.time and event.id
    return Concern(_key(labels["alertname"], *about), labels, event.time, event.id, event, text)


def _key(*parts: str) -> str:
    return "\n".join(parts)  # names are printable, so none holds a line break
