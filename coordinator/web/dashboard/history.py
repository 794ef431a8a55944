"""Any number of events, boiled down to a bounded history for the dashboard and the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenwatch.protocol.events import Event, Json, to_json
from eigenwatch.protocol.incidents import Evidence, Incident
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.times import show_duration
from eigenwatch.watches.base import Plot
from eigenwatch.watches.host.self_check import CheckSettings
from eigenwatch.watches.kinds import kinds, listed_events

VERSION = 3
"""Of the layout of `DashboardHistory.kept`. A stored history of another version is built again."""
RECENT_POINTS = 200
OLDER_POINTS = 400
LISTED = 200
"""Of each list but the incidents."""
INCIDENTS_KEPT, _HOSTS_KEPT = 1_000, 20_000
"""Closed incidents, and the hosts in them all."""
_STEPS_KEPT = 40
_BLAMED = 8

Point = dict[str, Any]


class DashboardHistory:
    def __init__(self, stored: Json | None = None, listed: int = LISTED, live: bool = True) -> None:
        """One that is not `live` has an end, and so can keep every incident."""
        lists: Json = {name: [] for name in ("incidents", "log", "outages")}
        self.kept: Json = stored or {"version": VERSION, "listed": listed, "watches": {}, **lists}
        """Ready for JSON."""
        self._listed, self._live = listed_events(), live
        self._incidents = {incident["incident"]: incident for incident in self.kept["incidents"]}

    def add(self, event: Event, at: float) -> None:
        """`at` is its place on the charts: a time in seconds, or in a replay, a row."""
        plot = next(filter(None, (kind.plot(event) for kind in kinds())), None)
        if plot:
            watch = self._watch(getattr(event, "watch", ""), plot.question)
            watch.update(plot.latest)
            for name, more in plot.counts.items():
                watch[name] = watch.get(name, 0) + more
            for name, point in plot.points.items():
                _append_thinly(watch.setdefault(name, []), {"at": at, **point})
        if isinstance(event, Incident):
            self._add_incident(_brief(event, at))
        elif isinstance(event, Evidence) and (incident := self._incidents.get(event.incident)):
            incident["evidence_id"] = incident["id"] = event.id
        elif event.kind() in self._listed:
            line = next((line for kind in kinds() for line in kind.words(event)), None)
            self._list((plot or Plot()).listed_in, _brief(event, at) | {"line": line})

    def since(self, after: int) -> Json:
        """For a page that has all up to this event, without the incidents that it knows."""
        incidents = self.kept["incidents"]
        changed = [incident for incident in incidents if incident.get("id", 0) > after]
        return self.kept | {"incidents": changed, "numbers": list(self._incidents)}

    def add_outage(self, from_s: float, to_s: float) -> None:
        self._list("outages", [from_s, to_s])

    def _list(self, name: str, item: object) -> None:
        self.kept.setdefault(name, []).append(item)
        del self.kept[name][: -self.kept["listed"]]

    def _watch(self, name: str, question: list[Any] | None = None) -> Json:
        """A name that has come to stand for another question starts its charts afresh."""
        watches: dict[str, Json] = self.kept["watches"]
        if name not in watches or (question and watches[name]["question"] not in (None, question)):
            watches[name] = {"question": None, "incident_count": 0}
        watches[name]["question"] = question or watches[name]["question"]
        return watches[name]

    def _add_incident(self, latest: Point) -> None:
        if not (kept := self._incidents.get(latest["incident"], {})):
            if latest["watch"]:
                self._watch(latest["watch"])["incident_count"] += 1
            self._incidents[latest["incident"]] = kept
            self.kept["incidents"].append(kept)
        steps = kept.get("steps", []) + [[latest["at"], *step] for step in _steps(kept, latest)]
        if [step[:2] for step in steps[-2:]] == 2 * [[latest["at"], "updated"]]:
            del steps[-2]
        if len(steps) > _STEPS_KEPT:  # what people did outlasts the updates
            steps.remove(next((step for step in steps if step[1] == "updated"), steps[1]))
        # A dismissal may come long after the close, which it does not move.
        lasting = ["opened", "evidence_id"] + ["at"] * (kept.get("change") == "closed")
        latest = {"opened": latest["at"], "hosts": kept.get("hosts", []), **latest, "steps": steps}
        latest |= {key: kept[key] for key in lasting if key in kept}
        kept.clear()
        kept.update(latest)
        if self._live and latest["change"] == "closed":
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        closed = [known for known in self.kept["incidents"] if known["change"] == "closed"]
        count, hosts = len(closed), sum(len(known.get("hosts", ())) for known in closed)
        for oldest in closed:
            if count <= INCIDENTS_KEPT and hosts <= _HOSTS_KEPT:
                break
            count, hosts = count - 1, hosts - len(oldest.get("hosts", ()))
            del self._incidents[oldest["incident"]]
            self.kept["incidents"].remove(oldest)
            self.kept["forgot"] = True


def _steps(before: Point, now: Point) -> list[tuple[str, str | None]]:
    """What an event says has happened to its incident, each with any words that go with it."""
    steps: list[tuple[str, str | None]] = [] if before else [("opened", now["text"])]
    for mark in ("acknowledged", "muted", "dismissed"):
        if bool(now.get(mark)) != bool(before.get(mark)):
            steps.append((mark if now.get(mark) else f"no longer {mark}", None))
    if now["change"] == "closed" and not now.get("dismissed"):
        steps.append(("closed", now.get("note")))
    elif not steps and (now.get("note") or not now.get("quiet")):
        steps.append(("updated", now.get("note") or now["text"]))
    return steps


def describe(watch: Watch) -> Json:
    return {
        "name": watch.name,
        "kind": watch.kind,
        "window": show_duration(watch.span_s) if watch.span_s else f"{watch.window:,} rows",
        "strategy": watch.strategy.tag,
        "transformed": len(watch.transforms),
        "group": watch.group,
        "below": watch.below,
        "charted": watch.labels if isinstance(watch, CheckSettings) else [],
        "answered": True,
    }


def row_bytes(watches: Sequence[Watch]) -> int | None:
    """What shipping one row over one hop would cost. Texts and vectors have no known size."""
    if any(watch.text_fields or watch.raw_fields for watch in watches):
        return None
    return 8 * len({field for watch in watches for field in watch.fields})


def _brief(event: Event, at: float) -> Point:
    plain = to_json(event)
    plain.pop("episodes", None)
    cut = ("columns", "bins") if isinstance(event, Incident) else ("columns", "nodes", "bins")
    lists: Point = {part: plain[part][:_BLAMED] for part in cut if part in plain}
    return {**plain, **lists, "at": at}


def _append_thinly(points: list[Point], point: Point) -> None:
    """The latest points all stay. Among the older, one of the closest two goes: never a peak."""
    points.append(point)
    if len(points) > RECENT_POINTS + OLDER_POINTS:
        gaps = np.diff([older["at"] for older in points[1 : OLDER_POINTS + 1]])
        first = 1 + int(gaps.argmin())
        del points[min(first + 1, first, key=lambda at: points[at].get("divergence", 0))]
