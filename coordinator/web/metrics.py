"""`GET /metrics`, read from the machine at each scrape. Users' names are only label values."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from eigenwatch.coordinator.fleet.counts import Counts
from eigenwatch.coordinator.fleet.status import node_states
from eigenwatch.coordinator.notify.notifier import Notifier
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.watches.covariance.events import ModelBuilt
from eigenwatch.watches.drift.events import Distances
from eigenwatch.watches.threshold.events import Verdict

_STATES = ("ok", "checking", "warming", "degraded")
_NODE_STATES = ("ok", "warming", "joining", "idle", "stalled", "missing")
_CAUSES = ("fleet", "node", "baseline", "drift")
_OUTCOMES = ("delivered", "failed", "dropped")
_COMPONENTS = 8

Samples = Iterable[tuple[Any, ...]]
"""Each holds the values of the labels, and then the number."""


def metrics_route(journal: Journal, notifiers: Sequence[Notifier], counts: Counts) -> web.RouteDef:
    registry = CollectorRegistry()
    registry.register(_Fleet(journal, notifiers))

    async def get_metrics(request: web.Request) -> web.Response:
        await counts.freshen()
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(registry), headers=headers)

    return web.get("/metrics", get_metrics)


def _family(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"eigenwatch_{name}", meaning, labels=labels.split())
    for *values, number in samples:
        family.add_metric([str(value) for value in values], number)
    return family


class _Fleet(Collector):
    def __init__(self, journal: Journal, notifiers: Sequence[Notifier]) -> None:
        self._counts = journal.counts
        self._machine = journal.machine
        self._notifiers = notifiers
        self._store = journal.store
        self._distances: dict[str, Distances] = {}
        self._read_to = 0

    def collect(self) -> Iterator[Metric]:
        parts = (
            self._nodes,
            self._traffic,
            self._watches,
            self._answers,
            self._features,
            self._incidents,
        )
        for part in (*parts, self._receivers):
            yield from (_family(*described) for described in part())

    def _nodes(self) -> Iterator[tuple[str, str, str, Samples]]:
        state, nodes = self._machine.state, node_states(self._machine)
        yield "state", "1 for the present state.", "state", ((s, s == state) for s in _STATES)
        counts = Counter(node["state"] for node in nodes)
        yield "nodes", "Members in each state.", "state", ((s, counts[s]) for s in _NODE_STATES)
        for flag, meaning in (("missing", "has gone silent"), ("stalled", "gets no complete rows")):
            flags = [(node["name"], node["state"] == flag) for node in nodes]
            yield f"node_{flag}", f"1 while the node {meaning}.", "node", flags
        for count, meaning in (("rows", "Rows read."), ("skipped_rows", "Incomplete rows.")):
            tallies = [(node["name"], node[count]) for node in nodes if count in node]
            yield f"node_{count}_total", meaning, "node", tallies

    def _traffic(self) -> Iterator[tuple[str, str, str, Samples]]:
        """By sender, because a sum over the fleet would fall whenever one node restarted."""
        sent = {"": Counter(self._machine.board.traffic)}
        for name, member in self._machine.membership.members.items():
            if member.status:
                sent[name] = Counter({count.name: count.value for count in member.status.counts})
        for unit in ("messages", "bytes"):
            samples = [
                (name, purpose, counts[prefix + unit])
                for name, counts in sent.items()
                for purpose, prefix in (
                    ("protocol", ""),
                    ("symptom", "symptom_"),
                    ("overhead", "overhead_"),
                )
            ]
            meaning = f"The {unit} sent by a node, or with no node, by the coordinator."
            yield f"sent_{unit}_total", meaning, "node purpose", samples

    def _watches(self) -> Iterator[tuple[str, str, str, Samples]]:
        monitors = self._machine.monitors
        collections = [(name, monitor.collections) for name, monitor in monitors.items()]
        yield "collections_total", "Collections from the whole fleet.", "watch", collections
        alerts = [(name, self._counts["alert", name, None]) for name in monitors]
        yield "alerts_total", "Times the model no longer fitted; routine.", "watch", alerts
        rows = [(name, m.answer.weight) for name, m in monitors.items() if m.answer]
        yield "model_rows", "Rows behind the present answer.", "watch", rows

    def _answers(self) -> Iterator[tuple[str, str, str, Samples]]:
        above, eigenvalues, means, spreads = [], [], [], []
        for watch, monitor in self._machine.monitors.items():
            told = monitor.announcement
            if isinstance(told, Verdict):
                above.append((watch, told.above))
            elif isinstance(told, ModelBuilt):
                for rank, value in enumerate(told.eigenvalues[:_COMPONENTS], start=1):
                    eigenvalues.append((watch, rank, value))
                for at, column in enumerate(told.columns):
                    means.append((watch, column, told.mean[at]))
                    spreads.append((watch, column, math.sqrt(max(told.covariance[at, at], 0))))
        yield "above_threshold", "The verdict: 1 while above.", "watch", above
        yield "eigenvalue", "The model's largest eigenvalues.", "watch component", eigenvalues
        yield "column_mean", "The model's mean.", "watch column", means
        yield "column_spread", "The model's standard deviation.", "watch column", spreads

    def _features(self) -> Iterator[tuple[str, str, str, Samples]]:
        for event in self._store.events(self._read_to, [Distances.kind()], latest=True):
            assert isinstance(event, Distances) and event.id
            self._distances[event.watch], self._read_to = event, event.id
        features = [
            (watch, feature)
            for watch, monitor in self._machine.monitors.items()
            if monitor.answer and watch in self._distances
            for feature in self._distances[watch].features
        ]
        for field, meaning in (
            ("distance", "From the reference, in bits."),
            ("level", "The distance above which the feature has drifted."),
            ("drifted", "1 while the feature has drifted."),
        ):
            samples = [(watch, f.name, getattr(f, field)) for watch, f in features]
            yield f"feature_{field}", meaning, "watch feature", samples

    def _incidents(self) -> Iterator[tuple[str, str, str, Samples]]:
        watches = self._machine.monitors
        opened = [(name, self._counts["incident", name, "opened"]) for name in watches]
        yield "incidents_total", "Incidents opened.", "watch", opened
        incidents = self._machine.triage.incidents
        firing = Counter(
            (i.watch, i.cause, i.priority or "low", i.nodes[0].name if i.cause == "missing" else "")
            for i in incidents.states()
            if not i.muted
        )
        samples = [(*labels, count) for labels, count in firing.items()]
        yield "firing_incidents", "Open and not muted.", "watch cause priority node", samples
        yield "mutes", "Mutes in force.", "", [(len(incidents.mutes.active()),)]
        # Rules written for the first release page on these, and apart on thresholds and losses.
        still_open = [i for i in incidents.states() if i.cause in _CAUSES]
        counts = Counter((incident.watch, str(incident.cause)) for incident in still_open)
        by_cause = [(name, cause, counts[name, cause]) for name in watches for cause in _CAUSES]
        yield "open_incidents", "Incidents that are open.", "watch cause", by_cause
        worst = dict.fromkeys(watches, 0.0)
        for incident in sorted(still_open, key=lambda incident: incident.severity):
            worst[incident.watch] = incident.severity
        yield "incident_severity", "Of the worst open incident, or 0.", "watch", worst.items()

    def _receivers(self) -> Iterator[tuple[str, str, str, Samples]]:
        failing = [(notifier.receiver.name, notifier.failing) for notifier in self._notifiers]
        yield "receiver_failing", "1 while the last attempt to notify failed.", "receiver", failing
        outcomes = [(c.receiver.name, o, c.outcomes[o]) for c in self._notifiers for o in _OUTCOMES]
        yield "notifications_total", "Attempts to notify, by outcome.", "receiver outcome", outcomes
