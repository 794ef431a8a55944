"""The one lifecycle of every incident. Events are this table's output, and never its memory."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from eigenwatch.coordinator.incidents import paging
from eigenwatch.coordinator.incidents.attendance import Attendance, Clock
from eigenwatch.coordinator.incidents.description import describe, ill_hosts
from eigenwatch.coordinator.incidents.grouping import Calls, incident_for, topic_of
from eigenwatch.coordinator.incidents.mutes import Mutes
from eigenwatch.coordinator.incidents.rows import Entry, Records, Row
from eigenwatch.protocol.conditions import MOVES, NAMED, ROWS, Condition, Key
from eigenwatch.protocol.events import Json, Notice, OnEvent, to_json
from eigenwatch.protocol.incidents import INCIDENT, Alerting, Evidence, Incident
from eigenwatch.system.phrases import listed, told_apart

Source = tuple[str, str]
DISMISSALS_KEPT = 200
_LEADERS = 3
_CLEARED_KEPT = 1_000
_RECORDED_SINGLY = 16
"""A larger incident has an event each time that it grows by this part of itself."""


class IncidentTable:
    def __init__(
        self, clock: Clock, attendance: Attendance, emit: OnEvent, records: Records
    ) -> None:
        self._clock, self._attendance, self._emit, self._records = clock, attendance, emit, records
        self._number = records.get("number", int, 0)
        self.mutes = Mutes(clock.date, emit, records)
        self.dismissed = records.get("dismissed", list[Incident], [])
        """For the pooled model to learn from, and for hosts that were away."""
        rows = sorted(records.all("incident ", Row), key=lambda row: row.state.incident)
        self.rows = {row.state.incident: row for row in rows}
        self._by_source: defaultdict[Source, dict[Key, Entry]] = defaultdict(dict)
        self._by_node: defaultdict[str, dict[Key, Entry]] = defaultdict(dict)
        self._due = dict.fromkeys(self.rows, -math.inf)
        """When each row must next be reviewed, if the members and the mutes stay as they are."""
        for entry in records.all("condition ", Entry):
            if entry.incident in self.rows:
                self.add(entry)
        self._reviewed: object = None
        self.parity: int | None = None
        """Each of a pair takes only odd numbers or only even, in case both are active."""
        self.calls = Calls(lambda host: attendance.labels(host, "").get("group", ""))
        self._charts: dict[int, Evidence] = {}

    def states(self) -> list[Incident]:
        """The open incidents, with their present figures."""
        return [self._present(row) for row in self._open()]

    def alerts(self) -> Iterator[Alerting]:
        """All that is firing. Conditions that share an alert each give it, the worst last."""
        for row in (row for row in self._open() if row.sent):
            for entry in sorted(row.lasting(), key=lambda entry: entry.condition.severity):
                own = entry.condition
                columns = sorted(own.columns, key=lambda column: column.name != own.column)
                yield from (Alerting(labels, row.state, columns) for labels in entry.alerts)

    def standing(self, source: Source) -> list[Condition]:
        return [e.condition for e in self._by_source[source].values() if e.state == "holds"]

    def hold(self, source: Source, conditions: Iterable[Condition]) -> None:
        """Take all that a source says. What it said before and now leaves out seems to be over."""
        entries = self._by_source[source]
        unsaid = {key for key, entry in entries.items() if entry.state == "holds"}
        for condition in conditions:
            unsaid.discard(key := condition.key)
            entry = entries.get(key)
            if condition.over:
                self._end(entry, condition)
            elif entry is None:
                self._admit(source, condition)
            elif entry.condition is not condition or entry.state != "holds":
                entry.take(condition)
                entry.state, entry.ending = "holds", None
                if self.rows[entry.incident].state.dismissed and paging.is_much_worse(entry):
                    self._remove(entry)
                    self._admit(source, condition)
                else:
                    self.touch(entry)
        for key in sorted(unsaid):
            self._end(entries[key], None)

    def drop(self, why: Callable[[Source, Condition], str | None]) -> None:
        """End the conditions for which `why` gives a reason, since nothing speaks for them now."""
        for entry in (entry for row in self.rows.values() for entry in row.lasting()):
            if note := why(entry.source, entry.condition):
                self._clear(entry, cut_short(entry.condition, note))

    def count_rebuild(self, watch: str) -> None:
        for row in self._open():
            if row.state.watch == watch and row.topic == MOVES:
                row.state = row.state.replace(alerts=row.state.alerts + 1)
                self._records.put(row.name, row)

    def acknowledge(self, number: int, taken: bool = True) -> Incident:
        """It covers the conditions that hold now, and they are no news until much worse.

        If it is not `taken` after all, they are news again.
        """
        row = self.rows[number]
        for entry in row.lasting():
            if entry.acknowledged != taken:
                entry.acknowledged, entry.told = taken, entry.condition.severity if taken else None
                self.touch(entry)
        self._review(row)
        return self._present(row)

    def dismiss(self, last: Incident) -> Incident:
        """`last` is the latest that is known of it, be it open or long closed."""
        row = self.rows.get(last.incident)
        state = row.state if row else last
        if state.dismissed:
            return state
        state = closing(state, "dismissed", quiet=not (row and row.sent), early=bool(row))
        state = state.replace(dismissed=True, ongoing=bool(row), hosts=[])
        if row:
            row.state = state
            for entry in row.lasting():
                entry.told = entry.condition.severity
                self.touch(entry)
        self.dismissed = [*self.dismissed[1 - DISMISSALS_KEPT :], state]
        self._records.put("dismissed", self.dismissed)
        self._emit(state)
        return state

    def reserve(self, number: int) -> None:
        """Numbers up to this one have been used."""
        if number > self._number:
            self._number = number
            self._records.put("number", number)

    def find(self, like: Entry) -> Entry | None:
        return self._by_source[like.source].get(like.condition.key)

    def advance(self) -> None:
        self.mutes.expire()
        surroundings = self._attendance.membership.revision, self.mutes.in_force
        changed, self._reviewed = surroundings != self._reviewed, surroundings
        for row in list(self.rows.values()):
            if changed or self._due[row.state.incident] <= self._clock.now:
                self._review(row)

    def _open(self) -> Iterator[Row]:
        return (row for row in self.rows.values() if row.recorded and not row.state.dismissed)

    def _admit(self, source: Source, condition: Condition) -> None:
        now, had = self._clock.now, self._by_node[condition.node].values()
        beside = [(self.rows[e.incident], e.condition) for e in had if e.state != "cleared"]
        row = incident_for(condition, self.rows.values(), beside, now, self.calls)
        if row is None:
            self.reserve(self._number + 1 + (self._number % 2 == self.parity))
            about = condition.watch, condition.cause or condition.kind, 0.0, "", 0
            state = Incident(self._number, "opened", *about, condition.columns, [], [])
            began = condition.began or self._clock.date(condition.node)
            state = state.replace(began=began, ended=condition.ended)
            row = self.rows[self._number] = Row(state, topic_of(condition), now, now)
        row.joined_at = now
        self.add(Entry(row.state.incident, source, condition))

    def add(self, entry: Entry) -> None:
        for entries in self._indexes(entry):
            entries[entry.condition.key] = entry
        self.touch(entry)

    def _remove(self, entry: Entry) -> None:
        for entries in self._indexes(entry):
            del entries[entry.condition.key]
        if not self._by_node[entry.condition.node]:
            del self._by_node[entry.condition.node]
        self._records.put(entry.name, None)
        self._due[entry.incident] = -math.inf

    def _indexes(self, entry: Entry) -> tuple[dict[Key, Entry], ...]:
        row = self.rows[entry.incident]
        return row.entries, self._by_source[entry.source], self._by_node[entry.condition.node]

    def touch(self, entry: Entry) -> None:
        self._records.put(entry.name, entry)
        self._due[entry.incident] = -math.inf

    def _end(self, entry: Entry | None, ending: Condition | None) -> None:
        """A host's own word is final, and so is a reason. All else waits for the witnesses."""
        if entry is None or entry.state == "cleared":
            return
        if ending and (ending.node or ending.note):
            self._clear(entry, ending)
        else:
            entry.state, entry.ending = "unheard", ending
            self.touch(entry)

    def _clear(self, entry: Entry, ending: Condition | None) -> None:
        entry.take(ending or entry.condition)
        entry.state, entry.ending = "cleared", None
        self.touch(entry)

    def _review(self, row: Row) -> None:
        number, before = row.state.incident, row.state
        touched = self._due[number] == -math.inf
        stored = row.state, row.sent, row.waited, row.witnesses
        waiting, due = self._confirm_endings(row)
        lasting = row.lasting()
        for entry in lasting:
            muted = self.mutes.cover(entry.condition)
            renewed = entry.acknowledged and paging.is_much_worse(entry)
            if renewed:
                entry.acknowledged, entry.told = False, None
            if renewed or muted != entry.muted:
                entry.muted = muted
                self.touch(entry)
        if not before.dismissed and row.entries:
            described, lead = describe(row, len(self._attendance.members), self.calls)
            labels = before.labels
            if not row.sent:  # a receiver routes its end as it routed its beginning
                labels = self._attendance.labels(lead.node, lead.watch)
            row.state = described.replace(waiting_for=waiting[:NAMED], labels=labels)
            due = min(due, self._announce(row, before) if lasting or not row.recorded else due)
            self._show_chart(number, row.entries[lead.key].chart)
        cleared = [entry for entry in row.entries.values() if entry.state == "cleared"]
        if not lasting and not before.dismissed:
            self._close(row, cleared)
        for entry in cleared[: -_CLEARED_KEPT if lasting and not before.dismissed else None]:
            self._remove(entry)
        self._due[number] = due
        if not lasting:
            del self.rows[number], self._due[number]
            self._charts.pop(number, None)
            self._records.put(row.name, None)
        elif touched or stored != (row.state, row.sent, row.waited, row.witnesses):
            self._records.put(row.name, row)

    def _confirm_endings(self, row: Row) -> tuple[list[str], float]:
        """A host that is gone or starved is never mistaken for a recovery.

        Returns the hosts without which the incident cannot close, and when to look again.
        """
        attendance, now, lasting = self._attendance, self._clock.now, row.lasting()
        absent, waiting, due = list[str](), set[str](), math.inf
        for watch in [entry.condition.watch for entry in lasting if not entry.condition.node][:1]:
            gone = {name for name in row.witnesses if not attendance.covers(watch, name)}
            gone = {name for name in gone if not attendance.may_return(name)}
            row.left = sorted({*row.left, *gone})[:NAMED]
            row.witnesses = (row.witnesses - gone).union(attendance.lineup(watch))
            absent = [name for name in row.witnesses if not attendance.is_heard(name, watch)]
            # One that has returned is in the answer only after the next collection.
            row.waited = bool(absent) or (row.waited and not attendance.settled(watch))
            due = now if row.waited and not absent else due
        for entry in lasting:
            condition, node = entry.condition, entry.condition.node
            if entry.state == "holds" and condition.until is not None:
                if now < condition.until:
                    due = min(due, condition.until)
                else:
                    self._end(entry, condition if node else None)
            unheard = entry.state == "unheard"
            if entry.state == "cleared" or attendance.may_return(node):
                continue
            if node and not attendance.covers(condition.watch, node):
                left = "its group" if node in attendance.members else "the fleet"
                self._clear(entry, cut_short(condition, f"{node} left {left}"))
            elif unheard and (
                attendance.is_heard(node, condition.watch) if node else not row.waited
            ):
                self._clear(entry, entry.ending or _forgotten(condition))
            elif condition.watch:
                hosts = [node] if node else absent
                waiting.update(name for name in hosts if attendance.is_awaited(name, unheard))
        return sorted(waiting), due

    def _announce(self, row: Row, before: Incident) -> float:
        """Emit its state if that has changed enough. Returns when it may next be news."""
        state, now = row.state, self._clock.now
        rose = (before.priority, state.priority) == ("low", "high") and not state.muted
        if rose:
            for entry in row.lasting():
                entry.acknowledged = False
            state = row.state = state.replace(acknowledged=False)
        for entry in paging.give_alerts(row, self._attendance.labels):
            entry.told = None
            self.touch(entry)
        taken_on = state.acknowledged > before.acknowledged and state.alertname == INCIDENT
        row.sent_at = min(row.sent_at, now)  # the clock may have been set back across a restart
        news = rose or (taken_on and bool(row.sent)) or paging.news_due(row) <= now
        if news:
            row.sent, row.sent_at = row.sent + 1, now
            state = row.state = state.replace(since=state.since or self._clock.date())
            for entry in (entry for entry in row.lasting() if not entry.muted):
                if entry.told is None or not entry.acknowledged:
                    entry.told = entry.condition.severity
                    self.touch(entry)
        count, severity = row.recorded or (0, 0.0)
        note = _turn_of_events(state, before) if row.recorded else None
        grown = len(row.entries) - count > count // _RECORDED_SINGLY
        led, leads = ([node.name for node in one.nodes[:_LEADERS]] for one in (before, state))
        if news or note or grown or led != leads or state.severity > paging.WORSE * severity:
            row.state = state.replace(change="updated" if row.recorded else "opened")
            row.recorded = len(row.entries), state.severity
            self._emit(self._present(row).replace(note=note, quiet=not news))
        return paging.news_due(row)

    def _show_chart(self, number: int, chart: Evidence | None) -> None:
        if chart and chart != self._charts.get(number):
            self._charts[number] = chart
            self._emit(chart.replace(incident=number))

    def _close(self, row: Row, cleared: list[Entry]) -> None:
        notes = list(dict.fromkeys(filter(None, (entry.condition.note for entry in cleared))))
        notes += [f"{listed(row.left)} left the fleet"] if row.left and not notes else []
        state = closing(row.state, "; ".join(notes[:NAMED]) or None, quiet=not row.sent)
        self._emit(state.replace(ended=state.ended or self._clock.date(), hosts=ill_hosts(row)))

    def _present(self, row: Row) -> Incident:
        """Calm is when only time, or more calm rows, stand between it and its close."""
        now, conditions = self._clock.now, [entry.condition for entry in row.lasting()]
        state = row.state.replace(hosts=ill_hosts(row))
        if state.waiting_for or not conditions:
            return state
        if all(c.until is not None and c.until - now < 2 * (c.span or 0) for c in conditions):
            left = max(condition.until or 0 for condition in conditions) - now
            return state.replace(calm=True, closes_in=round(max(left, 0.0), 3))
        return state.replace(calm=state.closes_in_rows is not None)


