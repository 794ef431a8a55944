"""`Node` and `AsyncNode`."""

import asyncio
import dataclasses
import os
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from eigenwatch.api.embedded import Embedded
from eigenwatch.node.daemon import NodeConfig
from eigenwatch.protocol import limits
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.system.errors import EigenwatchError, InputError

_HANDLES: weakref.WeakSet["_Handle"] = weakref.WeakSet()
_FORK = threading.local()


class _Handle:
    _embedded: Embedded | None
    _leave: Callable[[], object]

    def __init__(
        self,
        coordinator: str = "tcp://127.0.0.1:7400",
        name: str | None = None,
        *,
        wait: float = 30.0,
        key: str | os.PathLike[str] | None = None,
        insecure: bool = False,
        listen: str | None = None,
        advertise: str | None = None,
        state: str | os.PathLike[str] | None = None,
        per_process: bool = False,
        share_rows: bool = False,
    ) -> None:
        security = Security(Key.read(Path(key)) if key else None, insecure)
        if name is None:
            name = security.key.name if security.key else socket.gethostname()
        limits.check_name(name, "node")
        split_address(coordinator)
        folder = Path(state) if state else None
        self._config = NodeConfig(
            coordinator,
            name,
            listen=listen,
            advertise=advertise,
            security=security,
            state=folder,
            share_rows=share_rows,
        )
        self._wait_s = 0.0 if per_process else wait
        self._closed = False
        self._forget_node()
        if per_process:
            _for_this_process(self._config)  # refuses now, and not in a request
        else:
            self._start(self._config)
        _HANDLES.add(self)
        self._started()

    def _started(self) -> None:
        pass

    @property
    def name(self) -> str:
        """What the fleet calls this process's node."""
        return (self._embedded.config if self._embedded else _for_this_process(self._config)).name

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns that are watched, in the order of an unnamed row. None until joined."""
        inlet = self._embedded and self._embedded.inlet
        return inlet.buffer.wanted.columns if inlet else None

    def __repr__(self) -> str:
        name = (self._embedded.config if self._embedded else self._config).name
        return f"{type(self).__name__}({self._config.coordinator!r}, name={name!r})"

    def _running(self) -> Embedded:
        """A worker's node starts with its first push."""
        if self._embedded is None:
            with self._starting:
                if self._closed:
                    raise EigenwatchError(f"the node {self._config.name!r} is closed")
                return self._embedded or self._start(_for_this_process(self._config))
        return self._embedded

    def _start(self, config: NodeConfig) -> Embedded:
        embedded = self._embedded = Embedded(config)
        # A node that is dropped, or still open at exit, leaves the fleet rather than go missing.
        self._leave = weakref.finalize(self, embedded.stop)
        if workers := sys.modules.get("multiprocessing.util"):  # whose exit skips `atexit`
            workers.Finalize(self, self._leave, exitpriority=0)
        return embedded

    def _close(self) -> None:
        with self._starting:
            self._closed = True
        self._leave()

    def _forget_node(self) -> None:
        """A forked child has its parent's memory, but not the node's thread or its sockets."""
        self._embedded = None
        self._leave = lambda: None
        self._starting = threading.Lock()


def _for_this_process(config: NodeConfig) -> NodeConfig:
    ports = [split_address(address)[1] for address in (config.listen, config.advertise) if address]
    if config.state or any(ports):
        raise InputError("workers cannot share `state`, or a port in `listen` or `advertise`")
    suffix = f"/{os.getpid()}"
    name = config.name[: limits.MAX_NAME_CHARACTERS - len(suffix)] + suffix
    return dataclasses.replace(config, name=name)


def _before_fork() -> None:
    """A lock that a node's thread held, in BLAS or `cached_property`, would hang the child's."""
    _FORK.done = threading.Event()
    for handle in list(_HANDLES):
        if handle._embedded:
            handle._embedded.pause_until(_FORK.done)


def _after_fork_in_child() -> None:
    for handle in _HANDLES:
        handle._forget_node()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _FORK.done.set(),
    after_in_child=_after_fork_in_child,
)


class Node(_Handle):
    """A member of the fleet inside this process. Any thread may push to it.

    It joins within `wait` seconds or raises; with `wait=0` it joins in the background, whenever
    the coordinator answers. With `per_process`, as under a pre-fork server, each process that
    pushes joins in the background as NAME/PID. The rest are the flags of `eigenwatch node`.

        import eigenwatch

        with eigenwatch.Node("tcp://127.0.0.1:7400", name="web-1") as node:
            node.push({"latency": 0.21, "size": 512})
            node.push([[0.19, 480], [0.35, 2048]])
            node.flush()
            print(node.columns)  # ('latency', 'size')
    """

    def _started(self) -> None:
        try:
            if self._wait_s:
                self.flush(self._wait_s)
        except BaseException:
            self.close()
            raise

    def push(self, rows: Any) -> None:
        """Add one row, or an array, a list, or a pandas, polars or Arrow table of them.

        It never waits for the network. A row with None or NaN is skipped and counted, except
        by a drift watch, which counts each feature's gaps.
        """
        embedded = self._embedded or self._running()
        if (inlet := embedded.inlet) is None or not inlet.push_row(rows):
            embedded.push(rows)

    def flush(self, timeout: float | None = 30.0) -> None:
        """Return once the pushed rows are in the window and checked."""
        with self._running().checked() as done:
            done.result(timeout)

    def close(self) -> None:
        """Leave the fleet, and take this node's window out of the model."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncNode(_Handle):
    """`Node` for asyncio. It joins on `async with`, and keeps batches off the event loop.

    For example:

        import asyncio
        import eigenwatch

        async def serve():
            async with eigenwatch.AsyncNode("tcp://127.0.0.1:7400", name="web-2") as node:
                await node.push({"latency": 0.21, "size": 512})
                await node.flush()
                print(node.columns)  # ('latency', 'size')

        asyncio.run(serve())
    """

    async def push(self, rows: Any) -> None:
        """As `Node.push`."""
        embedded = self._embedded or self._running()
        if (inlet := embedded.inlet) is None or not inlet.push_row(rows):
            await asyncio.to_thread(embedded.push, rows)

    async def flush(self, timeout: float | None = 30.0) -> None:
        """As `Node.flush`."""
        with self._running().checked() as done:
            await asyncio.wait_for(asyncio.wrap_future(done), timeout)

    async def close(self) -> None:
        """As `Node.close`."""
        await asyncio.to_thread(self._close)

    async def __aenter__(self) -> Self:
        try:
            if self._wait_s:
                await self.flush(self._wait_s)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
