"""The one lifecycle of every incident: opened, updated, calm, closed, and what a person does."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from eigenwatch.coordinator.fleet.membership import Presence
from eigenwatch.coordinator.incidents.attendance import Attendance, Clock
from eigenwatch.coordinator.incidents.mutes import Mutes
from eigenwatch.protocol.conditions.ranking import NAMED
from eigenwatch.protocol.events import Json, OnEvent, to_json
from eigenwatch.protocol.events.incidents import Evidence, Incident, IncidentCause, Mute
from eigenwatch.system.phrases import listed

CALM_SPANS = 3
DISMISSALS_KEPT = 200
_WORSE = 1.25
_RESPITE_S = 900
"""After a notification, for how long a higher severity alone is not worth another."""
_HOSTS_TOLD_SINGLY = 5
_EPISODES_STORED_SINGLY = 16
_EPISODES_STORED_WITHIN_S = 5
_LEAVERS_KEPT = 1_000
_POOLED = ("baseline", "drift", "threshold")
"""Causes that any member's rows may have brought about."""


@dataclass(slots=True, eq=False)
class OpenIncident:
    """Whatever opened it keeps `state` current, and says when its cause holds and when not."""

    state: Incident
    emitted: Incident | None = None
    emitted_at: float = 0.0
    sent: Incident | None = None
    """The last that was not quiet."""
    sent_at: float = 0.0
    lasting: bool = True
    """Whether its cause holds just now. If not, it closes once it has been calm for long enough."""
    calm_since: float = 0.0
    calm_needed: float = 0.0
    witnesses: set[str] = field(default_factory=set)
    """The nodes whose absence would prove no calm."""
    held: bool = False
    closed: bool = False
    note: str | None = None
    """For its next event."""
    has_news: bool = False

    def revise(self, **fields: Any) -> None:
        """Its severity is the worst so far, and its priority never falls."""
        fields["severity"] = max(self.state.severity, fields.get("severity", 0.0))
        if self.state.priority == "high":
            fields.pop("priority", None)
        self.state = self.state.replace(**fields)

    def calm_down(self, since: float, needed: float = 0.0) -> None:
        self.lasting, self.calm_since, self.calm_needed = False, since, needed


