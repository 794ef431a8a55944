"""Separate troubles get separate incidents, and forty hosts with one trouble get one."""

import math
from collections.abc import Callable, Container

from eigenwatch.coordinator.incidents.lifecycle import CALM_SPANS, Incidents, OpenIncident
from eigenwatch.coordinator.incidents.moves.pooled import Move
from eigenwatch.coordinator.incidents.moves.routine import Routine, was_dismissed
from eigenwatch.coordinator.incidents.moves.trouble import SharedTrouble
from eigenwatch.protocol.conditions.ranking import account_for, alike
from eigenwatch.protocol.events.incidents import Episode
from eigenwatch.system.dates import seconds_of
from eigenwatch.watches.covariance.conditions.columns import refreshed
from eigenwatch.watches.covariance.events import ModelBuilt
from eigenwatch.watches.host.messages import MOVED, Finding, Moment

_LEAST_GATHERING = 60.0
"""Seconds or rows. Hosts need different numbers of rows to find the same trouble."""
_ECHO_SPANS = 10
"""For how long a host and the pooled model may each find what the other has already told."""
_ENDED_EPISODES = 10_000
_STORM_TROUBLES = 3
_STORM_SHARE, _STORM_HOSTS = 0.1, 20
"""Of the fleet; either will do."""


