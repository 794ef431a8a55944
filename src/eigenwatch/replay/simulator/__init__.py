"""The daemons' own state machines in one process, on a virtual clock and a seeded network."""

from eigenwatch.replay.simulator.fleet import Simulation
from eigenwatch.replay.simulator.network import Impairments

__all__ = ["Impairments", "Simulation"]