class Incidents:
    """A dismissed incident stays here unseen until its cause ends, and so does not open again."""

    def __init__(self, clock: Clock, attendance: Attendance, emit: OnEvent) -> None:
        self.clock = clock
        self.attendance = attendance
        self.emit = emit
        self.mutes = Mutes(clock)
        self.by_number: dict[int, OpenIncident] = {}
        self.dismissed: deque[Incident] = deque(maxlen=DISMISSALS_KEPT)
        """For the pooled model to learn from, and for hosts that were away."""
        self._evidence: dict[int, Evidence] = {}
        self._number = 0

    def states(self) -> list[Incident]:
        """Those that are open, with their present figures."""
        return [self._present(i) for i in self.by_number.values() if not i.state.dismissed]

    def open(self) -> list[Json]:
        return [to_json(state) for state in self.states()]

    def begin(self, watch: str, cause: IncidentCause) -> OpenIncident:
        """It is announced at the end of the turn, by when the caller has described it."""
        self._number += 1
        state = Incident(self._number, "opened", watch, cause, 0.0, "", 0, [], [], [])
        self.by_number[self._number] = OpenIncident(state.replace(began=self.clock.date()))
        return self.by_number[self._number]

    def resume(self, event: Incident) -> OpenIncident | None:
        """Take the last stored event of an incident."""
        self._number = max(self._number, event.incident)
        if event.dismissed:
            self.dismissed.append(event)
        if event.change == "closed" and not event.ongoing:
            return None
        state = event.replace(id=None, time=None, note=None, closes_in=None, quiet=False)
        incident = self.by_number[event.incident] = OpenIncident(state, state, sent=state)
        incident.witnesses = set(event.waiting_for)
        if event.cause in _POOLED:
            incident.witnesses.update(self.attendance.membership.named(Presence.EXPECTED))
        return incident

    def close(self, incident: OpenIncident, note: str | None = None) -> None:
        if incident.emitted is None:
            self._announce(incident)
        state = incident.state
        state = state.replace(ended=state.ended or self.clock.date(), ongoing=False)
        self.emit(_closing(state, note or incident.note))
        incident.closed = True
        del self.by_number[state.incident]

    def attach(self, evidence: Evidence) -> None:
        """It is announced after its incident."""
        self._evidence[evidence.incident] = evidence

    def mute(self, mute: Mute) -> None:
        self.mutes.add(mute)
        self.emit(mute)

    def acknowledge(self, number: int) -> Incident:
        incident = self.by_number[number]
        if not incident.state.acknowledged:
            incident.revise(acknowledged=True)
            self._announce(incident)
        return self._present(incident)

    def dismiss(self, last: Incident) -> Incident:
        """`last` is the latest that is known of it, be it open or long closed."""
        incident = self.by_number.get(last.incident)
        state = incident.state if incident else last.replace(id=None, time=None)
        closing = _closing(state.replace(dismissed=True, ongoing=bool(incident)), "dismissed")
        if incident:
            incident.state = incident.emitted = closing
        if not state.dismissed:
            self.dismissed.append(closing)
            self.emit(closing)
        return closing

    def advance(self) -> None:
        for incident in list(self.by_number.values()):
            self._review(incident)
            if not (incident.closed or incident.state.dismissed):
                self._announce(incident)
        while self._evidence:
            self.emit(self._evidence.popitem()[1])

    def _review(self, incident: OpenIncident) -> None:
        """A node that is gone is never mistaken for a recovery."""
        state, now, attendance = incident.state, self.clock.now, self.attendance
        members = attendance.membership.members
        counting: dict[str, int] = {}
        if state.cause in _POOLED:
            counting = attendance.lineup(state.watch)
            incident.witnesses.update(counting)
            if len(incident.witnesses) > len(members) + _LEAVERS_KEPT:
                incident.witnesses &= members.keys()
        absent = sorted(
            name
            for name in incident.witnesses.difference(counting)
            if name in members and not attendance.counts(name, state.watch)
        )
        if incident.lasting:
            waiting = [name for name in absent if members[name].presence is Presence.MISSING]
            calm = state.closes_in_rows is not None
        else:
            waiting = [name for name in absent if members[name].presence is not Presence.EXPECTED]
            # One that has returned is in the answer only after the next collection.
            incident.held = bool(absent) or (incident.held and not attendance.settled(state.watch))
            if incident.held:
                incident.calm_since = now
            elif now - incident.calm_since >= incident.calm_needed:
                left = sorted(incident.witnesses - members.keys()) * (state.cause in _POOLED)
                return self.close(incident, f"{listed(left)} left the fleet" if left else None)
            calm = now - incident.calm_since > incident.calm_needed / CALM_SPANS
        waiting, muted = waiting[:NAMED], self.mutes.cover(state)
        if (calm, waiting, muted) != (state.calm, state.waiting_for, state.muted):
            incident.revise(calm=calm, waiting_for=waiting, muted=muted)

    def _announce(self, incident: OpenIncident) -> None:
        """Emit its state if that has changed enough. Only news is sent to receivers."""
        state, emitted, sent = incident.state, incident.emitted, incident.sent
        if state is emitted and not incident.has_news:
            return
        note, news = incident.note, True
        if emitted is None or sent is None:
            state = state.replace(muted=self.mutes.cover(state))
        else:
            if (sent.priority, state.priority) == ("low", "high"):
                state = state.replace(acknowledged=False)
            rested = self.clock.now - incident.sent_at >= _RESPITE_S
            news = (
                incident.has_news or _has_grown(state, sent) or (rested and _is_worse(state, sent))
            )
            news &= not state.acknowledged
            news |= state.acknowledged > emitted.acknowledged or state.muted < emitted.muted
            note = note or _turn_of_events(state, emitted)
            unstored = _has_more_episodes(state, emitted, self.clock.now - incident.emitted_at)
            if not (news or note or unstored or _is_worse(state, emitted)):
                return
            state = state.replace(change="updated")
        incident.state = incident.emitted = state
        incident.emitted_at = self.clock.now
        if news:
            incident.sent, incident.sent_at = state, self.clock.now
        incident.note, incident.has_news = None, False
        self.emit(self._present(incident).replace(note=note, quiet=not news))

    def _present(self, incident: OpenIncident) -> Incident:
        if not incident.state.calm or incident.lasting:
            return incident.state
        left = incident.calm_since + incident.calm_needed - self.clock.now
        return incident.state.replace(closes_in=round(max(left, 0.0), 3))


def _closing(state: Incident, note: str | None) -> Incident:
    passing: dict[str, Any] = {"calm": False, "closes_in_rows": None, "waiting_for": []}
    return state.replace(change="closed", note=note, **passing)


def _is_worse(state: Incident, earlier: Incident) -> bool:
    return state.severity > _WORSE * earlier.severity


def _has_grown(state: Incident, sent: Incident) -> bool:
    hosts, before = state.node_count or 0, sent.node_count or 0
    return (
        (hosts > before and (hosts <= _HOSTS_TOLD_SINGLY or hosts >= 2 * before))
        or (state.cause, state.condition) != (sent.cause, sent.condition)
        or (sent.priority, state.priority) == ("low", "high")
    )


def _has_more_episodes(state: Incident, emitted: Incident, waited_s: float) -> bool:
    """A restarted coordinator knows the hosts' episodes from the last event alone."""
    more, batch = len(state.episodes) - len(emitted.episodes), 0
    if waited_s < _EPISODES_STORED_WITHIN_S:
        batch = len(emitted.episodes) // _EPISODES_STORED_SINGLY
    return more > batch


def _turn_of_events(state: Incident, emitted: Incident) -> str | None:
    if state.acknowledged > emitted.acknowledged:
        return "acknowledged"
    if state.muted != emitted.muted:
        return "muted" if state.muted else "no longer muted"
    if state.waiting_for and state.waiting_for != emitted.waiting_for:
        return f"it cannot close without {listed(state.waiting_for)}"
    if emitted.waiting_for and not state.waiting_for:
        return f"no longer waiting for {listed(emitted.waiting_for)}"
    return None
