"""Our pull workers as long-lived Dask tasks. Dask cannot re-order tasks that it has queued."""

import asyncio
import contextlib
import logging
import tempfile
from collections.abc import AsyncIterator
from itertools import cycle, islice
from pathlib import Path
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


class DaskCluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        host = get_address_host(client.scheduler.address)
        self.facing_host: str = "127.0.0.1" if is_loopback(host) else get_ip(host)
        """Our own address on the cluster's network."""

    async def host_workers(self, count: int | None, arguments: list[str], key: Key | None) -> None:
        """One for each of the cluster's threads, or `count`. Dask moves those of a lost host."""
        threads = await self._client.nthreads()
        if not threads:
            raise InputError("the Dask cluster has no workers")
        most = max(threads.values())
        slots = [host for n in range(most) for host, own in threads.items() if n < own]
        hosts = islice(cycle(slots), count or len(slots))
        try:
            await first_to_finish(*(self._keep_hosted(host, arguments, key) for host in hosts))
        except EigenwatchError:
            raise
        except Exception as error:
            raise EigenwatchError(f"Dask could not host a worker: {error!r}") from error

    async def _keep_hosted(self, host: str, arguments: list[str], key: Key | None) -> None:
        """Dask blames a task once a few hosts have died under it, as pre-emptible ones do."""
        where = {"workers": [host], "allow_other_workers": True}
        while True:
            with contextlib.suppress(distributed.KilledWorker):
                await self._client.submit(host_worker, arguments, key, pure=False, **where)
                return


@contextlib.asynccontextmanager
async def connect(address: str) -> AsyncIterator[DaskCluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = await distributed.Client(
            address, asynchronous=True, timeout=_CONNECT_S, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach Dask at {address}: {error}") from error
    try:
        yield DaskCluster(client)
    finally:
        await client.close()


def host_worker(arguments: list[str], key: Key | None) -> None:
    """Runs on Dask, until its client lets go of it or dies."""
    worker = distributed.get_worker()
    task = worker.get_current_task()
    distributed.secede()  # the cluster's other work need not wait for this thread

    async def cancelled() -> None:
        while getattr(worker.state.tasks.get(task), "state", "") in ("executing", "long-running"):
            await asyncio.sleep(_CANCEL_CHECK_S)

    with tempfile.TemporaryDirectory() as folder:
        if key is not None:
            key.write(Path(folder, "key"))
            arguments = [*arguments, f"--key={Path(folder, 'key')}"]
        asyncio.run(first_to_finish(keep_worker(arguments, None, lambda event: None), cancelled()))
