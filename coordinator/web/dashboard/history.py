"""Any number of events, boiled down to a bounded history for the dashboard and the report."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenwatch.protocol.events import Event, Json, to_json
from eigenwatch.protocol.events.incidents import Evidence, Incident
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.durations import show_duration
from eigenwatch.watches.covariance.events import Alert, ModelBuilt
from eigenwatch.watches.covariance.maths.attribution import correlation
from eigenwatch.watches.drift.events import Distances, ReferenceSet
from eigenwatch.watches.threshold.events import Verdict

VERSION = 3
"""Of the layout of `DashboardHistory.kept`. A stored history of another version is built again."""
RECENT_POINTS = 200
OLDER_POINTS = 400
LISTED = 200
"""Of the latest alerts, of closed incidents, and of the log."""
_EIGENVALUES = 6
_LEADING_AXES = 3
_LOADINGS = 10
_COLUMNS = 12
_FEATURES = 20
_BLAMED = 8
_LOGGED = ("member", "warning", "notice", "verdict", "drifted", "recovered", "mute")

Point = dict[str, Any]


class DashboardHistory:
    def __init__(self, stored: Json | None = None, listed: int = LISTED) -> None:
        lists: Json = {name: [] for name in ("alerts", "incidents", "log", "outages")}
        self.kept = stored or {"version": VERSION, "listed": listed, "watches": {}, **lists}
        """Ready for JSON."""

    def add(self, event: Event, at: float) -> None:
        """`at` is its place on the charts: a time in seconds, or in a replay, a row."""
        match event:
            case ModelBuilt():
                watch = self._watch(event.watch, ["model", event.columns])
                _append_thinly(watch["models"], _model_point(event, at))
                watch["columns"], watch["model"] = event.columns, _model_table(event)
            case Alert():
                watch = self._watch(event.watch)
                watch["alert_count"] += 1
                _append_thinly(watch["alerts"], {"at": at, "divergence": event.divergence})
                self._list("alerts", _brief(event, at))
            case Incident():
                self._add_incident(_brief(event, at))
            case Evidence() if incident := self._incident(event.incident):
                incident["evidence_id"] = event.id
            case Verdict():
                watch = self._watch(event.watch, ["verdict", event.subject, event.threshold])
                watch["verdict"] = to_json(event)
                watch["change_count"] += event.cause != "seed"
                _append_thinly(watch["verdicts"], {"at": at, "above": event.above})
            case ReferenceSet():
                watch = self._watch(event.watch, ["reference", event.id or at])
                watch["reference"] = to_json(event)
            case Distances():
                watch = self._watch(event.watch)
                watch["latest"] = to_json(event)
                _append_thinly(watch["distances"], _distance_point(event, at))
        if event.kind() in _LOGGED:
            self._list("log", _brief(event, at))

    def add_outage(self, from_s: float, to_s: float) -> None:
        self._list("outages", [from_s, to_s])

    def _list(self, name: str, item: object) -> None:
        self.kept[name].append(item)
        del self.kept[name][: -self.kept["listed"]]

    def _watch(self, name: str, question: list[Any] | None = None) -> Json:
        """A name that has come to stand for another question starts its charts afresh."""
        found: Json | None = self.kept["watches"].get(name)
        if found is None or (question and found["question"] not in (None, question)):
            counts = {"alert_count": 0, "incident_count": 0, "change_count": 0}
            series: Json = {name: [] for name in ("models", "alerts", "verdicts", "distances")}
            found = self.kept["watches"][name] = {"question": None, **series, **counts}
        found["question"] = question or found["question"]
        return found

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


def _model_point(model: ModelBuilt, at: float) -> Point:
    """The leading axes, and the last, which is the normal of a plane."""
    values, vectors = model.eigenvalues.tolist(), model.eigenvectors
    total, last = sum(values), len(values) - 1
    axes = sorted({*range(min(_LEADING_AXES, last)), last})
    return {
        "at": at,
        "values": [float(f"{value:.5g}") for value in values[:_EIGENVALUES]],
        "axes": [
            {
                "rank": axis + 1,
                "share": round(values[axis] / total, 4) if total else 0,
                "loadings": _largest(vectors[axis].tolist(), _LOADINGS),
            }
            for axis in axes
        ],
    }


def _distance_point(distances: Distances, at: float) -> Point:
    """As multiples of their levels, which differ from feature to feature."""
    ratios = _largest(
        [feature.distance / feature.level for feature in distances.features], _FEATURES
    )
    return {"at": at, "ratios": ratios, "divergence": max(ratios.values(), default=0)}


def _largest(values: list[float], count: int) -> dict[str, float]:
    """By their places in the list."""
    largest = heapq.nlargest(count, enumerate(values), key=lambda pair: abs(pair[1]))
    return {str(place): round(value, 3) for place, value in largest}


def _model_table(model: ModelBuilt) -> dict[str, Any]:
    """The columns that are most tied to others, in their own order."""
    covariance = model.covariance
    correlations = correlation(covariance)
    tied = np.sort(np.argsort(-(correlations**2).sum(axis=0), kind="stable")[:_COLUMNS])
    return {
        "rows": model.rows,
        "tolerance": model.tolerance,
        "columns": [model.columns[at] for at in tied],
        "mean": model.mean[tied].tolist(),
        "spread": np.sqrt(covariance.diagonal()[tied].clip(min=0)).tolist(),
        "correlation": correlations[np.ix_(tied, tied)].round(2).tolist(),
    }


def _append_thinly(points: list[Point], point: Point) -> None:
    """The latest points all stay. Among the older, one of the closest two goes: never a peak."""
    points.append(point)
    if len(points) > RECENT_POINTS + OLDER_POINTS:
        gaps = np.diff([older["at"] for older in points[1 : OLDER_POINTS + 1]])
        first = 1 + int(gaps.argmin())
        del points[min(first + 1, first, key=lambda at: points[at].get("divergence", 0))]
