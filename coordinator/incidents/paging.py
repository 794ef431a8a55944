"""When receivers are told of an incident, and which alerts it fires. They decide none of this."""

import math
from collections.abc import Callable, Iterator

from eigenwatch.coordinator.incidents.rows import Entry, Labels, Row
from eigenwatch.protocol.conditions import MUCH_WORSE, Condition, culprit_of
from eigenwatch.protocol.incidents import INCIDENT, MOST_HOSTS, Alerting, Incident, alertname_of

Routing = Callable[[str, str], Labels]
"""The group and tags of a node, or without one, of a watch."""

WORSE = 1.25
_SENT_AT_ONCE = 5
_SPREAD_PAUSE = 60.0
"""After the first few, news of further hosts and columns is gathered for this many seconds."""
_WORSE_PAUSE = 900.0
"""A higher severity alone is worth another notification only this much later."""
_LABELS = {
    "threshold": ("watch", "priority"),
    "missing": ("node", "priority"),
    "stalled": ("node", "watch"),
}


def is_much_worse(entry: Entry) -> bool:
    return entry.told is not None and entry.condition.severity > MUCH_WORSE * entry.told


def news_due(row: Row) -> float:
    """When receivers must next be told, as the incident now stands."""
    entries = [entry for entry in row.lasting() if not entry.muted]
    if any(entry.told is None or is_much_worse(entry) for entry in entries):
        return -math.inf if row.sent < _SENT_AT_ONCE else row.sent_at + _SPREAD_PAUSE
    if any(not e.acknowledged and e.condition.severity > WORSE * (e.told or 0) for e in entries):
        return row.sent_at + _WORSE_PAUSE
    return math.inf


def give_alerts(row: Row, routing: Routing) -> list[Entry]:
    """Give each host an alert of its own, so that a silence on one hides no other.

    Returns the entries that gained one. A host's columns share its alert, unless a person has
    already dealt with that. Labels cannot change, so a rise in priority is a second alert.
    """
    lasting, shared, gained = row.lasting(), dict[tuple[str, ...], Labels](), []
    hosts = {labels.get("node") for entry in lasting for labels in entry.alerts} - {None}
    for entry in (e for e in row.entries.values() if not (e.muted or e.acknowledged)):
        shared |= {_subject(labels): labels for labels in entry.alerts}
    for entry in (entry for entry in lasting if not entry.muted):
        labels = _labels(entry.condition, row.state)
        # An alert of the whole fleet stands for any host that the blame may fall on later.
        if any("node" not in own for own in entry.alerts) or (
            labels.get("node") not in hosts and len(hosts) >= MOST_HOSTS
        ):
            labels.pop("node", None)
        elif "node" in labels:
            hosts.add(labels["node"])
        labels |= routing(labels.get("node", ""), entry.condition.watch)
        if _subject(labels) not in map(_subject, entry.alerts):
            entry.alerts = [*entry.alerts, shared.setdefault(_subject(labels), labels)]
            gained.append(entry)
    return gained


def alerts_of_closed(last: Incident, routing: Routing) -> Iterator[Alerting]:
    """For a receiver that has missed the whole of an incident."""
    column = next((column.name for column in last.columns), "")
    whole = Condition(last.cause, last.text, last.watch, column=column, nodes=last.nodes)
    for node in [node.name for node in last.nodes if last.node_count] or [""]:
        labels = _labels(whole.replace(node=node), last)
        yield Alerting(labels | routing(labels.get("node", ""), last.watch), last, last.columns)


def _subject(labels: Labels) -> tuple[str, ...]:
    names = "alertname", "watch", "node", "segment", "priority"
    return tuple(labels.get(name, "") for name in names)


def _labels(condition: Condition, state: Incident) -> Labels:
    cause = condition.cause or condition.kind
    every = {
        "watch": condition.watch,
        "incident": str(state.incident),
        "cause": cause,
        "priority": state.priority or "low",
        "column": condition.column,
        "segment": condition.segment,
        "node": condition.node or culprit_of(condition.nodes) or "",
    }
    names = every if alertname_of(cause) == INCIDENT else _LABELS[cause]
    return {"alertname": alertname_of(cause)} | {n: every[n] for n in names if every[n]}
