"""`GET /metrics`, read from the machine at each scrape. Users' names are only label values."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from eigenwatch.coordinator.fleet.status import node_states, sent_by
from eigenwatch.coordinator.web.api import Api
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.incidents import INCIDENT
from eigenwatch.protocol.monitor.watch import IllLevel
from eigenwatch.watches.base import EventT, Family
from eigenwatch.watches.kinds import kinds

_STATES = ("ok", "checking", "warming", "degraded")
_NODE_STATES = ("ok", "warming", "joining", "idle", "stalled", "missing")
_CAUSES = ("fleet", "node", "baseline", "drift", "blind")
_OF_ONE_NODE = ("missing", "stalled")
_BAND = {
    "seen": "The level of a column that is in trouble.",
    "low": "The lowest level that is expected of it.",
    "high": "The highest level that is expected of it.",
}
_PURPOSES = {"protocol": "", "symptom": "symptom_", "overhead": "overhead_"}
_OUTCOMES = ("delivered", "failed", "dropped")


class Metrics(Collector):
    def __init__(self, api: Api) -> None:
        self._questions, self._notifiers, journal = api.questions, api.notifiers, api.journal
        self._machine, self._store, self._counts = journal.machine, journal.store, journal.counts
        self._latest: dict[tuple[type, str], Event] = {}
        self._read_to = Counter[type]()

    async def get(self, request: web.Request) -> web.Response:
        await self._questions.call_roll()
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(self), headers=headers)

    def collect(self) -> Iterator[Metric]:
        own = self._nodes(), self._traffic(), self._watches(), self._incidents(), self._receivers()
        every = chain(*own, self._scores(), *(kind.metrics(self) for kind in kinds()))
        for name, meaning, labels, samples in every:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"eigenwatch_{name}", meaning, labels=labels.split())
            for *values, number in samples:
                family.add_metric([str(value) for value in values], number)
            yield family

    def answers(self, kind: type[EventT]) -> dict[str, EventT]:
        told = {name: monitor.announcement for name, monitor in self._machine.monitors.items()}
        return {name: event for name, event in told.items() if isinstance(event, kind)}

    def latest(self, kind: type[EventT]) -> dict[str, EventT]:
        for event in self._store.events(kind, self._read_to[kind], latest=True):
            self._latest[kind, getattr(event, "watch", "")] = event
            self._read_to[kind] = event.id or 0
        answered = (name for name, monitor in self._machine.monitors.items() if monitor.answer)
        return {n: e for n in answered if isinstance(e := self._latest.get((kind, n)), kind)}

    def counts(self, kind: type[Event]) -> dict[str, int]:
        return {name: self._counts[kind.kind(), name, None] for name in self._machine.monitors}

    def _nodes(self) -> Iterator[Family]:
        state, nodes = self._machine.state, node_states(self._machine)
        yield "active", "1 on the coordinator that has the fleet, and 0 on a standby.", "", [(1,)]
        yield "state", "1 for the present state.", "state", ((s, s == state) for s in _STATES)
        counts = Counter(node["state"] for node in nodes)
        yield "nodes", "Members in each state.", "state", ((s, counts[s]) for s in _NODE_STATES)
        for flag, meaning in (("missing", "has gone silent"), ("stalled", "gets no complete rows")):
            flags = [(node["name"], node["state"] == flag) for node in nodes]
            yield f"node_{flag}", f"1 while the node {meaning}.", "node", flags
        for count, meaning in (("rows", "Rows read."), ("skipped_rows", "Incomplete rows.")):
            tallies = [(node["name"], node[count]) for node in nodes]
            yield f"node_{count}_total", meaning, "node", tallies

    def _scores(self) -> Iterator[Family]:
        """A host that cannot be heard has no score, and not its last one."""
        scores, ill = dict[tuple[str, str], float](), dict[tuple[str, str, str], IllLevel]()
        for name, member in self._machine.membership.members.items():
            for watch in filter(member.is_heard, member.intakes):
                if (check := member.intakes[watch].readiness) and check.scoring:
                    host = name, member.profile.group
                    scores[host] = max(scores.get(host, 0), check.score)
                    ill |= {(name, watch, level.column): level for level in check.ill}
        meaning = "How far the host is from its own history. 1 is what it takes to page."
        yield "node_score", meaning, "node group", [(*host, n) for host, n in scores.items()]
        for part, meaning in _BAND.items():
            samples = [(*labels, getattr(level, part)) for labels, level in ill.items()]
            yield f"column_{part}", meaning, "node watch column", samples

    def _traffic(self) -> Iterator[Family]:
        """By sender, because a sum over the fleet would fall whenever one node restarted."""
        sent = sent_by(self._machine).items()
        for unit in ("messages", "bytes"):
            samples = [
                (n, why, own[key + unit]) for n, own in sent for why, key in _PURPOSES.items()
            ]
            meaning = f"The {unit} sent by a node, or with no node, by the coordinator."
            yield f"sent_{unit}_total", meaning, "node purpose", samples

    def _watches(self) -> Iterator[Family]:
        monitors = self._machine.monitors
        collections = [(name, monitor.collections) for name, monitor in monitors.items()]
        yield "collections_total", "Collections from the whole fleet.", "watch", collections
        rows = [(name, m.answer.weight) for name, m in monitors.items() if m.answer]
        yield "model_rows", "Rows behind the present answer.", "watch", rows

    def _incidents(self) -> Iterator[Family]:
        watches = self._machine.monitors
        opened = [(name, self._counts["incident", name, "opened"]) for name in watches]
        yield "incidents_total", "Incidents opened.", "watch", opened
        incidents = self._machine.triage.incidents
        firing = Counter(
            (state.watch, state.cause, state.priority or "low", node)
            for state in incidents.states()
            if not state.muted
            for node in ([n.name for n in state.nodes] if state.cause in _OF_ONE_NODE else [""])
        )
        samples = [(*labels, count) for labels, count in firing.items()]
        yield "firing_incidents", "Open and not muted.", "watch cause priority node", samples
        yield "mutes", "Mutes in force.", "", [(len(incidents.mutes.in_force),)]
        # The others have alerts of their own names, and rules on these must not repeat them.
        still_open = [i for i in incidents.states() if i.alertname == INCIDENT]
        counts = Counter({(name, cause): 0 for name in watches for cause in _CAUSES})
        counts.update((incident.watch, incident.cause) for incident in still_open)
        by_cause = [(*labels, count) for labels, count in counts.items()]
        yield "open_incidents", "Incidents that are open.", "watch cause", by_cause
        worst = dict.fromkeys(watches, 0.0)
        for incident in sorted(still_open, key=lambda incident: incident.severity):
            worst[incident.watch] = incident.severity
        yield "incident_severity", "Of the worst open incident, or 0.", "watch", worst.items()

    def _receivers(self) -> Iterator[Family]:
        failing = [(notifier.receiver.name, notifier.failing) for notifier in self._notifiers]
        yield "receiver_failing", "1 while the last attempt to notify failed.", "receiver", failing
        outcomes = [(c.receiver.name, o, c.outcomes[o]) for c in self._notifiers for o in _OUTCOMES]
        yield "notifications_total", "Attempts to notify, by outcome.", "receiver outcome", outcomes
