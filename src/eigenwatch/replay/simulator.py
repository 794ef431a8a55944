"""The daemons' own state machines in one process, on a virtual clock and a seeded network.

The network carries the same bytes as ZeroMQ would.
"""

import heapq
import itertools
import math
import random
from dataclasses import dataclass, field

from eigenwatch.coordinator.fleet.status import summary
from eigenwatch.coordinator.fleet.tree import Tree
from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet, Resumption
from eigenwatch.models.arrays import Matrix
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.events import Json, OnEvent, to_json
from eigenwatch.protocol.machine import Effects, Machine, Route
from eigenwatch.protocol.tree import Profile

COORDINATOR = "tcp://coordinator:1"


@dataclass(frozen=True, slots=True)
class Impairments:
    """How the network treats frames. Chances are per frame."""

    delay_s: tuple[float, float] = (0.0005, 0.002)
    loss: float = 0.0
    duplication: float = 0.0
    reordering: float = 0.0
    cut_off: frozenset[str] = frozenset()
    """The addresses on the far side of a partition."""
    in_step: bool = False
    """Whether each host has one delay, and reacts once to all that is sent it at one instant."""


@dataclass(slots=True)
class _Host:
    machine: Machine
    on_event: OnEvent
    delay_s: float
    timer_s: float = math.inf
    backlog: list[tuple[Route, bytes]] | None = None
    """What has arrived while the host is frozen."""
    last_arrival_s: dict[str, float] = field(default_factory=dict)


class Network:
    def __init__(self, seed: int, impairments: Impairments) -> None:
        self.now_s = 0.0
        self.impairments = impairments
        self.in_flight = 0
        self.random = random.Random(seed)
        self._hosts: dict[str, _Host] = {}
        self._agenda: list[tuple[float, int, str, tuple[Route, bytes] | None]] = []
        self._order = itertools.count()

    def start(self, address: str, machine: Machine, on_event: OnEvent) -> None:
        delay_s = self.random.uniform(*self.impairments.delay_s) if self.impairments.in_step else 0
        self._hosts[address] = _Host(machine, on_event, delay_s)
        self.turn(address)

    def wrap(self, address: str, wrapper: Machine) -> None:
        self._hosts[address].machine = wrapper

    def kill(self, address: str) -> None:
        del self._hosts[address]

    def freeze(self, address: str) -> None:
        host = self._hosts[address]
        host.backlog = host.backlog or []

    def thaw(self, address: str) -> None:
        host = self._hosts[address]
        backlog, host.backlog, host.timer_s = host.backlog or [], None, math.inf
        for route, data in backlog:
            host.machine.receive(route, data, self.now_s)
        self.turn(address)

    def turn(self, address: str) -> None:
        """Let a machine react, as the daemon's driver does after every change."""
        host = self._hosts[address]
        if host.backlog is None:
            self.carry_out(address, host.machine.advance(self.now_s))
            deadline_s = max(host.machine.deadline_s, self.now_s)
            if deadline_s < host.timer_s:
                host.timer_s = deadline_s
                heapq.heappush(self._agenda, (deadline_s, next(self._order), address, None))

    def carry_out(self, address: str, effects: Effects) -> None:
        for event in effects.events:
            self._hosts[address].on_event(event)
        for route, data in effects.sends:
            # Whoever is dialled sees an opaque route, and whoever dialled sees the address.
            if isinstance(route, str):
                self._carry(address, route, (address.encode(), data))
            else:
                self._carry(address, route.decode(), (address, data))

    def run_until(self, time_s: float) -> None:
        while self._agenda and self._agenda[0][0] <= time_s:
            self.step()
        self.now_s = max(self.now_s, time_s)

    def step(self) -> None:
        """Deliver the next frame, or fire the next timer."""
        self.now_s, _, address, frame = heapq.heappop(self._agenda)
        self.in_flight -= frame is not None
        host = self._hosts.get(address)
        if host is None:
            return
        if frame is None:
            if self.now_s != host.timer_s:
                return
            host.timer_s = math.inf
        elif host.backlog is None:
            host.machine.receive(*frame, self.now_s)
            time_s, _, next_address, next_frame = (
                self._agenda[0] if self._agenda else (0, 0, "", None)
            )
            if host.delay_s and next_frame and (time_s, next_address) == (self.now_s, address):
                return
        else:
            host.backlog.append(frame)
        self.turn(address)

    def _carry(self, source: str, target: str, frame: tuple[Route, bytes]) -> None:
        impairments, chance = self.impairments, self.random.random
        if (source in impairments.cut_off) != (
            target in impairments.cut_off
        ) or chance() < impairments.loss:
            return
        last_arrival_s = self._hosts[source].last_arrival_s
        for _ in range(1 + (chance() < impairments.duplication)):
            fixed_s = impairments.in_step and self._hosts[target].delay_s
            arrival_s = self.now_s + (fixed_s or self.random.uniform(*impairments.delay_s))
            if chance() >= impairments.reordering:
                arrival_s = last_arrival_s[target] = max(arrival_s, last_arrival_s.get(target, 0))
            self.in_flight += 1
            heapq.heappush(self._agenda, (arrival_s, next(self._order), target, frame))


