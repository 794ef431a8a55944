"""Events in plain words. Each kind of watch words its own."""

from collections import Counter
from collections.abc import Iterator

from eigenwatch.cli.output.status import incident_line, mute_line, period, scoring
from eigenwatch.protocol.events import Event, Listening, MemberChanged, Summary, Warned, to_json
from eigenwatch.protocol.incidents import Backtest, Incident, Mute, cause_lines, column_lines
from eigenwatch.system.phrases import counted, first_of, listed
from eigenwatch.system.times import seconds_of, show_duration
from eigenwatch.watches.kinds import kinds

_LISTED = 10
_ONLY_TEXT = ("log", "notice", "source", "ready")
_TOLD_BY_OTHER_EVENTS = ("threshold", "missing", "stalled")
_MEMBER_CHANGES = {
    "returned": "is back",
    "removed": "was removed",
    "missing": "is missing; the promise covers the other nodes",
}


def words(event: Event) -> Iterator[str]:
    """A headline and its details, or nothing for an event that people need not see."""
    match event:
        case Warned():
            yield f"Warning: {event.text}"
        case Listening():
            dashboard = f"; the dashboard is at {event.http}/" if event.http else ""
            yield f"Listening for nodes on {event.address}{dashboard}"
        case MemberChanged():
            yield f"{event.node} {_MEMBER_CHANGES.get(event.change, event.change)}"
        case Mute():
            yield mute_line(to_json(event))
        case Incident():
            yield from _incident(event)
        case Summary():
            yield from _summary(event)
        case Backtest():
            yield from _backtest(event)
        case _ if event.kind() in _ONLY_TEXT:
            yield to_json(event)["text"]
        case _:
            yield from (line for kind in kinds() for line in kind.words(event))


def _incident(event: Incident) -> Iterator[str]:
    if event.cause in _TOLD_BY_OTHER_EVENTS and event.change != "updated":
        yield f"Incident {event.incident} {event.change}: {event.note or event.text}"
        return
    yield incident_line(to_json(event), event.change)
    if event.change == "closed" or event.quiet:
        return
    if event.cause == "node":
        yield from column_lines(event.columns, event.condition == "gaps")
    elif event.cause != "drift":
        yield from cause_lines(event.columns, event.correlations, event.nodes)
    began_s, now_s = seconds_of(event.began), seconds_of(event.time)
    if event.change == "opened" and began_s is not None and now_s and now_s - began_s >= 1:
        yield f"{'began':8} {show_duration(round(now_s - began_s))} earlier"


def _summary(event: Summary) -> Iterator[str]:
    rows, nodes = event.rows, event.nodes
    messages = event.messages + event.symptom_messages + event.overhead_messages
    size = (event.bytes + event.symptom_bytes + event.overhead_bytes) / 1e3
    yield f"Read {rows:,} rows on {counted(len(nodes), 'node')} in {counted(event.steps, 'step')}"
    if event.rebuilds:
        yield f"{'models':8} rebuilt {counted(event.rebuilds, 'time')}"
    sent = f"{counted(messages, 'message')} ({messages / rows:.2%} of the rows read)"
    yield f"{'traffic':8} {sent}, " + (f"{size / 1e3:,.1f} MB" if size >= 1e3 else f"{size:.1f} kB")
    yield (
        f"{'':8} {event.symptom_messages:,} were for hosts' findings, "
        f"and {event.overhead_messages:,} for joining, liveness and replay pacing"
    )
    alike, by_column = dict[str, list[str]](), Counter[str]()
    for node in nodes:
        by_column.update(node.missing)
        if said := scoring(to_json(node)):
            alike.setdefault(said, []).append(node.name)
    yield from _labelled("unscored", [f"{listed(names)}: {said}" for said, names in alike.items()])
    if event.clipped_rows:
        yield f"{'clipped':8} {counted(event.clipped_rows, 'row')}"
    if event.skipped_rows:
        yield f"{'skipped':8} {counted(event.skipped_rows, 'row')} with a missing or infinite value"
        by_node = Counter({node.name: node.skipped_rows for node in nodes if node.skipped_rows})
        for label, counts in (("column", by_column), ("node", by_node)):
            ranked = [f"{name} {count:,}" for name, count in counts.most_common()]
            yield f"{'':8} by {label}: {first_of(ranked, 3)}"


def _backtest(event: Backtest) -> Iterator[str]:
    known = counted(len(event.outages), "known outage")
    yield f"Caught {event.caught:,} of {known} with {counted(event.incidents, 'incident')}"
    yield f"{'F1':8} {event.f1:.2f}: precision {event.precision:.2f}, recall {event.recall:.2f}"
    if (delay := event.median_delay) is not None:
        dated = isinstance(event.outages[0].start, str)
        typical = show_duration(delay) if dated else counted(round(delay), "row")
        yield f"{'delay':8} {typical} (median)"
    missed = [outage for outage in event.outages if outage.incident is None]
    yield from _labelled(
        "missed", [period(o.start, o.end) + f" on {o.node}" * bool(o.node) for o in missed]
    )
    for label, numbers in (("false", event.false), ("repeats", event.repeats)):
        if named := first_of(list(map(str, numbers)), _LISTED):
            yield f"{label:8} {'incidents' if numbers[1:] else 'incident'} {named}"
    if event.recall < event.precision or not event.incidents:
        yield "A higher --sensitivity may catch more."
    elif event.precision < event.recall:
        yield "A lower --sensitivity may page less."


def _labelled(label: str, lines: list[str]) -> Iterator[str]:
    for index, line in enumerate(lines[:_LISTED]):
        yield f"{'' if index else label:8} {line}"
    if lines[_LISTED:]:
        yield f"{'':8} and {len(lines) - _LISTED:,} more"
