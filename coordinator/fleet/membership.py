"""Who is in the fleet: placing nodes that join, and noticing those that are gone."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Literal

from eigenwatch.coordinator.fleet.member import RETURN_TICKS, AllowList, Member, Presence, known
from eigenwatch.coordinator.fleet.remarks import remarks
from eigenwatch.coordinator.fleet.tree import ROOT, Tree
from eigenwatch.protocol import limits
from eigenwatch.protocol.events import MemberChanged, Warned
from eigenwatch.protocol.machine import Route, key_of
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.tree import (
    Adopt,
    Envelope,
    Evict,
    Expecting,
    IntakeStatus,
    Join,
    Leave,
    Lost,
    Place,
    Profile,
    Refusal,
    RollCall,
    Settings,
    Status,
)
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import ProtocolError

_CLOSING_TICKS = 2 * RETURN_TICKS
"""For a service's other workers to finish their requests, and then to be found gone."""
_ROLL_CALL_TICKS = 15 * limits.TICKS_PER_TIMEOUT
_LAST_CHANNEL_ID = (1 << 32) - 1
"""A channel id is most of a pulse, so it is kept short."""


class Membership:
    def __init__(self, settings: Settings, tree: Tree, session: int, board: Switchboard) -> None:
        """Channel ids count up from where `session` falls, far from an earlier coordinator's."""
        self.settings, self.tree = settings, tree
        self.members: dict[str, Member] = {}
        self.restarting: dict[str, int] = {}
        """Those that have just left, each with the tick until which that may be only a restart."""
        self.roll = 0
        self.changed = False
        """Set when a node arrives, leaves or finishes warming up. The caller clears it."""
        self.revision = 0
        """Rises with every change to any member."""
        self.shrank = False
        """Set when part of the tree is gone, so that no collection under way can finish."""
        self.keep_profile: Callable[[str, Profile | None], None] = lambda name, profile: None
        self._vouched: set[str] = set()
        self._allowed = AllowList({})
        self._evictions: dict[str, tuple[str, Evict]] = {}
        self._session = self._channel_id = session
        self._board, self._emit = board, board.emit
        self._queue: dict[str, tuple[Route, Join]] = {}
        self._ticks = 0
        self._expected = deque([0], limits.TICKS_PER_TIMEOUT + 1)
        """How many were, at each tick of the last timeout."""
        self._called_this_tick = False

    def named(self, presence: Presence) -> list[str]:
        return [name for name, member in self.members.items() if member.presence is presence]

    def covered(self, watch: Watch) -> Mapping[str, Member]:
        if watch.group is None:
            return self.members
        return {name: m for name, m in self.members.items() if watch.covers(m.profile.group)}

    def watches_of(self, member: Member) -> tuple[Watch, ...]:
        return self.settings.covering(member.profile.group)

    def intakes_of(self, member: Member) -> dict[str, IntakeStatus]:
        intakes = member.status.intakes if member.status else ()
        return {w.name: i for w, i in zip(self.watches_of(member), intakes, strict=True)}

    def present(self) -> list[Member]:
        return [member for member in self.members.values() if member.presence is Presence.PRESENT]

    def statuses(self) -> list[Status]:
        """Of the nodes that are present."""
        return [member.status for member in self.present() if member.status]

    def place_again(self, settings: Settings, tree: Tree) -> None:
        """Make every node join again."""
        for child in self.tree.children():
            self._detach(child)
        self.settings, self.tree = settings, tree
        self.changed = self.shrank = True

    def top(self) -> tuple[str, ...]:
        return tuple(filter(self._board.connected, self.tree.children()))

    def allow(self, allowed: AllowList) -> None:
        """Replace the allow-list, and remove the members that are no longer on it."""
        self._allowed, self._board.names_by_key = allowed, allowed.names_by_key
        for name in [name for name, m in self.members.items() if not allowed.keeps(name, m)]:
            # It cannot be trusted to let its children go.
            for child in self.tree.children(name) if self.channel_of(name) else ():
                self._evictions[child] = self.members[child].address, Evict(self.channel_of(child))
                self._board.post(*self._evictions[child])
            self.forget(name, "removed")

    def vouch_for(self, names: Collection[str], afresh: bool = False) -> None:
        """These agentless nodes are not missed while their process starts, perhaps `afresh`.

        The others are missed at once: it is their hosts that have gone.
        """
        self._vouched = set(names)
        for name, member in list(self.members.items()):
            if member.profile.agentless and (afresh or name not in self._vouched):
                self._detach(name)
                self._give_up_on(name)

    def issue_channel_id(self) -> int:
        self._channel_id = self._channel_id % _LAST_CHANNEL_ID + 1
        return self._channel_id

    def channel_of(self, name: str) -> int:
        """The channel id of a node's place, or 0."""
        member = self.members.get(name)
        return member.place.channel_id if member and member.place else 0

    def check_branch(self, sender: str, name: str) -> None:
        """A child speaks for the nodes below it alone."""
        if self.channel_of(name) and self.tree.path(name)[0] != sender:
            raise ProtocolError("news of a node in another branch")

    def send_to(self, name: str, message: Message) -> bool:
        """False if the node has no place."""
        if not self.channel_of(name):
            return False
        self._board.tell(*Envelope.along(self.tree.path(name), message))
        return True

    def join(self, route: Route, join: Join) -> None:
        refusal = (key := key_of(route)) and self._allowed.refusal(key, join)
        if join.name not in self.members and len(self.members) >= limits.MAX_NODES:
            refusal = refusal or f"the fleet is full at {limits.MAX_NODES} nodes"
        if refusal:
            self._board.post(route, Refusal(refusal))
            return
        member = self.members.setdefault(join.name, Member(Presence.NEW))
        if member.join and member.join.incarnation == join.incarnation:
            if join.attempt < member.join.attempt:
                return
            if member.place and join.attempt == member.join.attempt:
                member.route = route
                self._send_place(member)
                return
            self._detach(join.name)
        elif member.place:
            self._contest(route, join.name, member)
            return
        self._queue[join.name], member.profile = (route, join), join.profile

    def expecting(self, message: Expecting) -> None:
        if member := self._placed(message.name, message.channel_id):
            member.awaited = True
            self._send_place(member)

    def report(self, status: Status) -> None:
        member = self._placed(name := status.name, status.channel_id)
        if member is None:
            return
        if len(status.intakes) != len(watches := self.watches_of(member)):
            raise ProtocolError("a status for other watches")
        before, member.status = member.status, status
        resumed = bool(before and before.resuming and not status.resuming)
        self.shrank |= resumed  # it may have dropped a request
        if not status.resuming:
            for event in remarks(None if resumed else before, status, watches):
                self._emit(event)
        self.revision += 1
        member.intakes, arrived = self.intakes_of(member), member.presence is not Presence.PRESENT
        if arrived:
            if member.presence is not Presence.EXPECTED:
                new = member.presence is Presence.NEW
                self._emit(MemberChanged(name, "joined" if new else "returned", member.service))
                if self.settings.watches and not watches:
                    self._emit(Warned(f"{name} {member.unwatched}", node=name))
            member.presence, self.changed = Presence.PRESENT, True
            self.keep_profile(name, member.profile)
            self.tree.confirm(name)
        elif resumed or (before and _warmth(before) != _warmth(status)):
            self.changed = True
        if member.service and arrived:
            Workers(self, member.service).welcome()
        faults = any(i.fault for s in (before, status) if s for i in s.intakes)
        if member.service and (arrived or faults):
            Workers(self, member.service).pool_faults()

    def lose(self, lost: Lost) -> None:
        if self._placed(lost.name, lost.channel_id):
            self._detach(lost.name)
            if lost.leaving:
                self._take_leave(lost.name)
            else:
                self._give_up_on(lost.name)

    def leave(self, route: Route, leave: Leave) -> None:
        member = self.members.get(leave.name)
        own = member and member.join and (member.join.incarnation, member.key)
        if own == (leave.incarnation, key_of(route)):
            self._take_leave(leave.name)

    def forget(self, name: str, change: Literal["left", "removed"] = "left") -> None:
        """The node has left or is removed, and is no longer missed."""
        self._detach(name)
        self._queue.pop(name, None)
        self.keep_profile(name, None)
        self.revision += 1
        if (member := self.members.pop(name)).presence is not Presence.NEW:
            self._emit(MemberChanged(name, change, member.service))
            self.changed = True
        if member.service:
            Workers(self, member.service).pool_faults()

    def call_roll(self) -> None:
        self.roll += 1
        self._called_this_tick = True
        for child in self.tree.children():
            self._board.tell(child, RollCall(self.roll))

    def tick(self, forget_after_s: float) -> None:
        self._ticks += 1
        self._called_this_tick = False
        for name in [name for name, until in self.restarting.items() if until <= self._ticks]:
            del self.restarting[name]
            self.revision += 1
        if self._ticks % _ROLL_CALL_TICKS == 0:
            self.call_roll()
        # An overloaded fleet comes back slowly. While it is still doing so, nobody is missed.
        self._expected.append(len(self.named(Presence.EXPECTED)))
        returning = self._expected[-1] < self._expected[0]
        for name, member in list(self.members.items()):
            if member.presence in (Presence.EXPECTED, Presence.NEW):
                member.ticks_left -= 1
                if member.ticks_left <= 0 and not returning:
                    self._give_up_on(name)
            elif member.presence is Presence.MISSING and not member.place:
                member.missing_s += self.settings.tick_s
                if member.missing_s >= forget_after_s:
                    self.forget(name, "removed")
        for name, (address, eviction) in list(self._evictions.items()):
            orphan = self.members.get(name)
            if orphan and orphan.presence is Presence.EXPECTED:
                self._board.post(address, eviction)
            else:
                self._board.hang_up(address)
                del self._evictions[name]
        self._queue.clear()  # whoever is still there asks again

    def advance(self) -> None:
        for name in self._board.broken():
            self.lose(Lost(name, self.channel_of(name)))
        full = set()
        for name, (route, join) in list(self._queue.items()):
            kind = self.members[name].kind
            if kind in full or (parent := self.tree.vacancy(name, join.avoid, kind)) is None:
                full.add(kind)
            else:
                del self._queue[name]
                self._place(route, join, parent)

    def _placed(self, name: str, channel_id: int) -> Member | None:
        return self.members[name] if channel_id and self.channel_of(name) == channel_id else None

    def _contest(self, route: Route, name: str, member: Member) -> None:
        """The holder of the name may have died unnoticed, so ask it before refusing."""
        if member.status and 0 < member.challenge <= member.status.roll:
            member.challenge = 0
            self._board.post(route, Refusal(f"a running node is already named {name!r}"))
        elif not self._called_this_tick:
            self.call_roll()
            member.challenge = member.challenge or self.roll

    def _place(self, route: Route, join: Join, parent: str) -> None:
        channel_id, member = self.issue_channel_id(), self.members[join.name]
        above, address = (None, None) if parent == ROOT else (parent, self.members[parent].address)
        member.join, member.route, member.challenge, member.lost = join, route, 0, False
        host = self._allowed.host_of(join.name)
        member.service = host if join.worker and host != join.name else None
        member.place = Place(join.attempt, self._session, channel_id, above, address, self.settings)
        member.awaited = parent == ROOT
        self.tree.add(join.name, parent, member.kind)
        if parent == ROOT:
            self._board.accept(join.name, channel_id, member.key)
        else:
            self.send_to(parent, Adopt(join.name, channel_id, member.key))
        self._send_place(member)

    def _send_place(self, member: Member) -> None:
        if member.place and member.awaited:
            self._board.post(member.route, member.place)

    def _detach(self, name: str) -> None:
        if (parent := self.tree.parents.get(name)) is None:
            return
        self.revision += 1
        if parent == ROOT:
            self._board.close(name)
        else:
            self.send_to(parent, Adopt(name, channel_id=0))
        for node in (name, *self.tree.remove(name)):
            member = self.members[node]
            member.place = None
            if member.presence is Presence.PRESENT:
                member.presence, member.ticks_left = Presence.EXPECTED, RETURN_TICKS
        self.changed = self.shrank = True

    def _give_up_on(self, name: str) -> None:
        member = self.members[name]
        if member.profile.agentless and name in self._vouched:
            return
        self.revision += 1
        if member.presence is Presence.EXPECTED:
            if service := member.service:
                if not Workers(self, service).lose(name, self._ticks):
                    return
                name, member = service, Member(Presence.MISSING, member.profile, service)
                self.members[name] = member
                self.keep_profile(name, member.profile)
            member.presence, member.missing_s, self.changed = Presence.MISSING, 0.0, True
            self._emit(MemberChanged(name, "missing", service))
        elif member.presence is Presence.NEW and not member.place and name not in self._queue:
            del self.members[name]

    def _take_leave(self, name: str) -> None:
        """The node may be a worker, or the process that has forked some."""
        service = self.members[name].service or name
        self.forget(name)
        if service == name:
            self.restarting[name] = self._ticks + _CLOSING_TICKS
        Workers(self, service).close(self._ticks + _CLOSING_TICKS)


