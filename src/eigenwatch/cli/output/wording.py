"""Events in plain words."""

import functools
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate

from eigenwatch.protocol.events import Event, Json, from_json
from eigenwatch.protocol.events.answers import ColumnShare
from eigenwatch.protocol.events.incidents import ANY, Incident, Mute
from eigenwatch.protocol.events.processes import (
    Listening,
    Log,
    MemberChanged,
    Notice,
    SourceOpened,
    Summary,
    Warned,
)
from eigenwatch.system.durations import show_duration
from eigenwatch.system.phrases import counted, listed
from eigenwatch.watches.covariance.events import (
    Alert,
    BaselinePinned,
    Drifted,
    ModelBuilt,
    Recovered,
)
from eigenwatch.watches.threshold.events import Verdict

_NAMED = 3
_TOLD_BY_OTHER_EVENTS = ("threshold", "missing")
_MEMBER_CHANGES = {
    "joined": "joined",
    "returned": "is back",
    "left": "left",
    "removed": "was removed",
    "missing": "is missing; the promise covers the other nodes",
}


@functools.singledispatch
def words(event: Event) -> Iterator[str]:
    """A headline and its details, or nothing for an event that people need not see."""
    yield from ()


def open_incident(state: Json) -> str:
    """One line for an entry of `incidents` in the coordinator's status."""
    return next(words(from_json(state).replace(change="is open")))


@words.register
def _plain(event: Log | Notice | SourceOpened) -> Iterator[str]:
    yield event.text


@words.register
def _warning(event: Warned) -> Iterator[str]:
    yield f"Warning: {event.text}"


@words.register
def _listening(event: Listening) -> Iterator[str]:
    dashboard = f"; the dashboard is at {event.http}/" if event.http else ""
    yield f"Listening for nodes on {event.address}{dashboard}"


@words.register
def _verdict(event: Verdict) -> Iterator[str]:
    side = "above" if event.above else "not above"
    change = "is" if event.cause == "seed" else "is now"
    if event.cause != "seed" and not event.above:
        change, side = "is no longer", "above"
    value = "infinite" if event.value is None else f"about {event.value:.4g}"
    because = ", because the nodes changed" if event.cause == "membership" else ""
    named = "" if event.watch in event.subject else f"{event.watch}: "
    yield f"Verdict: {named}{event.subject} {change} {side} {event.threshold:g} ({value}){because}"


@words.register
def _member(event: MemberChanged) -> Iterator[str]:
    yield f"{event.node} {_MEMBER_CHANGES[event.change]}"


@words.register
def _model(event: ModelBuilt) -> Iterator[str]:
    if event.cause == "membership":
        yield f"Model rebuilt from {event.rows:,} rows because the nodes changed"
    elif event.cause == "seed":
        columns = counted(len(event.columns), "column")
        yield f"First model: {event.rows:,} rows of {columns}, tolerance {event.tolerance:g}"


@words.register
def _alert(event: Alert) -> Iterator[str]:
    yield (
        f"Alert: the fleet moved {event.divergence:.3g} from its model "
        f"(tolerance {event.tolerance:g}); model rebuilt"
    )
    yield from _causes(event)


@words.register
def _incident(event: Incident) -> Iterator[str]:
    if event.cause in _TOLD_BY_OTHER_EVENTS and event.change in ("opened", "closed"):
        yield f"Incident {event.incident} {event.change}: {event.note or event.text}"
        return
    facts = [f"severity {event.severity:.2f}"] * bool(event.severity)
    facts += ["high priority"] * (event.priority == "high") + list(_standing(event))
    within = f" ({', '.join(facts)})" if facts else ""
    yield f"Incident {event.incident} {event.change}: {event.text}{within}"
    if event.change == "closed" or event.quiet:
        return
    if event.cause == "node":
        yield from _columns(event.columns, event.condition == "gaps")
    elif event.cause != "drift":
        yield from _causes(event)
    if event.began and event.time and event.change == "opened":
        earlier_s = (
            datetime.fromisoformat(event.time) - datetime.fromisoformat(event.began)
        ).total_seconds()
        if earlier_s >= 1:
            yield f"{'began':8} {show_duration(round(earlier_s))} earlier"


def _standing(event: Incident) -> Iterator[str]:
    """What has happened to an incident, and what it waits for."""
    if event.calm and event.change not in ("opened", "updated"):
        rows, time_s = event.closes_in_rows or 0, event.closes_in
        yield f"calm, closes in {counted(rows, 'row') if time_s is None else show_duration(time_s)}"
    elif event.waiting_for:
        yield f"it cannot close without {listed(event.waiting_for)}"
    elif event.note and event.note not in ("acknowledged", "muted"):
        yield event.note
    if event.change != "closed":
        yield from ["acknowledged"] * event.acknowledged + ["muted"] * event.muted


