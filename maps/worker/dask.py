"""Our pull workers as long-lived Dask tasks. Dask cannot re-order tasks that it has queued."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from itertools import cycle, islice
from typing import Any

import distributed
from distributed.comm import get_address_host
from distributed.utils import get_ip

from eigenwatch.maps.worker.pool import keep_worker
from eigenwatch.protocol.transport.address import is_loopback
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.protocol.transport.keys import Key
from eigenwatch.system.errors import EigenwatchError, InputError

_CONNECT_S = 10
_CANCEL_CHECK_S = 0.2


@contextlib.asynccontextmanager
async def connect(address: str) -> AsyncIterator[tuple[Any, str]]:
    """Gives a client, and our own address on the cluster's network."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = await distributed.Client(
            address, asynchronous=True, timeout=_CONNECT_S, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach Dask at {address}: {error}") from error
    async with client:
        host = get_address_host(client.scheduler.address)
        yield client, "127.0.0.1" if is_loopback(host) else get_ip(host)


async def host_workers(
    client: Any, count: int | None, arguments: list[str], key: Key | None
) -> None:
    """One for each of the cluster's threads, or `count`. Dask moves those of a lost host."""

    async def keep_hosted(host: str) -> None:
        """Dask blames a task once a few hosts have died under it, as pre-emptible ones do."""
        where = {"workers": [host], "allow_other_workers": True}
        while True:
            with contextlib.suppress(distributed.KilledWorker):
                await client.submit(host_worker, arguments, key, pure=False, **where)
                return

    if not (threads := await client.nthreads()):
        raise InputError("the Dask cluster has no workers")
    slots = [host for n in range(max(threads.values())) for host in threads if n < threads[host]]
    try:
        await first_to_finish(*map(keep_hosted, islice(cycle(slots), count or len(slots))))
    except EigenwatchError:
        raise
    except Exception as error:
        raise EigenwatchError(f"Dask could not host a worker: {error!r}") from error


def host_worker(arguments: list[str], key: Key | None) -> None:
    """Runs on Dask, until its client lets go of it or dies."""
    worker = distributed.get_worker()
    task = worker.get_current_task()
    distributed.secede()  # the cluster's other work need not wait for this thread

    async def cancelled() -> None:
        while getattr(worker.state.tasks.get(task), "state", "") in ("executing", "long-running"):
            await asyncio.sleep(_CANCEL_CHECK_S)

    asyncio.run(first_to_finish(keep_worker(arguments, key, None, lambda _: None), cancelled()))
