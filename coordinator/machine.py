"""The whole coordinator as a pure state machine. The daemon and the simulator both run this."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from eigenwatch.coordinator.fleet.conditions import FEEDER
from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.coordinator.fleet.remarks import advice
from eigenwatch.coordinator.fleet.side_links import SideLinks
from eigenwatch.coordinator.fleet.tree import Tree
from eigenwatch.coordinator.incidents.attendance import Attendance
from eigenwatch.coordinator.incidents.merging import recover
from eigenwatch.coordinator.incidents.triage import Triage
from eigenwatch.protocol import limits
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.protocol.events import Event, Warned
from eigenwatch.protocol.incidents import Incident
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.monitor.root_monitor import Answer, Root, RootMonitor
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.tree import (
    Expecting,
    HostNews,
    Join,
    Leave,
    Lost,
    NodeNews,
    Refusal,
    Settings,
    Severed,
    Status,
)
from eigenwatch.protocol.wire.codec import Message, WatchMessage
from eigenwatch.protocol.wire.forms import encode_record, to_stored
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.system.errors import InputError

PROFILE = "profile of "
_MOST_SETTINGS_BYTES = limits.MAX_FRAME_BYTES - 4_096
_COLLECTION_TICKS = 3 * limits.TICKS_PER_TIMEOUT
_MOST_DOUBLINGS = 4


@dataclass(frozen=True, slots=True)
class Fleet:
    settings: Settings
    fanout: int = 16
    expected_nodes: int = 1
    """The first model waits for this many, but no longer than the warm-up."""
    incidents: IncidentRules = field(default_factory=IncidentRules)
    forget_after_s: float = math.inf
    """How long a node stays missing."""
    by_group: bool = False
    """Whether each group gets its own copy of a watch that names none."""

    def __post_init__(self) -> None:
        if not 1 <= self.fanout <= limits.MAX_FANOUT:
            raise InputError(f"the fanout must be 1 to {limits.MAX_FANOUT}, not {self.fanout}")
        if not 1 <= self.expected_nodes <= limits.MAX_NODES:
            raise InputError(f"a fleet has 1 to {limits.MAX_NODES:,} nodes")
        if (size := len(encode_record(self.settings))) > _MOST_SETTINGS_BYTES:
            raise InputError(
                f"the watches take {size:,} bytes to describe; the most is {_MOST_SETTINGS_BYTES:,}"
            )

    @property
    def columns(self) -> list[str]:
        return sorted({label for watch in self.settings.watches for label in watch.labels})

    def for_groups(self, groups: Collection[str]) -> "Fleet":
        if not self.by_group:
            return self
        watches, references = [], dict(self.incidents.references)
        for watch in self.settings.watches:
            if watch.group is not None:
                watches.append(watch)
                continue
            for group in sorted(groups) or [""]:
                name = f"{watch.name}/{group}" if group else watch.name
                watches.append(watch.replace(name=name, group=group))
                if watch.name in references:
                    references[name] = references[watch.name]
        settings = self.settings.replace(watches=tuple(watches))
        rules = replace(self.incidents, references=references)
        return replace(self, settings=settings, incidents=rules)

    def succeeded(self, successors: Mapping[bytes, Watch]) -> "Fleet":
        watches = tuple(successors.get(to_stored(watch), watch) for watch in self.settings.watches)
        return replace(self, settings=self.settings.replace(watches=watches))


@dataclass(frozen=True, slots=True)
class Resumption:
    """What a coordinator kept from before a restart."""

    members: Mapping[str, Member] = field(default_factory=dict)
    answers: Mapping[str, Answer] = field(default_factory=dict)
    """By the name of their watch."""
    successors: Mapping[bytes, Watch] = field(default_factory=dict)
    records: Mapping[str, bytes] = field(default_factory=dict)
    """The incident table, and what its reporters keep."""
    last_number: int = 0
    lost: Sequence[Incident] | None = None
    """Set if the store has lost its latest history: what receivers may take to be firing."""


def groups_of(members: Mapping[str, Member]) -> set[str]:
    return {member.profile.group for member in members.values()}


class Service(Protocol):
    """Another job of the coordinator that shares its link."""

    @property
    def accepts(self) -> tuple[type[Message], ...]: ...

    @property
    def deadline_s(self) -> float: ...

    def receive(self, sender: str | None, route: Route, message: Message, now_s: float) -> None:
        """`sender` is the child whose channel it came by, if any."""

    def advance(self, now_s: float) -> None: ...


class CoordinatorMachine:
    def __init__(
        self,
        fleet: Fleet,
        session: int,
        resumption: Resumption | None = None,
        tree: Tree | None = None,
    ) -> None:
        """`session` must lie far from that of any earlier coordinator of these nodes."""
        resumption = resumption or Resumption()
        self._configured = fleet
        self.successors = dict(resumption.successors)
        """The watches that run in place of configured ones, by the stored forms of those."""
        self._groups = groups_of(resumption.members)
        self.fleet = fleet = fleet.for_groups(self._groups).succeeded(self.successors)
        self.board = Switchboard()
        self.emit = self.board.emit
        self.services: list[Service] = []
        self.posted: dict[type[Message], Callable[[Route, Any], None]] = {Join: self._admit}
        """What takes each message that comes outside any channel."""
        tree = tree or Tree(fleet.fanout)
        self.membership = membership = Membership(fleet.settings, tree, session, self.board)
        membership.members |= resumption.members
        self.posted[Leave], self._side_links = membership.leave, SideLinks(membership)
        attendance = Attendance(membership, self._is_settled)
        self.triage = Triage(attendance, self.emit, resumption.records)
        membership.keep_profile = lambda name, kept: self.triage.records.put(PROFILE + name, kept)
        self._advised, self._advised_at = set[tuple[str, str]](), (0, 0)
        self._root = Root(session, self.board.tell, self._announce, self._side_links.introduce)
        self.monitors: dict[str, RootMonitor] = {}
        """By the name of their watch."""
        self._start_monitors(resumption.answers)
        self.triage.incidents.reserve(resumption.last_number)
        if resumption.lost is not None:
            recover(self.triage, resumption.lost)
        self.passive = False
        """Set on a standby, which may page but has no fleet to keep."""
        self._to_regroup: list[RootMonitor] = []
        self._review_due = False
        self._stuck: dict[tuple[str, int], int] = {}
        self._restarts = 0
        self._next_tick_s = 0.0
        self._expect_until_s = math.inf
        self._wait_until_s: WeakKeyDictionary[RootMonitor, float] = WeakKeyDictionary()

    @property
    def deadline_s(self) -> float:
        return min(self.upkeep_s, self.timers_s)

    @property
    def upkeep_s(self) -> float:
        """When liveness or a service next needs a turn."""
        return min([self._next_tick_s, *(service.deadline_s for service in self.services)])

    @property
    def timers_s(self) -> float:
        """The next protocol timer. The network is not quiet while any is pending."""
        return min((monitor.deadline_s for monitor in self.monitors.values()), default=math.inf)

    @property
    def state(self) -> str:
        """`ok` only while the promise covers every member, as far as is known."""
        monitors = self.monitors.values()
        intakes = [i for member in self.membership.present() for i in member.intakes.values()]
        starved = self.triage.fleet.holds(FEEDER) or any(intake.fault for intake in intakes)
        if starved or self.membership.named(Presence.MISSING) or self.triage.fleet.coverage.lacking:
            return "degraded"
        if any(m.answer is None for m in monitors) or not all(i.ready for i in intakes):
            return "warming"
        unsettled = self._to_regroup or self.membership.named(Presence.EXPECTED)
        if unsettled or any(monitor.collecting for monitor in monitors):
            return "checking"
        idle = bool(intakes) and all(intake.idle for intake in intakes)
        return "warming" if idle or any(monitor.empty for monitor in monitors) else "ok"

    def reconfigure(self, fleet: Fleet) -> None:
        """Take new settings.

        Nodes learn settings with their places, so they are all placed again, as after a restart.
        A watch that has not changed keeps its answer, and one that reads the same rows its windows.
        """
        configured, fleet = fleet, fleet.for_groups(self._groups)
        by_name, successors = {w.name: w for w in fleet.settings.watches}, {}
        for key, successor in self.successors.items():
            if not (watch := by_name.get(successor.name)) or to_stored(watch) == key:
                successors[key] = successor
            elif heir := watch.inherit(successor):
                successors[to_stored(watch)] = heir
        fleet, self.successors = fleet.succeeded(successors), successors
        if len({(encode_record(one.settings), one.fanout) for one in (fleet, self.fleet)}) > 1:
            self.membership.place_again(fleet.settings, Tree(fleet.fanout))
        self._configured, self.fleet = configured, fleet
        self._start_monitors({})
        self._note_changes()

    def survey_again(self) -> list[str]:
        """Let the watches whose reference is the fleet's own take the present windows instead."""
        if names := [watch.name for watch in self.successors.values()]:
            self.successors = {}
            self.reconfigure(self._configured)
        return names

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        sender, messages = self.board.receive(route, data)
        for message in messages:
            with self.board.dropping():
                self._dispatch(sender, route, message, now_s)

    def advance(self, now_s: float) -> Effects:
        if not self.passive:
            self.keep_fleet(now_s)
            self.monitor(now_s)
        self.triage.advance(now_s)
        return self.finish_turn(now_s)

    def keep_fleet(self, now_s: float) -> None:
        if now_s >= self._next_tick_s:
            self._next_tick_s = now_s + self.fleet.settings.tick_s
            self._tick()
        if self._configured.by_group and self._groups != groups_of(self.membership.members):
            self._groups = groups_of(self.membership.members)
            self.reconfigure(self._configured)
        self.membership.advance()
        self._note_changes()

    def monitor(self, now_s: float) -> None:
        for monitor in self.monitors.values():
            with self.board.dropping():
                monitor.check(now_s)
        if self._review_due and self._may_regroup(now_s):
            self._regroup(now_s)
        if ruled := {m.watch.name: m.successor for m in self.monitors.values() if m.successor}:
            watches = self._configured.for_groups(self._groups).settings.watches
            self.successors |= {to_stored(w): ruled[w.name] for w in watches if w.name in ruled}
            self.reconfigure(self._configured)
        # A collection or a roll call already costs a visit to every node.
        visits = sum(m.collections for m in self.monitors.values()), self.membership.roll
        if visits[0] and visits != self._advised_at:
            self._advised_at = visits
            for watch in self.monitors:
                for notice in advice(self.membership.members, self._advised, watch):
                    self.emit(notice)

    def finish_turn(self, now_s: float) -> Effects:
        for service in self.services:
            service.advance(now_s)
        return self.board.flush()

    def stop(self) -> Effects:
        """Tell the nodes at once, and spare them a timeout."""
        for child in self.membership.tree.children():
            self.board.close(child)
        return Effects(sends=self.board.flush().sends)

    def _start_monitors(self, answers: Mapping[str, Answer]) -> None:
        running, self.monitors = self.monitors, {}
        for number, watch in enumerate(self.fleet.settings.watches):
            monitor = running.get(watch.name)
            if monitor is None or encode_record(monitor.watch) != encode_record(watch):
                monitor = RootMonitor(number, watch, self._root, answers.get(watch.name))
            monitor.number, monitor.watch, self.monitors[watch.name] = number, watch, monitor
        self.triage.configure(self.monitors, self.fleet.incidents)
        self.triage.fleet.coverage.expected = self.fleet.expected_nodes

    def _is_settled(self, watch: str) -> bool:
        monitor = self.monitors[watch]
        return not (self.membership.changed or monitor.collecting or monitor in self._to_regroup)

    def _announce(self, event: Event) -> None:
        self.emit(event)
        self.triage.take(getattr(event, "watch", ""), event)

    def _dispatch(self, sender: str | None, route: Route, message: Message, now_s: float) -> None:
        if sender and isinstance(message, NodeNews):
            self.membership.check_branch(sender, message.name)
        if sender and isinstance(message, WatchMessage):
            self.monitors[self.fleet.settings.name_of(message.watch)].receive(sender, message)
        elif sender and isinstance(message, Status):
            self.membership.report(message)
        elif sender and isinstance(message, HostNews):
            if message.name in self.membership.members:
                self.triage.take(message.watch, message)
        elif sender and isinstance(message, Lost):
            self.membership.lose(message)
        elif sender and isinstance(message, Expecting):
            self.membership.expecting(message)
            self._side_links.expecting(message)
        elif sender and isinstance(message, Severed):
            self._side_links.sever(message)
        elif sender is None and (take := self.posted.get(type(message))):
            take(route, message)
        elif service := next((s for s in self.services if isinstance(message, s.accepts)), None):
            service.receive(sender, route, message, now_s)
        else:
            raise ProtocolError(f"{message.tag} is out of place")

    def _admit(self, route: Route, join: Join) -> None:
        try:
            if self._configured.by_group and join.profile.group not in self._groups:
                groups = {join.profile.group, *groups_of(self.membership.members)}
                self._configured.for_groups(groups)
        except InputError as error:
            self.board.post(route, Refusal(f"its group cannot have watches of its own: {error}"))
        else:
            self.membership.join(route, join)

    def _tick(self) -> None:
        self.board.tick()
        self.membership.tick(self.fleet.forget_after_s)
        # A collection can stall without a loss if a node drops its request as invalid.
        under_way = [(name, m.epoch) for name, m in self.monitors.items() if m.collecting]
        self._stuck = {key: self._stuck.get(key, 0) + 1 for key in under_way}
        if not (under_way or self._to_regroup):
            self._restarts = 0
        # Or the fleet may only be overloaded, so each try gets twice as long as the last.
        if any(ticks > _COLLECTION_TICKS << self._restarts for ticks in self._stuck.values()):
            self._restarts = min(self._restarts + 1, _MOST_DOUBLINGS)
            self.emit(Warned("a collection did not finish; starting another"))
            self.membership.changed = self.membership.shrank = True

    def _note_changes(self) -> None:
        if self.membership.shrank:
            for monitor in self.monitors.values():
                monitor.suspend()
        if self.membership.changed:
            self._to_regroup, self._review_due = list(self.monitors.values()), True
        self.membership.changed = self.membership.shrank = False

    def _regroup(self, now_s: float) -> None:
        present = self.membership.present()
        for monitor in [m for m in self._to_regroup if not m.collecting]:
            intakes = [i for member in present if (i := member.intakes.get(monitor.watch.name))]
            warm = [i.ready or i.fault for i in intakes]
            if not monitor.epoch and any(warm) and not self.fleet.settings.paced:
                # Where nodes keep coming, there may never be a moment at which all are warm.
                until_s = now_s + self.fleet.settings.warmup_s
                warm = warm if now_s < self._wait_until_s.setdefault(monitor, until_s) else [True]
            if monitor.epoch or (warm and all(warm)):
                self._to_regroup.remove(monitor)
                covered = self.membership.covered(monitor.watch)
                monitor.regroup(tuple(name for name in self.membership.top() if name in covered))
                with self.board.dropping():
                    monitor.check(now_s)  # with no node left, it is already complete
        self._review_due = any(monitor.collecting for monitor in self._to_regroup)

    def _may_regroup(self, now_s: float) -> bool:
        if not any(monitor.epoch for monitor in self.monitors.values()):
            self._expect_until_s = min(self._expect_until_s, now_s + self.fleet.settings.warmup_s)
            wanted = self.fleet.expected_nodes if now_s < self._expect_until_s else 1
            if len(self.membership.members) < wanted or len(self.membership.statuses()) < wanted:
                return False
            self.triage.fleet.coverage.went_ahead = wanted < self.fleet.expected_nodes
        return not any(member.unsettled for member in self.membership.members.values())
