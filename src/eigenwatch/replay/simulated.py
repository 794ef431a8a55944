"""A replay in the simulator."""

import contextlib
import resource
from collections.abc import Iterator, Mapping, Sequence

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import ReplayProgress
from eigenwatch.replay.pacing.clocks import DataClock, earliest, first_step
from eigenwatch.replay.pacing.coordinator import PacedCoordinator, for_replay
from eigenwatch.replay.pacing.feed import PacedFeed
from eigenwatch.replay.pacing.lookahead import LookaheadNode
from eigenwatch.replay.pacing.messages import Pace
from eigenwatch.replay.pacing.node import PacedNode
from eigenwatch.replay.plan import NodeSource
from eigenwatch.replay.simulator import Simulation
from eigenwatch.replay.simulator.fleet import COORDINATOR
from eigenwatch.tables import TableFormat, open_file
from eigenwatch.tables.source import Source

_PROGRESS_EVENTS = 500


def replay_simulated(
    fleet: Fleet,
    sources: Sequence[NodeSource],
    table_format: TableFormat,
    step_rows: int,
    seed: int,
    on_event: OnEvent,
) -> None:
    _allow_open_files(len(sources))
    opened = {source.name: open_file(source.path, table_format) for source in sources}
    SimulatedReplay(fleet, opened, step_rows, seed, on_event).run([s.rows for s in sources])


class SimulatedReplay:
    def __init__(
        self,
        fleet: Fleet,
        sources: Mapping[str, Source],
        step_rows: int,
        seed: int,
        on_event: OnEvent,
    ) -> None:
        self._on_event = on_event
        self._simulation = simulation = Simulation(for_replay(fleet), seed, on_event=on_event)
        self._coordinator = PacedCoordinator(simulation.coordinator, step_rows)
        simulation.network.wrap(COORDINATOR, self._coordinator)
        paced: dict[str, PacedNode] = {}
        for name in sources:
            simulation.start_node(name)
            paced[name] = PacedNode(simulation.nodes[name])
            simulation.network.wrap(simulation.addresses[name], paced[name])
        simulation.settle()
        self._nodes = {
            name: LookaheadNode(node, PacedFeed(sources[name], node))
            for name, node in paced.items()
        }
        for name, dozing in self._nodes.items():
            simulation.network.wrap(simulation.addresses[name], dozing)

    def run(self, lengths: Sequence[int]) -> None:
        """`lengths` holds the rows of each source."""
        clock, told = self._coordinator.data_clock, 0
        for step, pace in self._by_time(clock) if clock else self._by_rows(max(lengths)):
            self._take_step(step, pace)
            rows = sum(dozing.node.rows for dozing in self._nodes.values())
            if rows > told + sum(lengths) // _PROGRESS_EVENTS:
                told = rows
                self._on_event(ReplayProgress(rows))
        self._simulation.call_roll()
        self._on_event(self._coordinator.summary())

    def _by_rows(self, longest: int) -> Iterator[tuple[int, Pace]]:
        step_rows, watches = self._coordinator.step_rows, self._simulation.fleet.settings.watches
        last = first_step(longest, step_rows)
        first = min(last, first_step(min(watch.window for watch in watches), step_rows))
        # The last step asks for a row too many, so that a short window learns it is final.
        return (
            (step, Pace(step * step_rows + (step == last), 0.0)) for step in range(first, last + 1)
        )

    def _by_time(self, clock: DataClock) -> Iterator[tuple[int, Pace]]:
        while True:
            yield clock.step, Pace(0, 0.0, until_s=clock.now_s)
            if all(dozing.feed.ended for dozing in self._nodes.values()):
                return
            clock.advance(earliest(each.node.next_change_s for each in self._nodes.values()))

    def _take_step(self, step: int, pace: Pace) -> None:
        network = self._simulation.network
        # Frames take time, so every node has its rows before any hears from another.
        woken = [name for name, node in self._nodes.items() if node.step(pace)]
        for name in woken:
            network.turn(self._simulation.addresses[name])
        self._coordinator.step = step
        clocks_s = ((name, node.last_row_s) for name, node in self._nodes.items())
        self._coordinator.node_clocks_s = {name: s for name, s in clocks_s if s is not None}
        if woken or network.in_flight:
            self._simulation.settle()
        network.turn(COORDINATOR)  # incidents end by the passing of steps alone


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < count + 256:
        with contextlib.suppress(ValueError):  # opening the files will say so
            resource.setrlimit(resource.RLIMIT_NOFILE, (count + 256, hard))
