"""The processes of a replay: the live machines and links, paced, and with no store."""

import secrets

from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.node.daemon import NodeConfig, joined
from eigenwatch.node.intake.pump import Pump
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import Listening
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.replay.pacing.coordinator import PacedCoordinator, for_replay
from eigenwatch.replay.pacing.feed import PacedFeed
from eigenwatch.replay.pacing.node import PacedNode
from eigenwatch.replay.pacing.waves import Waves
from eigenwatch.tables import open_file


async def run_paced(fleet: Fleet, bind: str, step_rows: int, on_event: OnEvent) -> None:
    """Coordinate until every node's input has ended."""
    machine = CoordinatorMachine(for_replay(fleet), session=secrets.randbits(62))
    paced = PacedCoordinator(machine, step_rows)
    machine.services.append(waves := Waves(paced))
    with Driver(on_event) as driver:
        on_event(Listening(driver.link.listen(bind)))
        await driver.run(paced, done=lambda: waves.finished)


async def run_paced_node(config: NodeConfig, on_event: OnEvent) -> None:
    """Serve until cancelled."""
    async with joined(config, on_event, PacedNode) as node:
        paced = node.turned
        assert isinstance(paced, PacedNode)
        pump = Pump(PacedFeed(open_file(config.source, config.table_format), paced))
        await first_to_finish(node.driver.run(paced, pump.note_demand), pump.run(node.driver.wake))