class Simulation:
    """The same seed and the same calls give the same run, frame for frame."""

    coordinators: tuple[str, ...] = (COORDINATOR,)

    def __init__(
        self,
        fleet: Fleet,
        seed: int = 0,
        impairments: Impairments = Impairments(),
        tree: Tree | None = None,
        on_event: OnEvent | None = None,
    ) -> None:
        self.network = Network(seed, impairments)
        self.events: list[Json] = []
        """The coordinator's, as a user would see them, unless they go to `on_event`."""
        self.step: int | None = None
        """If set, `events` bear it."""
        self._on_event = on_event or (
            lambda e: self.events.append(to_json(e.replace(step=self.step)))
        )
        self.nodes: dict[str, NodeMachine] = {}
        self.addresses: dict[str, str] = {}
        self.fleet = fleet
        self._started = 0
        self.start_coordinator(tree=tree)

    def start_coordinator(
        self, resumption: Resumption | None = None, tree: Tree | None = None
    ) -> None:
        session = self.network.random.getrandbits(62)
        self.coordinator = CoordinatorMachine(self.fleet, session, resumption, tree)
        self.network.start(COORDINATOR, self.coordinator, self._on_event)

    def reconfigure(self, fleet: Fleet) -> None:
        self.coordinator.reconfigure(fleet)
        self.fleet = fleet
        self.network.turn(COORDINATOR)

    def start_node(self, name: str, worker: bool = False, profile: Profile = Profile()) -> None:
        self._started += 1
        address = self.addresses[name] = f"tcp://node{self._started}:1"
        incarnation = self.network.random.getrandbits(62)
        self.nodes[name] = NodeMachine(
            name, incarnation, address, self.coordinators, worker, profile
        )
        self.network.start(address, self.nodes[name], lambda event: None)

    def stop_node(self, name: str, cleanly: bool) -> None:
        node, address = self.nodes.pop(name), self.addresses.pop(name)
        if cleanly:
            self.network.carry_out(address, node.leave())
        self.network.kill(address)

    def push(self, name: str, rows: Matrix) -> None:
        """Give every watch of a placed node the same rows."""
        node = self.nodes[name]
        node.push(dict.fromkeys(node.intakes, rows))
        self.network.turn(self.addresses[name])

    def settle(self) -> None:
        """Run until the network is quiet: no frame in flight, and no protocol timer pending."""
        while True:
            while self.network.in_flight:
                self.network.step()
            timers_s = min([self.coordinator.timers_s, *(n.timers_s for n in self.nodes.values())])
            if timers_s == math.inf:
                return
            self.network.run_until(timers_s)

    def call_roll(self) -> None:
        self.coordinator.membership.call_roll()
        self.network.turn(COORDINATOR)
        self.settle()

    def summary(self) -> Json:
        self.call_roll()
        return to_json(summary(self.coordinator, self.step or 0))
