"""How traffic, time and memory grow with the fleet, on generated galaxies in the simulator."""

import multiprocessing
import resource
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from results import Results

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies
from eigenwatch.protocol.limits import MAX_WAIT_S
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import Simulation
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.watch import CovarianceWatch

FANOUT = 16
SIZES = (50, 200, 1_000, 10_000)
STRATEGIES = {"lean": Lean(), "escrow": Escrow()}
WINDOW, WINDOWS = 600, 3


class Cost(NamedTuple):
    per_node: float
    most_links: int
    cpu_s: float
    memory_kb: int


def stream(strategy: str, nodes: int) -> Cost:
    """After the first window, rows come a tenth of a window at a time. The plane turns midway."""
    began_s, began_kb = time.process_time(), _peak_kb()
    random = np.random.default_rng(0)
    watch = CovarianceWatch(COLUMNS, WINDOW, 0.3, strategy=STRATEGIES[strategy].in_steps())
    simulation = Simulation(Fleet(Settings((watch,), MAX_WAIT_S, MAX_WAIT_S), FANOUT, nodes))
    for index in range(nodes):
        simulation.start_node(str(index))
    simulation.settle()
    for name, node in simulation.nodes.items():
        node.intakes[watch.name].self_check = None  # a host's detectors owe nothing to the fleet
        simulation.push(name, galaxies(random, WINDOW))
    simulation.settle()

    frames: Counter[frozenset[str]] = Counter()
    carry_out = simulation.network.carry_out

    def counting(address, effects):
        peers = (route if isinstance(route, str) else route.decode() for route, _ in effects.sends)
        frames.update(frozenset((address, peer)) for peer in peers)
        carry_out(address, effects)

    simulation.network.carry_out = counting
    for step in range(10 * WINDOWS):
        for name in simulation.nodes:
            simulation.push(name, galaxies(random, WINDOW // 10, 20 * (step >= 5 * WINDOWS)))
        simulation.settle()
    links = Counter(address for link in frames for address in link)
    spent = time.process_time() - began_s, _peak_kb() - began_kb
    return Cost(frames.total() / nodes, max(links.values()), *spent)


def _peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def fresh(strategy: str, nodes: int) -> Cost:
    """In a process of its own, so that peak memory is this job's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(stream, strategy, nodes).result()


def measure() -> Results:
    costs = {strategy: [fresh(strategy, nodes) for nodes in SIZES] for strategy in STRATEGIES}
    rows = []
    for strategy, each in costs.items():
        assert all(cost.most_links <= FANOUT + 1 for cost in each)
        *_, before, last = each
        growth = f"{last.cpu_s / before.cpu_s:.0f}x, {last.memory_kb / before.memory_kb:.0f}x"
        rows.append((f"`{strategy}`", *(f"{cost.per_node:.1f}" for cost in each), growth))
    sizes = (f"{nodes:,}" for nodes in SIZES)
    return Results(("Messages per node, at", *sizes, "Time and memory, last step"), rows)


if __name__ == "__main__":
    print(measure())
