"""Where a map's tiles are made: by a running cluster, by child processes, or on Dask."""

import asyncio
import contextlib
import math
import os
import secrets
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from pathlib import Path
from typing import Any, NamedTuple

from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.queue.queue import QueueHost
from eigenwatch.protocol.events import Log, OnEvent
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.processes import Children

_MOST_BY_DEFAULT = 8
_MOST_FALSE_STARTS = 20
_BEHIND_THE_PAGE = 5
"""The niceness of a page's workers, which would otherwise slow the page and the browser."""


class WorkerPool(NamedTuple):
    address: str
    security: Security
    failure: asyncio.Future[None]
    """Ends only if the pool fails."""


@contextlib.asynccontextmanager
async def open_pool(
    options: MapOptions, tiles: int, on_event: OnEvent
) -> AsyncIterator[WorkerPool]:
    async with contextlib.AsyncExitStack() as stack:
        client, host = None, "127.0.0.1"
        if options.dask is not None:
            from eigenwatch.maps.worker import dask

            client, host = await stack.enter_async_context(dask.connect(options.dask))
        arguments = [f"--plugin={options.plugin}"] if options.plugin else []
        duties: list[Coroutine[Any, Any, None]] = []
        if address := options.coordinator:
            key, lose = None, None
            security = Security(Key.read(options.key) if options.key else None)
            arguments += [f"--key={options.key}"] if options.key else []
        else:
            # A key for this run alone keeps other users of the host or network out of the queue.
            key, queue = Key.generate("map"), QueueHost()
            security, lose = Security(key), queue.queue.lose
            driver = stack.enter_context(Driver(lambda event: None, security))
            driver.link.admits = key.public.__eq__
            address = driver.link.listen(options.queue_bind or f"tcp://{host}:0")
            duties.append(driver.run(queue))
        arguments.append(f"--coordinator={address}")
        if client is not None:
            duties.append(dask.host_workers(client, options.workers, arguments, key))
        else:
            kept = arguments, key, lose, on_event, _BEHIND_THE_PAGE * options.serve
            duties += (keep_worker(*kept) for _ in range(_local_count(options, tiles)))
        failure = asyncio.create_task(first_to_finish(*duties, asyncio.sleep(math.inf)))
        try:
            await asyncio.sleep(0)
            yield WorkerPool(address, security, failure)
        finally:
            failure.cancel()
            await asyncio.gather(failure, return_exceptions=True)


async def keep_worker(
    arguments: list[str],
    key: Key | None,
    lose: Callable[[int], None] | None,
    on_event: OnEvent,
    niceness: int = 0,
) -> None:
    """Run a child process, and replace it whenever it dies, unless it fails to start."""
    false_starts = 0
    while True:
        name = secrets.randbits(62)
        command = ["worker", *arguments, f"--identity={name}", "--json"]
        async with contextlib.AsyncExitStack() as stack:
            if key is not None:
                key.write(file := Path(stack.enter_context(tempfile.TemporaryDirectory()), "key"))
                command.append(f"--key={file}")
            started = await stack.enter_async_context(Children())
            process = await started.start("a worker", command, output=True)
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + niceness)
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


def _local_count(options: MapOptions, tiles: int) -> int:
    if options.workers is not None or options.coordinator is not None:
        return options.workers or 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(min(cores or 1, _MOST_BY_DEFAULT, tiles // 4), 1)
