"""A whole node as a pure state machine. The daemon and the simulator both run this."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.node.attachment import Attachment
from eigenwatch.node.intake.flow import Supply
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.events import Warned
from eigenwatch.protocol.machine import Effects, Route, key_of
from eigenwatch.protocol.monitor.node_monitor import NodeMonitor, TreeView
from eigenwatch.protocol.monitor.watch import CheckRequest, Host, Watch
from eigenwatch.protocol.transport.switchboard import PARENT, Switchboard
from eigenwatch.protocol.tree import (
    COUNTED,
    Adopt,
    Envelope,
    Evict,
    Join,
    PartFailure,
    Place,
    Profile,
    RollCall,
    Settings,
    Status,
    Upward,
)
from eigenwatch.protocol.wire.codec import Message, WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.system.phrases import listed

_TROUBLE_CHARACTERS = 500


class NodeMachine:
    def __init__(
        self,
        name: str,
        incarnation: int,
        address: str,
        coordinators: Sequence[str],
        worker: bool = False,
        profile: Profile = Profile(),
    ) -> None:
        """`incarnation` tells this process from any other of the same name."""
        self._coordinator_key = coordinators[0].partition("#")[2] or None
        self.board = Switchboard()
        join = Join(name, incarnation, 1, address, worker=worker, profile=profile)
        self.profile = profile
        self.attachment = Attachment(join, coordinators, self.board)
        self.host = Host(name)
        self.resuming = False
        """Whether its past is yet to be restored, which may hold troubles that still last."""
        self.settings: Settings | None = None
        self.watches: tuple[Watch, ...] = ()
        """Those that cover its group: the same tuple until the node takes another place."""
        self.intakes: dict[str, Intake] = {}
        """By the name of their watch."""
        self.handlers: dict[type[Message], Callable[[str, Any], None]] = {}
        """For other messages than the machine's own. Each is given the sender too."""
        self.bad_lines = 0
        """Lines that the source could not read. They arrive as incomplete rows."""
        self.troubles: dict[str, str] = {}
        """What is wrong with each part of this node, such as its source. Empty if nothing is."""
        self.supply = Supply()
        self._monitors: dict[str, NodeMonitor] = {}
        self._inbox: list[tuple[NodeMonitor, str, WatchMessage]] = []
        self._next_tick_s = self._warm_at_s = math.inf
        self._roll = 0
        self._lacked: set[str] = set()
        self._reported: object = None

    @property
    def ended(self) -> bool:
        return self.supply.ended

    @property
    def has_columns(self) -> bool:
        """Whether this host has ever had a value in a watched column."""
        return any(intake.flow.has_columns for intake in self.intakes.values())

    @property
    def deadline_s(self) -> float:
        return min(self.upkeep_s, self.timers_s, *[i.deadline_s for i in self.intakes.values()])

    @property
    def upkeep_s(self) -> float:
        """When liveness, joining or the warm-up next needs a turn."""
        joining_s = math.inf if self.attachment.place else self.attachment.next_join_s
        return min(self._next_tick_s, math.inf if self.resuming else self._warm_at_s, joining_s)

    @property
    def timers_s(self) -> float:
        """The next protocol timer. The network is not quiet while any is pending."""
        return min([math.inf, *[monitor.deadline_s for monitor in self._monitors.values()]])

    def push(
        self,
        blocks: Mapping[str, Matrix],
        times_s: Vector | None = None,
        arrivals_s: Vector | None = None,
        repeated: int = 0,
    ) -> None:
        """Take the same rows for each watch, as its `rows` method gives them. See `Intake.push`.

        A restored window has already had the first `repeated` of them.
        """
        dates_s = [None if dates is None else dates[repeated:] for dates in (times_s, arrivals_s)]
        for name, rows in blocks.items():
            self.intakes[name].pass_over(rows[:repeated])
            self.intakes[name].push(rows[repeated:], *dates_s)
        for monitor in self._monitors.values():
            monitor.window_changed()

    def silent_for(self, watch: str, coming: Matrix) -> int:
        """How many of these rows, once transformed, surely bring no status or watch message."""
        if watch not in self._monitors:
            return 0
        return self._monitors[watch].silent_for(coming[: self.intakes[watch].steady_for(coming)])

    def resume(self, intakes: dict[str, Intake], covered_s: float, now_s: float) -> None:
        """Take intakes that have had this much of the past, which counts as warming up."""
        assert self.settings is not None
        self.intakes, self.resuming = intakes, False
        if self.attachment.place:
            self._take_place(self.attachment.place, now_s)
        self._warm_at_s = now_s + self.settings.warmup_s - covered_s

    def end_input(self) -> None:
        self.supply.ended = True
        self._end_warm_up()

    def admits(self, key: str) -> bool:
        """This node's allow-list: the coordinator, and those whom it was told to expect."""
        return key == self._coordinator_key or self.board.expects(key)

    def leave(self, on_purpose: bool = True) -> Effects:
        self.attachment.leave(on_purpose)
        return self.board.flush()

    def pass_down(self, message: Message) -> None:
        for child in self.attachment.children():
            self.board.tell(child, message)

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        sender, messages = self.board.receive(route, data)
        for message in messages:
            with self.board.dropping():
                if sender is not None:
                    self._dispatch(sender, message)
                elif isinstance(message, Evict) and key_of(route) == self._coordinator_key:
                    self.attachment.evict(message)
                elif route not in self.attachment.coordinators:
                    raise ProtocolError(f"{message.tag} was sent to a node, not the coordinator")
                elif place := self.attachment.answered(route, message):
                    self._take_place(place, now_s)

    def advance(self, now_s: float) -> Effects:
        self.keep_place(now_s)
        self.age(now_s)
        self.report(now_s)
        self.monitor(now_s)
        return self.board.flush()

    def keep_place(self, now_s: float) -> None:
        if self.settings and now_s >= self._next_tick_s:
            self._next_tick_s = now_s + self.settings.tick_s
            self.board.tick()
        if now_s >= self._warm_at_s and not self.resuming:
            self._end_warm_up()
        self.attachment.advance(now_s)
        if self.attachment.place is None:
            self._monitors, self._inbox = {}, []

    def age(self, now_s: float) -> None:
        """Move the windows by time on."""
        for name, intake in self.intakes.items():
            if intake.age(now_s) and name in self._monitors:
                self._monitors[name].window_changed()

    def report(self, now_s: float | None) -> None:
        """Tell the coordinator of this host's health. Without a time, nothing counts as silence."""
        if self.settings:
            judged = self.has_columns
            for intake in self.intakes.values():
                intake.review(now_s, self.settings, self.supply, judged)
        if place := self.attachment.place:
            self._report_status(place)
            for intake in self.intakes.values():
                if intake.self_check and not self.resuming:
                    self._pass_up(intake.self_check.news())

    def monitor(self, now_s: float) -> None:
        inbox, self._inbox = self._inbox, []
        for monitor, sender, message in inbox:
            with self.board.dropping():
                monitor.receive(sender, message)
        for monitor in self._monitors.values():
            monitor.check(now_s)

    def _take_place(self, place: Place, now_s: float) -> None:
        self.settings, self.watches = place.settings, place.settings.covering(self.profile.group)
        if self._take_watches(self.watches, now_s):
            self._warm_at_s = now_s + (0 if self.ended else place.settings.warmup_s)
        self._next_tick_s = now_s + place.settings.tick_s
        self._reported, self._roll = None, 0
        tree = TreeView(
            self.host,
            place.session,
            self.board.tell,
            self.attachment.children,
            place.settings.timeout_s,
        )
        self._monitors, self._inbox = {}, []
        numbers = {watch.name: number for number, watch in enumerate(place.settings.watches)}
        for name, intake in self.intakes.items():
            if intake.self_check:
                intake.self_check.take_place()
            self._monitors[name] = NodeMonitor(numbers[name], intake.watch, intake.memory, tree)

    def _take_watches(self, watches: Sequence[Watch], now_s: float) -> bool:
        """Keep every window that still serves, and say whether any must start empty."""
        spare, kept = dict(self.intakes), {}
        for by_name in (True, False):
            for watch in (watch for watch in watches if watch.name not in kept):
                names = spare.keys() & {watch.name} if by_name else spare
                if name := next((n for n in names if watch.same_rows(spare[n].watch)), None):
                    kept[watch.name] = spare.pop(name)
        before = spare | kept
        self.intakes = {
            w.name: before[w.name].serve(w, now_s) if w.name in before else Intake(w, self.host)
            for w in watches
        }
        return len(kept) < len(watches)

    def _dispatch(self, sender: str, message: Message) -> None:
        from_above = sender == PARENT
        if isinstance(message, WatchMessage) and self.settings and self._monitors:
            if not (monitor := self._monitors.get(self.settings.name_of(message.watch))):
                raise ProtocolError("a message about another group's watch")
            self._inbox.append((monitor, sender, message))
        elif isinstance(message, Upward) and not from_above:
            self.board.tell(PARENT, message)
        elif isinstance(message, Envelope) and from_above:
            self.board.tell(*Envelope.along(message.path, message.message))
        elif isinstance(message, Adopt) and from_above:
            self.attachment.obey(message)
        elif isinstance(message, RollCall) and from_above:
            self._roll = message.number
            self.pass_down(message)
        elif isinstance(message, CheckRequest) and from_above:
            check = intake.self_check if (intake := self.intakes.get(message.watch)) else None
            self._pass_up(check.answer(message) if check else message.unanswered(self.host.name))
        elif handle := self.handlers.get(type(message)):
            handle(sender, message)
        else:
            raise ProtocolError(f"{message.tag} is out of place")

    def _end_warm_up(self) -> None:
        self._warm_at_s = math.inf
        for intake in self.intakes.values():
            intake.end_warm_up()

    def _report_status(self, place: Place) -> None:
        failing = [part for part, text in self.troubles.items() if text]
        healths = [intake.health for intake in self.intakes.values()]
        health = self._roll, self.supply.ended, self.resuming, failing, healths
        if health != self._reported:
            self._reported = health
            intakes = tuple(intake.status() for intake in self.intakes.values())
            if lacking := {name for intake in intakes for name in intake.left_out} - self._lacked:
                self._lacked |= lacking
                text = f"this host has never had {listed(sorted(lacking))}; it goes on without"
                self.board.emit(Warned(text))
            tally = {**self.board.traffic, "bad_lines": self.bad_lines}
            counts = tuple(tally.get(name, 0) for name in COUNTED)
            troubles = tuple(
                PartFailure(p, self.troubles[p][:_TROUBLE_CHARACTERS]) for p in failing
            )
            about = self.host.name, place.channel_id, self._roll
            status = Status(*about, intakes, counts, troubles, self.ended, self.resuming)
            self.board.tell(PARENT, status)

    def _pass_up(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.board.tell(PARENT, message)
