"""Any number of events, boiled down to a bounded history for the dashboard and the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenwatch.protocol.events import Event, Json, to_json
from eigenwatch.protocol.events.incidents import Evidence, Incident
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.durations import show_duration
from eigenwatch.watches.base import Plot
from eigenwatch.watches.kinds import kinds, listed_events

VERSION = 3
"""Of the layout of `DashboardHistory.kept`. A stored history of another version is built again."""
RECENT_POINTS = 200
OLDER_POINTS = 400
LISTED = 200
"""Of closed incidents, and of each other list."""
_BLAMED = 8

Point = dict[str, Any]


class DashboardHistory:
    def __init__(self, stored: Json | None = None, listed: int = LISTED) -> None:
        lists: Json = {name: [] for name in ("incidents", "log", "outages")}
        self.kept: Json = stored or {"version": VERSION, "listed": listed, "watches": {}, **lists}
        """Ready for JSON."""
        self._listed = listed_events()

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
        elif isinstance(event, Evidence) and (incident := self._incident(event.incident)):
            incident["evidence_id"] = event.id
        elif event.kind() in self._listed:
            line = next((line for kind in kinds() for line in kind.words(event)), None)
            self._list((plot or Plot()).listed_in, _brief(event, at) | {"line": line})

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

    def _incident(self, number: int) -> Point | None:
        return next((i for i in self.kept["incidents"] if i["incident"] == number), None)

    def _add_incident(self, incident: Point) -> None:
        incidents = self.kept["incidents"]
        if earlier := self._incident(incident["incident"]):
            # A dismissal may come long after the close, which it does not move.
            lasting = ["opened", "evidence_id"] + ["at"] * (earlier["change"] == "closed")
            incidents[incidents.index(earlier)] = incident | {key: earlier[key] for key in lasting}
        else:
            if incident["watch"]:
                self._watch(incident["watch"])["incident_count"] += 1
            incidents.append(incident | {"opened": incident["at"], "evidence_id": None})
        closed = [known for known in incidents if known["change"] == "closed"]
        if len(closed) > self.kept["listed"]:
            incidents.remove(closed[0])


def describe(watch: Watch) -> Json:
    return {
        "name": watch.name,
        "kind": watch.kind,
        "window": show_duration(watch.span_s) if watch.span_s else f"{watch.window:,} rows",
        "strategy": watch.strategy.tag,
        "transformed": len(watch.transforms),
        "below": watch.below,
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
    lists: Point = {
        part: plain[part][:_BLAMED] for part in ("columns", "nodes", "bins") if part in plain
    }
    return {**plain, **lists, "at": at}


def _append_thinly(points: list[Point], point: Point) -> None:
    """The latest points all stay. Among the older, one of the closest two goes: never a peak."""
    points.append(point)
    if len(points) > RECENT_POINTS + OLDER_POINTS:
        gaps = np.diff([older["at"] for older in points[1 : OLDER_POINTS + 1]])
        first = 1 + int(gaps.argmin())
        del points[min(first + 1, first, key=lambda at: points[at].get("divergence", 0))]