@words.register
def _mute(event: Mute) -> Iterator[str]:
    patterns = {"nodes": event.node, "columns": event.column}
    what = " and ".join(f"{kind} {glob}" for kind, glob in patterns.items() if glob != ANY)
    until = datetime.fromisoformat(event.until).astimezone()
    if event.time and until <= datetime.fromisoformat(event.time):
        yield f"No longer muted: {what or 'everything'}"
    else:
        yield f"Muted until {until:%Y-%m-%d %H:%M:%S}: {what or 'everything'}"


@words.register
def _baseline(event: BaselinePinned) -> Iterator[str]:
    yield (
        f"Baseline of {event.watch} pinned from a {event.source} of {event.rows:,} rows: "
        f"drifted above {event.level:.2f}, recovered below {event.clearing_level:.2f}"
    )


@words.register
def _drift(event: Drifted | Recovered) -> Iterator[str]:
    what = "Drifted from" if isinstance(event, Drifted) else "Recovered to"
    yield f"{what} the baseline: severity {event.severity:.2f}, level {event.level:.2f}"


def _columns(columns: list[ColumnShare], gaps: bool = False) -> Iterator[str]:
    for index, column in enumerate(_leading(columns)):
        what = _movement(column)
        if not what and column.expected is not None and column.seen is not None:
            what = ": expected {}, saw {}".format(*_told_apart(column.expected, column.seen))
            if gaps:
                what = f": missing from {column.seen:.0%} of rows, usually {column.expected:.0%}"
        yield f"{'' if index else 'columns':8} {column.name} ({column.share:.0%}){what}"


def _causes(event: Alert | Incident) -> Iterator[str]:
    yield from _columns(event.columns)
    for pair in event.correlations[:1]:
        before, after = pair.correlation
        if abs(after - before) >= 0.02:
            both = " and ".join(pair.columns)
            yield f"{'':8} correlation of {both} {before:.2f} → {after:.2f}"
    if nodes := event.nodes[:_NAMED]:
        yield f"{'nodes':8} " + ", ".join(f"{n.name} ({n.share:.0%})" for n in nodes)


def _leading(columns: list[ColumnShare]) -> list[ColumnShare]:
    """The first few columns, until they explain most of the change."""
    explained = [0.0, *accumulate(column.share for column in columns)]
    return [c for c, before in zip(columns[:_NAMED], explained, strict=False) if before < 0.7]


def _movement(column: ColumnShare) -> str:
    if column.mean is None or column.spread is None:
        return ""
    (mean, new_mean), (spread, new_spread) = column.mean, column.spread
    changes = []
    if abs(new_mean - mean) > 0.02 * spread:
        changes.append(f"mean {_from_to(mean, new_mean)}")
    if abs(new_spread - spread) > 0.01 * spread:
        changes.append(f"spread {_from_to(spread, new_spread)}")
    return f": {', '.join(changes)}" if changes else ": relative to the other columns"


def _from_to(before: float, after: float) -> str:
    return " → ".join(_told_apart(before, after))


def _told_apart(before: float, after: float) -> tuple[str, str]:
    """With just enough digits to tell the two apart."""
    digits = next((d for d in range(4, 17) if f"{before:.{d - 1}g}" != f"{after:.{d - 1}g}"), 17)
    return f"{before:,.{digits}g}", f"{after:,.{digits}g}"


@words.register
def _summary(event: Summary) -> Iterator[str]:
    rows, nodes = event.rows, event.nodes
    yield f"Read {rows:,} rows on {counted(len(nodes), 'node')} in {counted(event.steps, 'step')}"
    if event.rebuilds:
        yield f"{'models':8} rebuilt {counted(event.rebuilds, 'time')}"
    yield (
        f"{'traffic':8} {counted(event.messages, 'message')} "
        f"({event.messages / rows:.2%} of the rows read), {_size(event.bytes)}"
    )
    yield f"{'':8} and {event.overhead_messages:,} more for joining, liveness and replay pacing"
    if clipped := sum(node.clipped_rows for node in nodes):
        yield f"{'clipped':8} {counted(clipped, 'row')}"
    if event.skipped_rows:
        skipped = counted(event.skipped_rows, "row")
        yield f"{'skipped':8} {skipped} with a missing or infinite value"
        by_column: dict[str, int] = {}
        for node in nodes:
            for column, count in node.missing.items():
                by_column[column] = by_column.get(column, 0) + count
        by_node = {node.name: node.skipped_rows for node in nodes if node.skipped_rows}
        for label, counts in (("column", by_column), ("node", by_node)):
            yield f"{'':8} by {label}: {_largest(counts)}"


def _largest(counts: dict[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    rest = f" and {len(ranked) - _NAMED} more" if len(ranked) > _NAMED else ""
    return ", ".join(f"{name} {count:,}" for name, count in ranked[:_NAMED]) + rest


def _size(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.1f} MB" if byte_count >= 1e6 else f"{byte_count / 1e3:.1f} kB"
