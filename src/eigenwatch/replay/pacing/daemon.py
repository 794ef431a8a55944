"""A replay's node process: the live machine and links, paced."""

from eigenwatch.node.daemon import NodeConfig, joined
from eigenwatch.node.intake.pump import Pump
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.replay.pacing.feed import PacedFeed
from eigenwatch.replay.pacing.node import PacedNode
from eigenwatch.tables import open_file


async def run_paced_node(config: NodeConfig, on_event: OnEvent) -> None:
    """Serve until cancelled."""
    async with joined(config, on_event, PacedNode) as node:
        paced = node.turned
        assert isinstance(paced, PacedNode)
        pump = Pump(PacedFeed(open_file(config.source, config.table_format), paced))
        await first_to_finish(node.driver.run(paced, pump.note_demand), pump.run(node.driver.wake))
