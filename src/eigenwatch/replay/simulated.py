"""A replay in the simulator, which sees for itself when the network is quiet."""

from collections.abc import Sequence

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.events import OnEvent
from eigenwatch.replay.inputs import NodeSource, stored_tables
from eigenwatch.replay.pacing.coordinator import PacedCoordinator, for_replay
from eigenwatch.replay.pacing.lookahead import LookaheadNode
from eigenwatch.replay.simulator.fleet import COORDINATOR, Simulation


def replay_simulated(
    fleet: Fleet, sources: Sequence[NodeSource], step_rows: int, seed: int, on_event: OnEvent
) -> dict[str, NodeMachine]:
    """Returns the nodes as they are at the end."""
    simulation = Simulation(for_replay(fleet), seed, on_event=on_event)
    network, lengths = simulation.network, [source.rows for source in sources]
    coordinator = PacedCoordinator(simulation.coordinator, step_rows, lengths)
    network.wrap(COORDINATOR, coordinator)
    nodes: dict[str, LookaheadNode] = {}
    for name, path, _ in sources:
        simulation.start_node(name)
        nodes[name] = LookaheadNode(simulation.nodes[name], stored_tables(path))
        network.wrap(simulation.addresses[name], nodes[name])
    simulation.settle()
    coordinator.begin()
    while True:
        pace = coordinator.pace()
        # Frames take time, so every node has its rows before any hears from another.
        woken = [name for name, node in nodes.items() if node.step(pace)]
        for name in woken:
            network.turn(simulation.addresses[name])
        clocks_s = ((name, node.last_row_s) for name, node in nodes.items())
        coordinator.node_clocks_s = {name: s for name, s in clocks_s if s is not None}
        if woken or network.in_flight:
            simulation.settle()
        network.turn(COORDINATOR)  # incidents end by the passing of steps alone
        rows = sum(node.rows for node in nodes.values())
        if not coordinator.next_step(rows, (node.next_change_s for node in nodes.values())):
            break
    simulation.call_roll()
    on_event(coordinator.summary())
    return simulation.nodes
