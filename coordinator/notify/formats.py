"""What a receiver is sent: plain JSON, or the alerts of Alertmanager's v2 API."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from eigenwatch.coordinator.notify.concerns import Concern
from eigenwatch.protocol.events import Event, to_json
from eigenwatch.protocol.events.incidents import Incident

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


def plain_body(concern: Concern, sender: Sender) -> dict[str, Any]:
    event, text = concern.event, concern.text
    if isinstance(event, Incident):
        # A chat shows only the text, and an incident's is the same when it opens and closes.
        text = f"Incident {event.incident} {event.change}: {text}"
        text += f" ({event.note})" if event.note else ""
    more = {
        "incident": concern.incident,
        "priority": concern.priority,
        "link": _link(concern, sender),
    }
    return {
        **to_json(event),
        **(more if concern.incident else {}),
        "text": _inert(text),
        "status": "firing" if concern.firing else "resolved",
        "alertname": concern.labels["alertname"],
        "since": concern.since,
        "instance": sender.instance,
        "dashboard": sender.dashboard,
    }


def alertmanager_body(
    news: Sequence[Concern], still_open: Iterable[Concern], sender: Sender, now: datetime
) -> list[dict[str, Any]]:
    """Every alert that is firing, and those that `news` ends.

    A firing alert has no `endsAt`, so it lapses by Alertmanager's clock and not by ours.
    """
    alerts: dict[frozenset[tuple[str, str]], dict[str, Any]] = {}
    unseen = {concern.key for concern in news if concern.firing}
    for concern in news:
        if not concern.firing:
            ended = datetime.fromisoformat(concern.event.time or concern.since)
            ended = now + _UNSEEN_HOLD if concern.key in unseen else ended
            # A clock that was set back must not make Alertmanager refuse the alert.
            ending = {"endsAt": max(ended, datetime.fromisoformat(concern.since)).isoformat()}
            alerts |= {_identity(alert): alert | ending for alert in _alerts(concern, sender)}
    for concern in still_open:
        alerts |= {_identity(alert): alert for alert in _alerts(concern, sender)}
    return list(alerts.values())


def _alerts(concern: Concern, sender: Sender) -> Iterator[dict[str, Any]]:
    """An alert's labels cannot change, so a higher priority is a second alert beside the first."""
    labels = {**concern.labels, "instance": sender.instance, "severity": "warning"}
    link = _link(concern, sender)
    annotations = {"summary": concern.text, **_details(concern.event)}
    alert = {
        "labels": labels,
        "annotations": {name: _inert(text) for name, text in annotations.items()},
        "startsAt": concern.since,
        **({"generatorURL": link} if link else {}),
    }
    yield alert
    if (labels.get("priority"), concern.priority) == ("low", "high"):
        yield alert | {"labels": labels | {"priority": "high"}}


def _details(event: Event) -> dict[str, str]:
    if not isinstance(event, Incident):
        return {}
    details = {"magnitude": f"{event.severity:.3g}", "began": event.began or ""}
    for part, blamed in (("columns", event.columns), ("nodes", event.nodes)):
        details[part] = ", ".join(f"{one.name} ({one.share:.0%})" for one in blamed[:_NAMED])
    for column in event.columns[:1]:
        if column.expected is not None and column.seen is not None:
            details |= {"expected": f"{column.expected:.6g}", "seen": f"{column.seen:.6g}"}
    details |= {"acknowledged": "true" * event.acknowledged, "muted": "true" * event.muted}
    return {name: text for name, text in details.items() if text}


def _inert(text: str) -> str:
    """A value from a request must not page a whole channel. Entities would show in other receivers.

    >>> _inert("`<=50K` 5% -> 9%; `<!channel>`, `<https://example.org|log in>`")
    '`<=50K` 5% -> 9%; `‹!channel>`, `‹https://example.org|log in>`'
    """
    return _CHAT_CONTROL.sub("‹", text)


def _identity(alert: dict[str, Any]) -> frozenset[tuple[str, str]]:
    return frozenset(alert["labels"].items())


def _link(concern: Concern, sender: Sender) -> str | None:
    if sender.dashboard and concern.incident:
        return f"{sender.dashboard.rstrip('/')}/#incident-{concern.incident}"
    return sender.dashboard
