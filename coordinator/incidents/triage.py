"""Asks each reporter which conditions hold, and hands the answers to the incident table."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TypeVar

from eigenwatch.coordinator.fleet.conditions import FleetReporter
from eigenwatch.coordinator.fleet.member import known
from eigenwatch.coordinator.incidents.attendance import Attendance, Clock
from eigenwatch.coordinator.incidents.rows import Records
from eigenwatch.coordinator.incidents.table import IncidentTable, Source
from eigenwatch.protocol.conditions import Condition, IncidentRules, News, Reporter
from eigenwatch.protocol.events import Event, OnEvent
from eigenwatch.protocol.incidents import Incident
from eigenwatch.protocol.monitor.root_monitor import RootMonitor
from eigenwatch.protocol.wire.codec import Message

T = TypeVar("T")
FLEET: Source = "", "fleet"


class Triage:
    """It takes news in at any time, and acts on it in `advance`, when it knows the time."""

    def __init__(self, attendance: Attendance, emit: OnEvent, stored: Mapping[str, bytes]) -> None:
        self.attendance, self.emit = attendance, emit
        self.clock, self.records = Clock(), Records(stored, emit)
        self.incidents = IncidentTable(self.clock, attendance, emit, self.records)
        self.fleet = FleetReporter(attendance.membership, emit)
        self.listeners: list[Callable[[Message], None]] = []
        """Each hears every message that a node sends to a reporter."""
        self._reporters: dict[str, list[Reporter]] = {}
        self._news: defaultdict[str, list[News]] = defaultdict(list)

    def configure(self, monitors: Mapping[str, RootMonitor], rules: IncidentRules) -> None:
        """A watch's conditions stand while its name has a reporter that speaks for them."""
        self.fleet.monitors, self.incidents.calls.callers = monitors, rules.callers
        self._reporters = {
            name: list(monitor.watch.reporters(_Context(self, monitor, rules.of(name))))
            for name, monitor in monitors.items()
        }
        sources = {FLEET, *((name, r.source) for name, own in self._reporters.items() for r in own)}

        def why(source: Source, condition: Condition) -> str | None:
            if condition.watch and condition.watch not in monitors:
                return f"{condition.watch} is no longer watched"
            return None if source in sources else "the watch has changed"

        self.incidents.drop(why)

    def take(self, watch: str, news: News) -> None:
        """An event of a watch, or a message about it."""
        if watch in self._reporters:
            self._news[watch].append(news)
        if isinstance(news, Message):
            for listener in self.listeners:
                listener(news)
        elif news.kind() == "alert":
            self.incidents.count_rebuild(watch)

    def pin(self) -> list[Event]:
        """Make each present answer its watch's reference, where it can be."""
        return [pin for own in self._reporters.values() for one in own if (pin := one.pin())]

    def dismiss(self, last: Incident) -> Incident:
        """Close an incident, and teach its watch not to report the like."""
        state = self.incidents.dismiss(last)
        for watch, reporters in self._reporters.items():
            for reporter in reporters if self.concerns(state, watch) else ():
                reporter.dismiss(state)
        return state

    def concerns(self, state: Incident, watch: str) -> bool:
        """An incident may spread along calls to the hosts of another group's watch."""
        covers = self.attendance.covers
        return state.watch == watch or any(
            covers(watch, e.node) and not covers(state.watch, e.node) for e in state.episodes
        )

    def advance(self, now: float) -> None:
        self.clock.now = now + self.clock.origin
        news, self._news = self._news, defaultdict(list)
        for watch, reporters in self._reporters.items():
            for reporter in reporters:
                if (conditions := reporter.report(news[watch])) is not None:
                    self.incidents.hold((watch, reporter.source), conditions)
        if self.fleet.has_changed(now):
            self.incidents.hold(FLEET, self.fleet.report(self.incidents.standing(FLEET), now))
        self.incidents.advance()


class _Context:
    def __init__(self, triage: Triage, monitor: RootMonitor, rules: IncidentRules) -> None:
        self._triage, self._monitor, self._watch = triage, monitor, monitor.watch.name
        self._attendance, self._membership = triage.attendance, triage.attendance.membership
        self.rules, self.emit, self.send = rules, triage.emit, self._membership.send_to
        self.collect, self.is_muted = monitor.collect_soon, triage.incidents.mutes.cover
        self.lineup = partial(triage.attendance.lineup, self._watch)
        self.settled = partial(triage.attendance.settled, self._watch)

    @property
    def now(self) -> float:
        return self._triage.clock.now

    @property
    def members(self) -> Collection[str]:
        return known(self._membership.covered(self._monitor.watch))

    @property
    def answer(self) -> Event | None:
        return self._monitor.announcement

    def date_s(self, node: str | None = None) -> float | None:
        return self._triage.clock.calendar(node)

    def is_scoring(self, node: str) -> bool:
        intake = (member := self._membership.members.get(node)) and member.intake(self._watch)
        return bool(intake and intake.readiness and intake.readiness.scoring)

    def all_heard(self) -> bool:
        return all(self._attendance.is_heard(name, self._watch) for name in self.members)

    def standing(self, source: str) -> list[Condition]:
        return self._triage.incidents.standing((self._watch, source))

    def dismissed(self) -> list[Incident]:
        return [
            s for s in self._triage.incidents.dismissed if self._triage.concerns(s, self._watch)
        ]

    def kept(self, source: str, kind: type[T]) -> T | None:
        return self._triage.records.get(f"{source} of {self._watch}", kind, None)

    def keep(self, source: str, state: object) -> None:
        self._triage.records.put(f"{source} of {self._watch}", state)
