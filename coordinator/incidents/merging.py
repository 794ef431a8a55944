"""Reconciling the table with what receivers have heard from elsewhere: a lost past, or a peer."""

from collections.abc import Iterable, Sequence

from eigenwatch.coordinator.incidents.rows import Entry, Row
from eigenwatch.coordinator.incidents.table import IncidentTable, closing, cut_short
from eigenwatch.coordinator.incidents.triage import Triage
from eigenwatch.protocol.conditions import MUCH_WORSE
from eigenwatch.protocol.incidents import Incident


def recover(triage: Triage, firing: Iterable[Incident]) -> None:
    """Receivers may have heard anything, so all that is open is news, and all else ends."""
    table = triage.incidents
    note = "the coordinator's store has lost this; if it holds, it will come again"
    for told in (told for told in firing if told.incident not in table.rows):
        triage.emit(closing(told, note, quiet=False, early=True))
    for row in table.rows.values():
        _tell_again(table, row)


def merge(
    triage: Triage, told: Sequence[Incident], rows: Iterable[Row], entries: Iterable[Entry]
) -> None:
    """Take in a peer's table, and what it has `told` since the two last agreed.

    Whatever the peer may have said to a receiver, this coordinator has the last word. That
    includes old news, which the peer may have been late to deliver.
    """
    table, latest = triage.incidents, {event.incident: event for event in told}
    theirs = {row.state.incident: row for row in rows}
    for entry in (e for e in entries if e.incident in theirs and e.state != "cleared"):
        theirs[entry.incident].entries[entry.condition.key] = entry
    closed = {event.incident for event in told if event.change == "closed"}
    firing = {n: row.state for n, row in theirs.items() if row.sent and not row.state.dismissed}
    for number, last in (firing | latest).items():
        table.reserve(number)
        ours, own = table.rows.get(number), theirs[number].lasting() if number in theirs else []
        twins = {twin.incident for twin in map(table.find, own) if twin} - {number}
        if own and number in latest and not (ours and ours.state.dismissed):
            _adopt(table, theirs[number])
        row = table.rows.get(number)
        if last.dismissed:
            for each in [table.rows[n] for n in sorted({number, *twins} & table.rows.keys())]:
                _dismiss_as_seen(triage, each, own)
            if not (row or twins):
                triage.dismiss(last.replace(dismissed=False))
        elif row is None or row.state.dismissed:
            if last.change != "closed":
                note = f"it is the same as incident {min(twins)}" if twins else "it is over"
                state = next((s for s in table.dismissed if s.incident == number), last)
                triage.emit(closing(state, note, quiet=not last.since, early=True))
                for twin in twins:  # or a receiver that knows alerts by labels takes both as over
                    _tell_again(table, table.rows[twin])
        elif number in latest:
            row.sent = row.sent or int(bool(last.since))
            row.state = row.state.replace(since=row.state.since or last.since)
            row.recorded = 0, 0.0  # so that its latest event is this coordinator's
            if ours is None or number in closed:  # one of the two may have said that it is over
                _tell_again(table, row)


def _adopt(table: IncidentTable, row: Row) -> None:
    """Each condition that is new here stands until its hosts can be heard, and say otherwise."""
    entries, row.entries = row.entries.values(), {}
    for entry in entries:
        if (twin := table.find(entry)) is None:
            table.rows.setdefault(entry.incident, row)
            note = "it is over, as the other coordinator sees it"
            entry.state, entry.ending = "unheard", cut_short(entry.condition, note)
            table.add(entry)
        elif entry.acknowledged and not twin.acknowledged:
            twin.acknowledged, twin.told = True, entry.told
            table.touch(twin)


def _dismiss_as_seen(triage: Triage, row: Row, dismissed: Sequence[Entry]) -> None:
    """It stays if it has more in it, or much worse, than the person saw at the peer."""
    seen, lasting = {entry.condition.key: entry.told or 0.0 for entry in dismissed}, row.lasting()
    if row.state.dismissed:
        triage.dismiss(row.state)
    elif all(e.condition.severity <= MUCH_WORSE * seen.get(e.condition.key, -1) for e in lasting):
        triage.dismiss(row.state)
        for entry in lasting:
            entry.told = seen[entry.condition.key]
    else:
        _tell_again(triage.incidents, row)


def _tell_again(table: IncidentTable, row: Row) -> None:
    row.sent = min(row.sent, 1)
    for entry in row.lasting() if not row.state.dismissed else ():
        entry.told = None
        table.touch(entry)
