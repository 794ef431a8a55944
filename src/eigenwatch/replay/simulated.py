"""A replay in the simulator, which sees for itself when the network is quiet."""

from collections.abc import Sequence

import numpy as np

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.events import OnEvent
from eigenwatch.replay.inputs import NodeSource, stored_tables
from eigenwatch.replay.pacing.coordinator import PacedCoordinator, Script, for_replay
from eigenwatch.replay.pacing.node import PacedNode
from eigenwatch.replay.simulator import COORDINATOR, Impairments, Simulation

_LARGE_BYTES = 30 << 20


def replay_simulated(
    fleet: Fleet, sources: Sequence[NodeSource], script: Script, seed: int, on_event: OnEvent
) -> dict[str, NodeMachine]:
    """Returns the nodes as they are at the end."""
    # Once glibc has freed so large a block, it stops handing each smaller one back to the kernel.
    np.empty(_LARGE_BYTES, np.uint8)
    simulation = Simulation(for_replay(fleet), seed, Impairments(in_step=True), on_event=on_event)
    network, coordinator = simulation.network, PacedCoordinator(simulation.coordinator, script)
    network.wrap(COORDINATOR, coordinator)
    nodes: dict[str, PacedNode] = {}
    for name, path, _ in sources:
        simulation.start_node(name)
        nodes[name] = PacedNode(simulation.nodes[name], stored_tables(path))
        network.wrap(simulation.addresses[name], nodes[name])
    coordinator.node_clocks_s = lambda: {name: node.last_row_s for name, node in nodes.items()}
    simulation.settle()
    coordinator.begin()
    while True:
        place = (pace := coordinator.pace()).place
        # Frames take time, so every node has its rows before any hears from another.
        woken = [name for name, node in nodes.items() if node.step(pace, place)]
        for name in woken:
            network.turn(simulation.addresses[name])
        if woken or network.in_flight:
            simulation.settle()
        network.turn(COORDINATOR)  # incidents end by the passing of steps alone
        rows = sum([node.rows for node in nodes.values()])
        if not coordinator.next_step(rows, (node.next_change_s for node in nodes.values())):
            break
    simulation.call_roll()
    for event in coordinator.ending():
        on_event(event)
    return simulation.nodes
