"""A simulated coordinator and its nodes."""

import math

from eigenwatch.coordinator.fleet.status import summary
from eigenwatch.coordinator.fleet.tree import Tree
from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet, Resumption
from eigenwatch.models.arrays import Matrix
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.events import Json, OnEvent, to_json
from eigenwatch.protocol.tree import Profile
from eigenwatch.replay.simulator.network import Impairments, Network

COORDINATOR = "tcp://coordinator:1"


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
