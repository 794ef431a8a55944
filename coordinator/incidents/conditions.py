"""Incidents that last as long as a condition does: a threshold, a baseline or a drift."""

from eigenwatch.coordinator.incidents.lifecycle import Incidents, OpenIncident
from eigenwatch.protocol.conditions.ranking import NAMED, foremost, leading
from eigenwatch.protocol.events import Event, to_json
from eigenwatch.protocol.events.answers import ColumnShare
from eigenwatch.protocol.events.incidents import IncidentCause
from eigenwatch.system.phrases import listed
from eigenwatch.watches.covariance.events import Drifted, ModelBuilt, Recovered
from eigenwatch.watches.drift.events import (
    Distances,
    FeatureDrifted,
    FeatureRecovered,
    FeatureWorsened,
    ReferenceSet,
)
from eigenwatch.watches.threshold.events import Verdict

_FAR = 4
"""Times its level, at which a feature's drift is urgent."""


class Conditions:
    """A watch has at most one open incident for each of these causes."""

    def __init__(self, watch: str, incidents: Incidents) -> None:
        self._watch = watch
        self._incidents = incidents
        self._verdict: Verdict | None = None
        self._below = False
        self._drifts: dict[str, float] = {}
        """For each feature that has drifted, its distance over its level."""
        self._onsets: dict[str, FeatureDrifted] = {}

    def configure(self, below: bool) -> None:
        self._below = below
        if self._verdict:
            self.take(self._verdict)

    def take(self, event: Event) -> None:
        match event:
            case Verdict():
                self._end("drift", "the watch has changed")
                self._take_verdict(event)
            case ModelBuilt():
                self._verdict = None
                self._end("threshold", "the watch has changed")
                self._end("drift", "the watch has changed")
            case Drifted():
                self._begin("baseline").revise(
                    severity=event.severity,
                    text=f"{leading(event.columns)} drifted from the baseline",
                    columns=event.columns[:NAMED],
                    correlations=event.correlations,
                    priority="low",
                )
            case Recovered():
                self._end("baseline", None)
            case ReferenceSet():
                self._verdict, self._drifts, self._onsets = None, {}, {}
                self._end("threshold", "the watch has changed")
                self._end("drift", "the reference was replaced")
            case FeatureDrifted():
                self._drifts[event.feature] = event.distance / event.level
                self._onsets[event.feature] = event
                is_new, incident = not isinstance(event, FeatureWorsened), self.find("drift")
                if is_new and incident and incident.state.dismissed:
                    self._incidents.close(incident, f"{event.feature} has drifted too")
                self._describe_drift(news=is_new)
            case FeatureRecovered():
                self._drifts.pop(event.feature, None)
                self._onsets.pop(event.feature, None)
                self._describe_drift()
            case Distances():
                self._drifts = {f.name: f.distance / f.level for f in event.features if f.drifted}
                self._describe_drift()

    def recall(self, onset: FeatureDrifted) -> None:
        """After a restart. Whether the feature has drifted still, the latest distances say."""
        self._onsets[onset.feature] = onset

    def find(self, cause: IncidentCause) -> OpenIncident | None:
        wanted, known = (self._watch, cause), self._incidents.by_number.values()
        return next((i for i in known if (i.state.watch, i.state.cause) == wanted), None)

    def _begin(self, cause: IncidentCause) -> OpenIncident:
        incident = self.find(cause) or self._incidents.begin(self._watch, cause)
        incident.lasting = True
        return incident

    def _end(self, cause: IncidentCause, note: str | None) -> None:
        if incident := self.find(cause):
            self._incidents.close(incident, note)

    def _take_verdict(self, verdict: Verdict) -> None:
        self._verdict = verdict
        if verdict.above != self._below:
            self._begin("threshold").revise(
                text=verdict.text, verdict=to_json(verdict), priority="high"
            )
        elif incident := self.find("threshold"):
            incident.revise(verdict=to_json(verdict))
            incident.calm_down(self._incidents.clock.now)

    def _describe_drift(self, news: bool = False) -> None:
        """Features that drift together are one incident."""
        if not self._drifts:
            if incident := self.find("drift"):
                incident.calm_down(self._incidents.clock.now)
            return
        incident, total = self._begin("drift"), sum(self._drifts.values())
        features = sorted(self._drifts, key=lambda name: -self._drifts[name])
        worst = self._drifts[features[0]]
        incident.has_news |= news
        incident.revise(
            severity=worst,
            columns=[self._feature(name, total) for name in features[:NAMED]],
            priority="high" if worst >= _FAR else "low",
        )
        if onsets := [self._onsets[name] for name in features if name in self._onsets][:2]:
            more = f"; and {len(features) - len(onsets)} more" * (len(features) > len(onsets))
            text = f"Drift in {'; '.join(map(_account_of, onsets))}{more}"
            incident.revise(text=text, nodes=[] if onsets[0].everywhere else onsets[0].nodes)
        else:
            incident.revise(text=f"Drift in {leading(incident.state.columns)}")

    def _feature(self, name: str, total: float) -> ColumnShare:
        """What was expected and seen are the shares of the bin that grew most tellingly."""
        share, onset = self._drifts[name] / total, self._onsets.get(name)
        if onset is None or not onset.bins:
            return ColumnShare(name, share)
        return ColumnShare(name, share, expected=onset.bins[0].before, seen=onset.bins[0].after)


def _account_of(drift: FeatureDrifted) -> str:
    where = "" if drift.everywhere else listed(foremost(drift.nodes))
    return f"{drift.text}, on {where}" if where else drift.text
