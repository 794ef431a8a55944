"""`Node` and `AsyncNode`."""

import asyncio
import contextlib
import dataclasses
import os
import signal
import socket
import sys
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from eigenwatch.api.embedded import LOG, Embedded
from eigenwatch.node.daemon import NodeConfig
from eigenwatch.protocol import limits
from eigenwatch.protocol.transport.address import coordinators_in, split_address
from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.protocol.tree import Profile, Tag
from eigenwatch.system.errors import EigenwatchError, InputError

_HANDLES: weakref.WeakSet["_Handle"] = weakref.WeakSet()
_FORK = threading.local()
_FAREWELL_S = 1.0
_STOPPED_CODES = None, 0, 128 + signal.SIGINT, 128 + signal.SIGTERM


class _Handle:
    _embedded: Embedded | None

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
        group: str = "",
        tags: Mapping[str, str] | None = None,
    ) -> None:
        security = Security(Key.read(Path(key)) if key else None, insecure)
        if name is None:
            name = security.key.name if security.key else socket.gethostname()
        limits.check_name(name, "node")
        coordinators_in(coordinator)
        folder = Path(state) if state else None
        self._config = NodeConfig(
            coordinator,
            name,
            listen=listen,
            advertise=advertise,
            security=security,
            state=folder,
            share_rows=share_rows,
            profile=Profile(group, tuple(Tag(*tag) for tag in (tags or {}).items())),
        )
        if per_process and (folder or _has_port(listen) or _has_port(advertise)):
            raise InputError("workers cannot share `state`, or a port in `listen` or `advertise`")
        self._per_process, self._wait_s = per_process, 0.0 if per_process else wait
        self._closed = False
        self._forget_node()
        if not per_process:
            self._start(self._config)
        _HANDLES.add(self)
        self._started()

    def _started(self) -> None:
        pass

    @property
    def name(self) -> str:
        """What the fleet calls this process's node."""
        return (self._embedded.config if self._embedded else _as_worker(self._config)).name

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns that are watched, in the order of an unnamed row. None until joined."""
        return (self._embedded and self._embedded.habits.columns) or None

    @property
    def dropped(self) -> int:
        """How many pushes this process has lost for reasons that `push` did not raise."""
        return self._embedded.dropped if self._embedded else 0

    def __repr__(self) -> str:
        name = (self._embedded.config if self._embedded else self._config).name
        return f"{type(self).__name__}({self._config.coordinator!r}, name={name!r})"

    def _running(self) -> Embedded:
        """A worker's node starts with its first push."""
        with self._starting:
            return self._embedded or self._start(_as_worker(self._config))

    def _push(self, rows: Any) -> None:
        try:
            embedded = self._embedded or self._running()
        except (OSError, RuntimeError) as error:  # no descriptor or thread to spare
            LOG.error("%s cannot start, and drops a push: %s", self.name, error)
        else:
            embedded.push(rows)

    def _start(self, config: NodeConfig) -> Embedded:
        embedded = self._embedded = Embedded(config, bool(self._wait_s), self._closed)
        # A node that is dropped, or still open at exit, does not just fall silent.
        at_exit = weakref.finalize(self, _abandon, embedded)
        if workers := sys.modules.get("multiprocessing.util"):  # whose exit skips `atexit`
            workers.Finalize(self, at_exit, exitpriority=0)
        return embedded

    def _close(self, on_purpose: bool) -> None:
        if self._per_process and on_purpose and not (self._embedded or self._closed):
            # Only a member can say that the service is closed, as its master may have to.
            with contextlib.suppress(EigenwatchError), self._running().checked() as done:
                done.result(_FAREWELL_S)
        with self._starting:
            self._closed = True
        if self._embedded:
            self._embedded.stop(on_purpose)

    def _forget_node(self) -> None:
        """A forked child has its parent's memory, but not the node's thread or its sockets."""
        self._embedded = None
        self._starting = threading.Lock()


def _has_port(address: str | None) -> bool:
    return bool(address and split_address(address)[1])


def _as_worker(config: NodeConfig) -> NodeConfig:
    """The child of a node that holds a state folder or a port does without them."""
    suffix = f"/{os.getpid()}"
    return dataclasses.replace(
        config,
        name=config.name[: limits.MAX_NAME_CHARACTERS - len(suffix)] + suffix,
        worker=True,
        state=None,
        listen=None if _has_port(config.listen) else config.listen,
        advertise=None if _has_port(config.advertise) else config.advertise,
    )


def _on_purpose(error: BaseException | None) -> bool:
    """Whether a program that ends with this was told to, as by Ctrl-C, and did not fail."""
    if isinstance(error, SystemExit):
        return error.code in _STOPPED_CODES
    return not isinstance(error, Exception)


def _abandon(embedded: Embedded) -> None:
    """A worker that exits has not closed its service's node. A prompt outlives its errors."""
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    embedded.stop(_on_purpose(sys.exception() or uncaught) and not embedded.config.worker)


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
            self._close(on_purpose=True)
            raise

    def push(self, rows: Any) -> None:
        """Add one row, or an array, a list, or a pandas, polars or Arrow table of them.

        It never waits for the network. A row with None or NaN is skipped and counted, except
        by a drift watch, which counts each feature's gaps. It raises only if `rows` is wrong;
        any other failure is logged, counted in `dropped`, and raised by `flush`.
        """
        if not (self._embedded and (inlet := self._embedded.inlet) and inlet.push_row(rows)):
            self._push(rows)

    def flush(self, timeout: float | None = 30.0) -> None:
        """Return once the pushed rows are in the window and checked."""
        with self._running().checked() as done:
            done.result(timeout)

    def close(self) -> None:
        """Leave the fleet, and take this node's window out of the model.

        While an exception is on its way out, as from `with`, the node goes missing instead.
        """
        self._close(_on_purpose(sys.exception()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._close(_on_purpose(error))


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
        if not (self._embedded and (inlet := self._embedded.inlet) and inlet.push_row(rows)):
            await asyncio.to_thread(self._push, rows)

    async def flush(self, timeout: float | None = 30.0) -> None:
        """As `Node.flush`."""
        with self._running().checked() as done:
            await asyncio.wait_for(asyncio.wrap_future(done), timeout)

    async def close(self) -> None:
        """As `Node.close`."""
        await asyncio.to_thread(self._close, _on_purpose(sys.exception()))

    async def __aenter__(self) -> Self:
        try:
            if self._wait_s:
                await self.flush(self._wait_s)
        except BaseException:
            await asyncio.to_thread(self._close, True)
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await asyncio.to_thread(self._close, _on_purpose(error))
