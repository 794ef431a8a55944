"""Events in plain words. Each kind of watch words its own."""

import functools
from collections.abc import Iterator
from datetime import datetime

from eigenwatch.protocol.events import Event, Json, from_json, to_json
from eigenwatch.protocol.events.incidents import ANY, Backtest, Incident, Mute
from eigenwatch.protocol.events.processes import (
    Listening,
    Log,
    MemberChanged,
    Notice,
    SourceOpened,
    Summary,
    Warned,
)
from eigenwatch.protocol.events.wording import cause_lines, column_lines
from eigenwatch.system.durations import show_duration
from eigenwatch.system.phrases import counted, listed
from eigenwatch.watches.kinds import kinds

_NAMED = 3
_LISTED = 10
_TOLD_BY_OTHER_EVENTS = ("threshold", "missing", "stalled")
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
    for kind in kinds():
        yield from kind.words(event)


def open_incident(state: Json) -> str:
    """One line for an entry of `incidents` in the coordinator's status."""
    return next(words(from_json(state).replace(change="is open")))


def scoring(node: Json) -> str:
    """Which of a host's rows its own detectors have not scored, and how long they have to go."""
    parts = []
    for stretch in node["unscored"][-_NAMED:]:
        times = f" ({_period(stretch['start'], stretch['end'])})" if stretch["start"] else ""
        parts.append(f"rows {stretch['first_row']:,} to {stretch['last_row']:,}{times}")
    if node["scoring"] is False:
        parts.append(f"still learning, with {counted(node['rows_left'], 'row')} to go")
        if left_s := node["seconds_left"]:
            parts[-1] += f" (about {show_duration(max(left_s, 1), roughly=True)})"
    return "; ".join(parts)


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
def _member(event: MemberChanged) -> Iterator[str]:
    yield f"{event.node} {_MEMBER_CHANGES[event.change]}"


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
        yield from column_lines(event.columns, event.condition == "gaps")
    elif event.cause != "drift":
        yield from cause_lines(event.columns, event.correlations, event.nodes)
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
    alike: dict[str, list[str]] = {}
    for node in nodes:
        if said := scoring(to_json(node)):
            alike.setdefault(said, []).append(node.name)
    yield from _labelled("unscored", [f"{listed(names)}: {said}" for said, names in alike.items()])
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


@words.register
def _backtest(event: Backtest) -> Iterator[str]:
    yield (
        f"Caught {event.caught:,} of {counted(len(event.outages), 'known outage')} "
        f"with {counted(event.incidents, 'incident')}"
    )
    yield f"{'F1':8} {event.f1:.2f}: precision {event.precision:.2f}, recall {event.recall:.2f}"
    if (delay := event.median_delay) is not None:
        dated = isinstance(event.outages[0].start, str)
        typical = show_duration(delay) if dated else counted(round(delay), "row")
        yield f"{'delay':8} {typical} (median)"
    missed = [outage for outage in event.outages if outage.incident is None]
    yield from _labelled(
        "missed", [_period(o.start, o.end) + f" on {o.node}" * bool(o.node) for o in missed]
    )
    for label, numbers in (("false", event.false), ("repeats", event.repeats)):
        if numbers:
            more = f" and {len(numbers) - _LISTED:,} more" if numbers[_LISTED:] else ""
            noun = "incidents" if numbers[1:] else "incident"
            yield f"{label:8} {noun} {', '.join(map(str, numbers[:_LISTED]))}{more}"
    if event.recall < event.precision or not event.incidents:
        yield "A higher --sensitivity may catch more."
    elif event.precision < event.recall:
        yield "A lower --sensitivity may page less."


def _labelled(label: str, lines: list[str]) -> Iterator[str]:
    for index, line in enumerate(lines[:_LISTED]):
        yield f"{'' if index else label:8} {line}"
    if lines[_LISTED:]:
        yield f"{'':8} and {len(lines) - _LISTED:,} more"


def _period(*ends: str | float) -> str:
    return " to ".join(
        at[:19].replace("T", " ") if isinstance(at, str) else f"row {at:,.0f}" for at in ends
    )
