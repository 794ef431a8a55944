"""Hands all that the watches announce and the hosts find to whatever makes incidents of it."""

from collections.abc import Callable, Sequence

from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.coordinator.incidents.attendance import Attendance, Clock
from eigenwatch.coordinator.incidents.conditions import Conditions
from eigenwatch.coordinator.incidents.lifecycle import Incidents
from eigenwatch.coordinator.incidents.missing import MissingNodes
from eigenwatch.coordinator.incidents.model_triage import ModelTriage
from eigenwatch.protocol.conditions.rules import IncidentRules
from eigenwatch.protocol.events import Event, OnEvent
from eigenwatch.protocol.events.answers import WatchEvent
from eigenwatch.protocol.events.incidents import Episode, Incident, Mute
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.watches.covariance.events import BaselinePinned
from eigenwatch.watches.drift.events import Distances, FeatureDrifted
from eigenwatch.watches.host.messages import Dismissal, Finding, Noted, OpenEpisodes, SharedRows
from eigenwatch.watches.threshold.events import Verdict

_OF_MEASUREMENTS = ("fleet", "node", "baseline")


class Triage:
    """It takes its news in at any time, and acts on it in `advance`, when it knows the time."""

    accepts = (Finding, OpenEpisodes, SharedRows)

    def __init__(
        self,
        watches: Sequence[Watch],
        rules: IncidentRules,
        membership: Membership,
        emit: OnEvent,
        settled: Callable[[str], bool],
    ) -> None:
        self.clock = Clock()
        self.incidents = Incidents(self.clock, Attendance(membership, settled), emit)
        self.on_rows: list[Callable[[SharedRows], None]] = []
        self._membership = membership
        self._missing = MissingNodes(self.incidents)
        self._conditions: dict[str, Conditions] = {}
        self._measured: dict[str, ModelTriage] = {}
        self._announced: list[WatchEvent] = []
        self._told: list[tuple[str, Finding | OpenEpisodes]] = []
        self.reconfigure(watches, rules)

    def reconfigure(self, watches: Sequence[Watch], rules: IncidentRules) -> None:
        """The incidents of a watch stay open for as long as its name stays."""
        conditions, measured = self._conditions, self._measured
        self._conditions, self._measured = {}, {}
        for watch in watches:
            name = watch.name
            own = self._conditions[name] = conditions.get(name) or Conditions(name, self.incidents)
            own.configure(watch.below)
            if (comparison := watch.comparison) and name in measured:
                self._measured[name] = measured[name]
                measured[name].configure(watch, comparison, rules)
            elif comparison:
                self._measured[name] = ModelTriage(watch, comparison, rules, self.incidents, own)
        self._close_unwatched()

    def resume(self, history: Sequence[Event]) -> None:
        for event in history:
            if isinstance(event, Mute):
                self.incidents.mutes.restore(event)
            elif isinstance(event, Incident):
                self._resume_incident(event)
            elif isinstance(event, FeatureDrifted) and event.watch in self._conditions:
                self._conditions[event.watch].recall(event)
            elif isinstance(event, Verdict | Distances):
                self._announced.append(event)
        for name, triage in self._measured.items():
            of_watches = (e for e in history if isinstance(e, WatchEvent | BaselinePinned))
            triage.resume([event for event in of_watches if event.watch == name])
        self._close_unwatched()

    def observe(self, event: Event) -> None:
        """Take in what a watch announces."""
        if isinstance(event, WatchEvent):
            self._announced.append(event)

    def receive(self, news: Finding | OpenEpisodes | SharedRows) -> None:
        if news.name not in self._membership.members:
            return
        if isinstance(news, SharedRows):
            for listener in self.on_rows:
                listener(news)
        else:
            self._told.append((news.watch, news))

    def pin(self) -> list[BaselinePinned]:
        """Make each present model its watch's baseline."""
        return [pin for triage in self._measured.values() if (pin := triage.baseline.pin_model())]

    def dismiss(self, last: Incident) -> Incident:
        """Close an incident, and teach its hosts not to page for the like."""
        state = self.incidents.dismiss(last)
        self._teach(state, state.episodes)
        return state

    def advance(self, now: float) -> None:
        """Hosts come first, since what they have found the pooled model need not tell."""
        self.clock.now = now
        told, announced, self._told, self._announced = self._told, self._announced, [], []
        for watch, news in told:
            self._hear(watch, news)
        for event in announced:
            for takers in (self._conditions, self._measured):
                if taker := takers.get(event.watch):
                    taker.take(event)
        self._missing.advance()
        for triage in self._measured.values():
            triage.advance()
        self.incidents.advance()

    def _hear(self, watch: str, news: Finding | OpenEpisodes) -> None:
        if isinstance(news, Finding):
            self._membership.send_to(news.name, Noted(watch, news.episode, news.edition))
        if (triage := self._measured.get(watch)) is None:
            return
        if isinstance(news, Finding):
            triage.grouping.take_finding(news)
        else:
            triage.grouping.end_others(news.name, news.episodes, f"{news.name} has started afresh")
            for state in (state for state in self.incidents.dismissed if state.watch == watch):
                self._teach(state, [e for e in state.episodes if e.node == news.name])

    def _teach(self, dismissed: Incident, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            if episode.number >= 0:
                self._membership.send_to(episode.node, Dismissal(dismissed.watch, episode.number))

    def _resume_incident(self, event: Incident) -> None:
        if (incident := self.incidents.resume(event)) is None:
            return
        if event.cause == "missing":
            self._missing.resume(incident)
        elif event.cause in ("fleet", "node") and event.watch in self._measured:
            self._measured[event.watch].grouping.resume(incident)

    def _close_unwatched(self) -> None:
        for incident in list(self.incidents.by_number.values()):
            state = incident.state
            watched = self._measured if state.cause in _OF_MEASUREMENTS else self._conditions
            if state.cause != "missing" and state.watch not in watched:
                self.incidents.close(incident, f"{state.watch} is no longer watched")
