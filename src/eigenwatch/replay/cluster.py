"""A replay over real processes: the same daemons that a deployed fleet runs."""

import json
from asyncio.subprocess import Process
from collections.abc import Sequence

from eigenwatch.protocol.events import OnEvent, from_json
from eigenwatch.protocol.events.processes import Listening, Summary
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.replay.plan import NodeSource
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.processes import Children, children

MOST_PROCESSES = 256


async def replay_cluster(
    coordinator_options: Sequence[str],
    node_options: Sequence[str],
    sources: Sequence[NodeSource],
    on_event: OnEvent,
) -> None:
    async def relay(started: Children, coordinator: Process) -> None:
        assert coordinator.stdout is not None
        async for line in coordinator.stdout:
            event = from_json(json.loads(line))
            if isinstance(event, Listening):
                for source in sources:
                    own = [f"--name={source.name}", f"--source={source.path}"]
                    arguments = [
                        "paced-node",
                        f"--coordinator={event.address}",
                        *own,
                        *node_options,
                    ]
                    await started.start(f"the node {source.name!r}", arguments)
            on_event(event)
            if isinstance(event, Summary):
                return
        if await coordinator.wait():
            await started.raise_on_failure()
        raise EigenwatchError("the coordinator stopped before the replay ended")

    async with children() as started:
        fixed = ["--json", "--bind=tcp://127.0.0.1:0", f"--expect={len(sources)}"]
        arguments = ["paced-coordinator", *fixed, *coordinator_options]
        coordinator = await started.start("the coordinator", arguments, output=True)
        await first_to_finish(relay(started, coordinator), started.raise_on_failure())
