"""A replay over real sockets: the live machines, paced, with a process for each node."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.replay.inputs import NodeSource
from eigenwatch.replay.pacing.coordinator import PacedCoordinator, Script, for_replay
from eigenwatch.replay.pacing.waves import Waves
from eigenwatch.system.processes import Children

MOST_PROCESSES = 256
_NODE_TIMEOUT_S = 120
"""Generous, because a crowded host is slow and a process that dies is seen at once."""


async def replay_cluster(
    fleet: Fleet,
    sources: Sequence[NodeSource],
    node_options: Sequence[str],
    script: Script,
    on_event: OnEvent,
) -> None:
    """Coordinate until every node's input has ended."""
    settings = fleet.settings.replace(timeout_s=_NODE_TIMEOUT_S, paced=True)
    machine = CoordinatorMachine(
        for_replay(replace(fleet, settings=settings)), secrets.randbits(62)
    )
    paced = PacedCoordinator(machine, script)
    machine.services.append(waves := Waves(paced))
    with Driver(on_event) as driver:
        joining = ["paced-node", f"--coordinator={driver.link.listen('tcp://127.0.0.1:0')}"]
        async with Children() as started:

            async def start_nodes() -> None:
                for name, path, _ in sources:
                    own = [f"--name={name}", f"--source={path}"]
                    await started.start(f"the node {name!r}", [*joining, *own, *node_options])
                await started.raise_on_failure()

            await first_to_finish(driver.run(paced, done=lambda: waves.finished), start_nodes())
