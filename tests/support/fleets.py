"""Simulated fleets that remember their rows, and tables written as files."""

from dataclasses import replace

import numpy as np

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import Impairments, Simulation
from support.truth import gap, pooled

FOREVER_S = 1e9


class Rig(Simulation):
    def __init__(
        self,
        watch,
        nodes,
        fanout=16,
        seed=0,
        impairments=Impairments(),
        timeout_s=FOREVER_S,
        rules=None,
    ):
        fleet = Fleet(Settings((watch,), timeout_s, FOREVER_S), fanout, 1, rules or IncidentRules())
        super().__init__(fleet, seed, impairments)
        self.watch = watch
        self.names = [f"n{index}" for index in range(nodes)]
        self.tables = {}
        for name in self.names:
            self.start_node(name)
        self.settle()

    @property
    def monitor(self):
        return self.coordinator.monitors[self.watch.name]

    def feed(self, name, rows):
        earlier = self.tables.get(name, rows[:0])
        self.tables[name] = pooled([np.concatenate((earlier, rows))], self.watch.window)
        self.push(name, rows)

    def feed_all(self, make_rows):
        for index, name in enumerate(self.names):
            self.feed(name, make_rows(index))
        self.settle()

    def of_kind(self, kind):
        return [event for event in self.events if event["event"] == kind]

    def gap(self):
        rows = np.concatenate([self.tables[name] for name in self.nodes])
        return gap(self.of_kind("model")[-1], rows)

    def messages(self):
        return sum(m.board.traffic["messages"] for m in (self.coordinator, *self.nodes.values()))


def write_tables(folder, tables, header="a,b,c"):
    paths = [folder / f"host{index}.csv" for index in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        np.savetxt(path, table, fmt="%.17g", delimiter=",", header=header, comments="")
    return paths


def with_watches(fleet, *watches):
    return replace(fleet, settings=fleet.settings.replace(watches=watches))


def calm(nodes=3, rows=2_500, seed=0):
    return np.random.default_rng(seed).normal(size=(nodes, rows, 3))