def _warmth(status: Status) -> list[tuple[bool, bool]]:
    """Whether each window counts, and whether a first model need wait for it."""
    return [(intake.ready, not (intake.ready or intake.fault)) for intake in status.intakes]


class Workers:
    """Those of one service, as they are now. They come and go, and only the last is missed."""

    def __init__(self, fleet: Membership, service: str) -> None:
        self._fleet, self._service = fleet, service
        self._workers = known({n: m for n, m in fleet.members.items() if m.service == service})

    def close(self, until_tick: int) -> None:
        """One has left, or the process that forked them has."""
        for name, worker in self._workers.items():
            worker.closing_until = until_tick
            if worker.lost:
                self._fleet.forget(name)

    def welcome(self) -> None:
        """The service is not closing after all, and nor has it died."""
        for name, worker in self._workers.items():
            worker.closing_until = 0
            if worker.lost or name == self._service:
                self._fleet.forget(name)

    def lose(self, name: str, tick: int) -> bool:
        """Whether the service is now missing: its last worker has had time to be replaced."""
        worker, others = self._workers[name], self._workers.keys() - {name}
        last = not (others or self._service in self._fleet.members or tick < worker.closing_until)
        worker.lost = last and worker.ticks_left > 0
        if not worker.lost:
            self._fleet.forget(name)
        return last and not worker.lost

    def pool_faults(self) -> None:
        """A server may leave some workers idle. If all are starved, the first speaks for them."""
        present = [m for m in self._workers.values() if m.presence is Presence.PRESENT]
        for worker in present:
            worker.intakes = self._fleet.intakes_of(worker)
        for watch in (watch.name for watch in self._fleet.settings.watches):
            serving = [worker.intakes for worker in present if watch in worker.intakes]
            starved = all(intakes[watch].fault for intakes in serving)
            for intakes in (intakes for intakes in serving[starved:] if intakes[watch].fault):
                idle = intakes[watch].idle or not intakes[watch].ready
                intakes[watch] = intakes[watch].replace(
                    fault=None, flowing=True, ready=True, idle=idle
                )
