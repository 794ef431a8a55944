"""Where a map's tiles are made: by a running cluster, by child processes, or on Dask."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eigenwatch.maps.job.child_workers import keep_worker
from eigenwatch.maps.queue.host import QueueHost
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.system.errors import InputError

_MOST_BY_DEFAULT = 8


@dataclass(frozen=True, slots=True)
class PoolChoice:
    workers: int | None = None
    coordinator: str | None = None
    dask: str | None = None
    bind: str | None = None
    key: Path | None = None
    plugin: str | None = None

    def __post_init__(self) -> None:
        if self.coordinator is not None:
            split_address(self.coordinator)
        elif self.workers == 0:
            raise InputError("with --workers 0, give the --coordinator of a running cluster")


@dataclass(slots=True)
class WorkerPool:
    address: str
    security: Security
    duties: list[Callable[[], Coroutine[Any, Any, None]]] = field(default_factory=list)

    async def serving(self, work: Coroutine[Any, Any, None]) -> None:
        """Keep the pool going until the work ends, or the pool fails."""
        await first_to_finish(work, *(duty() for duty in self.duties))


@contextlib.asynccontextmanager
async def open_pool(choice: PoolChoice, tiles: int, on_event: OnEvent) -> AsyncIterator[WorkerPool]:
    async with contextlib.AsyncExitStack() as stack:
        cluster = None
        if choice.dask is not None:
            from eigenwatch.maps.job.dask_workers import connect

            cluster = await stack.enter_async_context(connect(choice.dask))
        own_key, key_file = None, choice.key
        if choice.coordinator is None:
            # A key for this run alone keeps other users of the host or network out of the queue.
            own_key = Key.generate("map")
            bind = choice.bind or f"tcp://{cluster.facing_host if cluster else '127.0.0.1'}:0"
            pool, lose = _host_queue(stack, bind, own_key)
            key_file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "key")
            own_key.write(key_file)
        else:
            pool = WorkerPool(
                choice.coordinator, Security(Key.read(key_file) if key_file else None)
            )
            lose = None
        arguments = ["worker", f"--coordinator={pool.address}"]
        arguments += [f"--plugin={choice.plugin}"] if choice.plugin else []
        keyed = [*arguments, f"--key={key_file}"] if key_file else arguments
        if cluster is not None:
            remote = arguments if own_key else keyed
            pool.duties.append(lambda: cluster.host_workers(choice.workers, remote, own_key))
        else:
            count = _local_count(choice, tiles)
            pool.duties += [lambda: keep_worker(keyed, lose, on_event)] * count
        yield pool


def _local_count(choice: PoolChoice, tiles: int) -> int:
    if choice.workers is not None or choice.coordinator is not None:
        return choice.workers or 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(min(cores or 1, _MOST_BY_DEFAULT, tiles // 4), 1)


def _host_queue(
    stack: contextlib.AsyncExitStack, bind: str, key: Key
) -> tuple[WorkerPool, Callable[[int], None] | None]:
    host, public = QueueHost(), key.public
    driver = stack.enter_context(Driver(lambda event: None, Security(key)))
    driver.link.admits = lambda offered: offered == public

    def lose(worker: int) -> None:
        host.queue.lose(worker)
        driver.wake()

    return WorkerPool(driver.link.listen(bind), Security(key), [lambda: driver.run(host)]), lose
