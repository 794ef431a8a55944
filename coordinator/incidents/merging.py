"""Reconciling the table with what receivers have heard from elsewhere: a lost past, or a peer."""

from collections.abc import Iterable, Sequence

from eigenwatch.coordinator.incidents.rows import Entry, Row
from eigenwatch.coordinator.incidents.table import IncidentTable, closing, cut_short
from eigenwatch.coordinator.incidents.triage import Triage
from eigenwatch.protocol.events.incidents import Incident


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
    """Take in the incidents that a peer has `told` of, unknown to this coordinator."""
    table, latest = triage.incidents, {event.incident: event for event in told}
    theirs = {row.state.incident: row for row in rows if row.state.incident in latest}
    lasting = [entry for entry in entries if entry.incident in theirs and entry.state != "cleared"]
    opened = {event.incident for event in told if event.change == "opened"}
    for number, last in latest.items():
        table.reserve(number)
        own = [entry for entry in lasting if entry.incident == number]
        ours = table.rows.get(number)
        hidden = ours is not None and ours.state.dismissed
        twins = _adopt(table, theirs[number], own) if number in theirs and not hidden else set()
        if last.dismissed:
            alike = [table.rows[n] for n in twins | {number} if n in table.rows]
            seen = {entry.condition.key for entry in own}
            for each in alike:
                if each.state.dismissed or all(e.condition.key in seen for e in each.lasting()):
                    triage.dismiss(each.state.replace(dismissed=False))
                else:  # it has more in it here than the person saw there
                    _tell_again(table, each)
            if not alike:
                triage.dismiss(last.replace(dismissed=False))
        elif not hidden and (row := table.rows.get(number)):
            row.sent = row.sent or int(bool(last.since))
            row.state = row.state.replace(since=row.state.since or last.since)
            row.recorded = 0, 0.0  # so that its latest event is this coordinator's
            # One of the two has said that it is over.
            if last.change == "closed" or (ours is None and number not in opened):
                _tell_again(table, row)
        elif last.change != "closed":
            note = f"it is the same as incident {min(twins)}" if twins else None
            triage.emit(closing(last, note, quiet=not last.since, early=True))
            for twin in twins:  # or a receiver that knows alerts by their labels takes both as over
                _tell_again(table, table.rows[twin])


def _adopt(table: IncidentTable, row: Row, entries: Sequence[Entry]) -> set[int]:
    """Returns the incidents that already have some of these conditions."""
    twins = set()
    for entry in entries:
        if twin := table.find(entry):
            twins.add(twin.incident)
            if entry.acknowledged and not twin.acknowledged:
                twin.acknowledged, twin.told = True, entry.told
                table.touch(twin)
            continue
        table.rows.setdefault(row.state.incident, row)
        # It stands until its hosts can be heard here, and say otherwise.
        note = "it is over, as the other coordinator sees it"
        entry.state, entry.ending = "unheard", cut_short(entry.condition, note)
        table.add(entry)
    return twins


def _tell_again(table: IncidentTable, row: Row) -> None:
    row.sent = min(row.sent, 1)
    for entry in row.lasting() if not row.state.dismissed else ():
        entry.told = None
        table.touch(entry)
