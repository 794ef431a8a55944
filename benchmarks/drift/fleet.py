"""What the drift benchmarks share: a watch fitted to a table, and a simulated fleet for it."""

import numpy as np

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import Simulation
from eigenwatch.watches.drift.bins.reference import Reference
from eigenwatch.watches.drift.watch import DriftWatch

NODES, WINDOW, REFERENCE = 4, 500, 3_000
POOLED = NODES * WINDOW
FOREVER_S = 1e9


def vectors(matrix):
    return np.fromiter(matrix, object, len(matrix))


def fit(table):
    reference = Reference(dict.fromkeys(table, ""))
    reference.add(table)
    return DriftWatch(reference.fit()[0], WINDOW)


def simulate(watch, rows, step):
    """Deal the rows in turn, `step` at a time. Gives the rows read at each drift, and bytes."""
    simulation, told = Simulation(Fleet(Settings((watch,), FOREVER_S, FOREVER_S))), []
    for node in range(NODES):
        simulation.start_node(str(node))
    simulation.settle()
    for start in range(0, len(rows), step):
        for node in range(NODES):
            simulation.push(str(node), rows[start + node : start + step : NODES])
        simulation.settle()
        told += [start + step for event in simulation.events if event["event"] == "drifted"]
        simulation.events.clear()
    summary = simulation.summary()
    return told, summary["bytes"] + summary["overhead_bytes"]
