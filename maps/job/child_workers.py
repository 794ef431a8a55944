"""A worker as a child process."""

import secrets
from collections.abc import Callable

from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import Log
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.processes import children

_MOST_FALSE_STARTS = 20


async def keep_worker(
    arguments: list[str], lose: Callable[[int], None] | None, on_event: OnEvent
) -> None:
    """Replace the worker whenever it dies, unless it fails by itself before it is ready."""
    false_starts = 0
    while True:
        name = secrets.randbits(62)
        async with children() as started:
            process = await started.start(
                "a worker", [*arguments, f"--identity={name}", "--json"], output=True
            )
            assert process.stdout is not None
            ready = False
            while output := await process.stdout.read(1 << 16):  # a plug-in may print, too
                ready = ready or b'"ready"' in output
            false_starts = 0 if ready else false_starts + 1
            if false_starts and (await process.wait() > 0 or false_starts > _MOST_FALSE_STARTS):
                if not process.returncode:
                    raise EigenwatchError("the workers stop as soon as they start")
                await started.raise_on_failure()
        if lose is not None:
            lose(name)
        on_event(Log("A worker died; starting another"))