def cut_short(condition: Condition, note: str) -> Condition:
    return condition.replace(note=note, event=condition.event and to_json(Notice(note)))


def _forgotten(finding: Condition) -> Condition | None:
    """A host says how each of its findings ends. One that it only leaves out is no recovery."""
    if not finding.node or finding.span is None or finding.topic == ROWS:  # gaps show by themselves
        return None
    note = f"{finding.node} has restarted or lost track of this, so it may not be over"
    for column in finding.columns[:1]:
        if column.expected is not None and column.seen is not None:
            before, after = told_apart(column.expected, column.seen)
            note += f": {column.name} was {before}, and last {after}"
    return finding.replace(note=note)


def closing(state: Incident, note: str | None, quiet: bool, early: bool = False) -> Incident:
    """If it is `early`, the verdict or the loss that told of it would say the opposite."""
    if early and state.alertname != INCIDENT:
        state = state.replace(body=to_json(Notice(f"{state.text}: {note}")))
    passing: Json = {"id": None, "time": None, "closes_in_rows": None, "waiting_for": []}
    return state.replace(change="closed", note=note, quiet=quiet, **passing)


def _turn_of_events(state: Incident, before: Incident) -> str | None:
    if state.acknowledged > before.acknowledged:
        return "acknowledged"
    if state.muted != before.muted:
        return "muted" if state.muted else "no longer muted"
    if state.waiting_for and state.waiting_for != before.waiting_for:
        return f"it cannot close without {listed(state.waiting_for)}"
    if before.waiting_for and not state.waiting_for:
        return f"no longer waiting for {listed(before.waiting_for)}"
    return None