class Grouping:
    """The moves of one watch."""

    def __init__(self, watch: str, incidents: Incidents, span: Callable[[], float]) -> None:
        self.routine = Routine()
        self._watch, self._incidents, self._span = watch, incidents, span
        self._clock, self._attendance = incidents.clock, incidents.attendance
        self._troubles: list[SharedTrouble] = []
        self._ended: dict[Episode, bool] = {}
        """Episodes of closed incidents, and whether each ended only because its host left."""
        self._last_unwell: dict[str, float] = {}
        self._last_moved_fleet: dict[str, float] = {}

    def resume(self, incident: OpenIncident) -> None:
        self._troubles.append(SharedTrouble.resumed(incident, math.inf))

    def take_finding(self, finding: Finding) -> None:
        self._forget_closed()
        episode = Episode(finding.name, finding.episode)
        trouble = next((t for t in self._troubles if episode in t.findings), None)
        if trouble is None and episode in self._ended:
            if finding.ended or not self._ended[episode]:
                return
            del self._ended[episode]
        elif trouble and episode in trouble.abandoned:
            trouble.abandoned.remove(episode)
        elif trouble and finding.edition <= trouble.findings[episode].edition:
            return
        if trouble is None:
            trouble = self._trouble_for(finding)
            trouble.joined_at = self._clock.now
            if finding.ended:  # other hosts may yet tell of the same
                trouble.incident.calm_down(self._clock.now, CALM_SPANS * self._span())
        if finding.trace is None and (known := trouble.findings.get(episode)):
            finding = finding.replace(trace=known.trace)  # it is sent only when it changes
        trouble.findings[episode] = finding
        if finding.kind == MOVED:
            self._last_unwell[finding.name] = self._clock.now
        if finding.settled:
            trouble.incident.note = f"{finding.name} now takes the new level as normal"
        trouble.describe(self._attendance)
        if evidence := trouble.new_evidence():
            self._incidents.attach(evidence)

    def end_others(self, node: str, lasting: Container[int], note: str | None = None) -> None:
        """End a host's episodes that it will not end itself."""
        for trouble in self._troubles:
            for episode, finding in list(trouble.findings.items()):
                if episode.node == node and episode.number not in lasting and not finding.ended:
                    ended = Moment(0, self._clock.calendar(node))
                    trouble.findings[episode] = finding.replace(ended=ended)
                    # What was only resumed may have ended in the usual way before the restart.
                    trouble.incident.note = note if finding.edition >= 0 else None
                    trouble.forgetful.add(node)
                    trouble.describe(self._attendance)

    def take_model(self, model: ModelBuilt, alerted: bool) -> None:
        for incident in (trouble.incident for trouble in self._troubles if trouble.kind == MOVED):
            columns = refreshed(incident.state.columns, model)
            incident.revise(alerts=incident.state.alerts + alerted, columns=columns)

    def take_move(self, move: Move) -> None:
        """The pooled model pages only for what no host has told, and what is not routine."""
        now, span, nodes = self._clock.now, self._span(), move.nodes
        self._forget_closed()
        self.routine.note(move)
        trouble = next((t for t in reversed(self._troubles) if self._shows(t, move)), None)
        unwell = {n for n, at in self._last_unwell.items() if now - at <= _ECHO_SPANS * span}
        if account_for(unwell, nodes) and not move.replaced:
            hosts = {episode.node for episode in trouble.findings} if trouble else ()
            if move.culprit or not self._attendance.is_most(len(hosts)):
                return
        elif not (trouble and trouble.move is move) and self._is_routine(move, span):
            return
        if trouble is None:
            trouble = self._begin(MOVED)
            trouble.incident.revise(alerts=1)
        trouble.move, trouble.joined_at = move, now
        trouble.incident.calm_down(now, CALM_SPANS * span)
        trouble.describe(self._attendance)
        self._last_moved_fleet.update(dict.fromkeys((node.name for node in nodes), now))

    def advance(self) -> None:
        """Tell each incident whether its cause still holds, and on whose word."""
        self._forget_closed()
        now, members = self._clock.now, self._attendance.membership.members
        for trouble in self._troubles:
            incident = trouble.incident
            for name in {finding.name for finding in trouble.unwell} - members.keys():
                self._abandon(name)
            if trouble.joined_at == math.inf:  # the clock has restarted
                trouble.joined_at = now
                incident.calm_down(now, CALM_SPANS * self._span() * (not trouble.findings))
            if trouble.began_at == -math.inf and (date_s := self._clock.calendar(None)):
                trouble.began_at = now - date_s + (seconds_of(incident.state.began) or 0.0)
            incident.witnesses = {finding.name for finding in trouble.unwell}
            incident.lasting = bool(incident.witnesses)
            if trouble.kind == MOVED:
                self._last_unwell.update(dict.fromkeys(incident.witnesses, now))
                if not any(episode.number >= 0 for episode in trouble.findings):
                    incident.witnesses.update(node.name for node in incident.state.nodes)
            incident.witnesses |= trouble.forgetful

    def _abandon(self, node: str) -> None:
        """A host that has left may come back, from its checkpoint, with the same trouble."""
        for trouble in self._troubles:
            if not trouble.incident.state.dismissed:
                unwell = (Episode(f.name, f.episode) for f in trouble.unwell if f.name == node)
                trouble.abandoned.update(unwell)
        self.end_others(node, (), f"{node} left the fleet")

    def _forget_closed(self) -> None:
        if closed := [trouble for trouble in self._troubles if trouble.incident.closed]:
            self._troubles = [trouble for trouble in self._troubles if trouble not in closed]
            for trouble in closed:
                self._ended |= {
                    e: e in trouble.abandoned for e in trouble.findings if e.number >= 0
                }
            self._ended = dict(list(self._ended.items())[-_ENDED_EPISODES:])
            members = self._attendance.membership.members
            for times in (self._last_unwell, self._last_moved_fleet):
                for name in times.keys() - members.keys():
                    del times[name]

    def _begin(self, kind: str) -> SharedTrouble:
        incident = self._incidents.begin(self._watch, "node")
        incident.calm_down(self._clock.now)
        self._troubles.append(SharedTrouble(incident, kind, self._clock.now, self._clock.now))
        return self._troubles[-1]

    def _is_routine(self, move: Move, span: float) -> bool:
        if move.replaced:
            return False
        if move.culprit and move.fell and len(self._attendance.membership.members) > 1:
            return True  # its burst is leaving the window
        return (
            self.routine.is_usual_burst(move, span)
            or self.routine.is_daily(move)
            or was_dismissed(move, (i for i in self._incidents.dismissed if i.watch == self._watch))
        )

    def _gathering(self) -> float:
        return max(CALM_SPANS * self._span(), _LEAST_GATHERING)

    def _trouble_for(self, finding: Finding) -> SharedTrouble:
        """When everything moves, each host blames other columns. Such a storm is one trouble."""
        since, members = self._clock.now - self._gathering(), self._attendance.membership.members
        possible = [t for t in reversed(self._troubles) if self._may_join(t, finding)]
        young = [trouble for trouble in possible if trouble.began_at >= since]
        hosts = {episode.node for trouble in young for episode in trouble.findings}
        enough = max(min(_STORM_SHARE * len(members), _STORM_HOSTS), _STORM_TROUBLES)
        if len(young) >= _STORM_TROUBLES and len(hosts) >= enough:
            return max(young, key=lambda trouble: len(trouble.findings))
        for trouble in possible:
            if trouble.culprit or alike(trouble.incident.state.columns, finding.columns):
                return trouble
        return self._begin(finding.kind)

    def _may_join(self, trouble: SharedTrouble, finding: Finding) -> bool:
        """Whether a new episode is of the same kind as a trouble, and of about the same time."""
        others, gathering = trouble.findings.values(), self._gathering()
        return (
            trouble.kind == finding.kind
            and not trouble.incident.state.dismissed
            and self._clock.now - trouble.joined_at <= gathering
            and not (finding.episode >= 0 and any(o.name == finding.name for o in others))
            and trouble.culprit in (None, finding.name)
            and (not others or any(_overlap(other, finding, gathering) for other in others))
        )

    def _shows(self, trouble: SharedTrouble, move: Move) -> bool:
        """Whether a move of the pooled model is of this trouble."""
        state = trouble.incident.state
        if trouble.move is move:
            return not state.dismissed
        named = [node.name for node in state.nodes]
        elsewhere = (
            move.culprit
            and not move.replaced
            and (
                move.culprit not in named
                or (trouble.move and trouble.move.culprit not in (None, move.culprit))
            )
        )
        return (
            trouble.kind == MOVED
            and not (state.dismissed or elsewhere)
            and self._clock.now - trouble.joined_at <= self._gathering()
            and alike(state.columns, move.columns)
        )


def _overlap(first: Finding, second: Finding, slack_s: float) -> bool:
    """Findings that are told late all come at once, whenever they were made."""
    for early, late in ((first, second), (second, first)):
        ended_s, began_s = early.ended and early.ended.time_s, late.began.time_s
        if ended_s and began_s and ended_s + slack_s < began_s:
            return False
    return True
