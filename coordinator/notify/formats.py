"""What a receiver is sent: plain JSON, or the alerts of Alertmanager's v2 API."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from eigenwatch.protocol.events import ColumnShare, Json, to_json
from eigenwatch.protocol.incidents import INCIDENT, MOST_HOSTS, Alerting, Incident

_UNSEEN_HOLD = timedelta(minutes=6)
"""Alertmanager notifies nobody of an alert that ends within its `group_interval`, by default 5."""
_NAMED = 5
_CHAT_CONTROL = re.compile(r"<(?=[!@#]|[a-z][a-z0-9+.-]*:|[^<>|]*\|)", re.IGNORECASE)
"""What begins a mention or a link in Slack and its like."""


@dataclass(frozen=True, slots=True)
class Sender:
    instance: str
    """Tells this coordinator from others that use the same receiver."""
    dashboard: str | None


def plain_body(event: Incident, sender: Sender) -> Json:
    """A threshold, a missing node and a stalled one are told as the events that show them."""
    whole = to_json(event.replace(body=None, hosts=[], episodes=event.episodes[:MOST_HOSTS]))
    text = _summary(event)
    if event.alertname == INCIDENT:
        # A chat shows only the text, and an incident's is the same when it opens and closes.
        text = f"Incident {event.incident} {event.change}: {text}"
    elif shown := event.body or event.verdict:
        whole = {"id": event.id, "time": event.time, "nodes": whole["nodes"]} | {
            name: value for name, value in shown.items() if name not in ("id", "time")
        }
    return whole | {
        "incident": event.incident,
        "priority": event.priority,
        "labels": event.labels,
        "link": _link(event, sender),
        "text": _inert(text),
        "status": "resolved" if event.change == "closed" else "firing",
        "alertname": event.alertname,
        "since": event.since or event.time,
        "instance": sender.instance,
        "dashboard": sender.dashboard,
    }


def alert(alerting: Alerting, sender: Sender) -> Json:
    """It has no `endsAt`, so it lapses by Alertmanager's clock and not by ours."""
    labels, state, columns = alerting
    link = _link(state, sender)
    return {
        "labels": labels | {"instance": sender.instance, "severity": "warning"},
        "annotations": _annotations(state, columns),
        "startsAt": state.since or state.time,
        **({"generatorURL": link} if link else {}),
    }


def ended(told: Json, closing: Incident | None, now: datetime) -> Json:
    summary = {"summary": _inert(_summary(closing))} if closing else {}
    # A clock that was set back must not make Alertmanager refuse the alert.
    end = max(now, datetime.fromisoformat(told["startsAt"]))
    return told | {"endsAt": end.isoformat(), "annotations": told["annotations"] | summary}


def unseen(alerts: Iterable[Json], now: datetime) -> list[Json]:
    """Alerts that began and ended between two deliveries."""
    return [one | {"endsAt": (now + _UNSEEN_HOLD).isoformat()} for one in alerts]


def _summary(event: Incident) -> str:
    if event.change == "closed" and event.body:
        return str(event.body.get("text") or event.note)
    return event.text + f" ({event.note})" * bool(event.note)


def _annotations(state: Incident, columns: Sequence[ColumnShare]) -> dict[str, str]:
    details = {"summary": _summary(state), "began": state.began or ""}
    details["magnitude"] = f"{state.severity:.3g}" * bool(state.severity)
    for part, blamed in (("columns", columns), ("nodes", state.nodes)):
        details[part] = ", ".join(f"{one.name} ({one.share:.0%})" for one in blamed[:_NAMED])
    for column in columns[:1]:
        if column.expected is not None and column.seen is not None:
            details |= {"expected": f"{column.expected:.6g}", "seen": f"{column.seen:.6g}"}
    details |= {"acknowledged": "true" * state.acknowledged, "muted": "true" * state.muted}
    return {name: _inert(text) for name, text in details.items() if text}


def _inert(text: str) -> str:
    """A value from a request must not page a whole channel. Entities would show in other receivers.

    >>> _inert("`<=50K` 5% -> 9%; `<!channel>`, `<https://example.org|log in>`")
    '`<=50K` 5% -> 9%; `‹!channel>`, `‹https://example.org|log in>`'
    """
    return _CHAT_CONTROL.sub("‹", text)


def _link(event: Incident, sender: Sender) -> str | None:
    return sender.dashboard and f"{sender.dashboard.rstrip('/')}/#incident-{event.incident}"
