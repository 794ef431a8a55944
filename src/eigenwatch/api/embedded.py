"""A node on a thread of its own, inside another program."""

import asyncio
import contextlib
import copy
import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

import uvloop

from eigenwatch.api.cells import raw_cell
from eigenwatch.api.inlet import Inlet
from eigenwatch.node.daemon import NodeConfig, joined
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.events.processes import Log, Warned
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.system.errors import EigenwatchError

BACKLOG_VALUES = 1 << 20
"""How much may be pushed before the coordinator has said what is watched."""
_VALUES_PER_PUSH = 32
"""What keeping a push costs in itself."""
_LEAVE_S, _PAUSE_S = 10.0, 1.0
_LOG = logging.getLogger("eigenwatch")


class Embedded:
    def __init__(self, config: NodeConfig) -> None:
        self.config = config
        self.inlet: Inlet | None = None
        """Set while the node is running and knows the watch."""
        self._failure: Exception | None = None
        self._rejected: Exception | None = None
        self._backlog: deque[tuple[Any, int]] = deque()
        self._backlog_values = self._dropped = 0
        self._asked: set[Future[None]] = set()
        self._covered: set[Future[None]] = set()
        self._lock = threading.Lock()
        self._loop = uvloop.new_event_loop()
        self._stopping = asyncio.Event()
        self._turn: Callable[[], None] = lambda: None
        self._thread = threading.Thread(target=self._run, name="eigenwatch", daemon=True)
        self._thread.start()

    def push(self, rows: Any) -> None:
        """The general way in. `inlet.push_row` is the quick one."""
        self._raise_failure()
        with self._lock:
            if (inlet := self.inlet) is None:
                self._hold(rows)
                return
        if not inlet.push_row(rows):
            inlet.push_table(rows)

    @contextlib.contextmanager
    def checked(self) -> Iterator[Future[None]]:
        """Gives a future that is done once all rows so far are checked by a node with a place."""
        self._raise_failure()
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            self._raise_failure()
            self._asked.add(future)
        self._wake()
        try:
            yield future
        except TimeoutError:
            raise EigenwatchError(
                f"no answer from a coordinator at {self.config.coordinator}; "
                "if it is running, check that it allows this node's key"
            ) from None
        finally:
            with self._lock:
                self._asked.discard(future)
        self._raise_failure()

    def stop(self) -> None:
        """Leave the fleet, and wait for the thread."""
        if self._thread.is_alive():
            with contextlib.suppress(RuntimeError):  # the loop has just closed
                self._loop.call_soon_threadsafe(self._stopping.set)
            if threading.current_thread() is not self._thread:
                self._thread.join(_LEAVE_S)

    def pause_until(self, resumed: threading.Event) -> None:
        """Return once the thread rests between two of its tasks, where it holds no lock."""
        resting = threading.Event()

        def rest() -> None:
            resting.set()
            resumed.wait()

        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(rest)
            resting.wait(_PAUSE_S)

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure.with_traceback(None)
        if rejected := self._rejected:
            self._rejected = None
            raise rejected

    def _hold(self, rows: Any) -> None:
        """Keep the latest pushes: they are the ones that a window would have kept."""
        values = _VALUES_PER_PUSH + _count_values(rows)
        self._backlog.append((_copied(rows) if values <= BACKLOG_VALUES else None, values))
        self._backlog_values += values
        while self._backlog_values > BACKLOG_VALUES:
            self._backlog_values -= self._backlog.popleft()[1]
            self._dropped += 1
            if self._dropped.bit_count() == 1:
                _LOG.warning(
                    "%s has not joined yet; pushes dropped so far: %d",
                    self.config.name,
                    self._dropped,
                )

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed; the next call says why
            self._loop.call_soon_threadsafe(self._turn)

    def _run(self) -> None:
        failure: Exception = EigenwatchError(f"the node {self.config.name!r} is closed")
        try:
            # A runner with its own factory leaves the program's loop and policy alone.
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(first_to_finish(self._until_stopped(), self._serve()))
        except Exception as error:
            _LOG.error("%s has stopped: %s", self.config.name, error)
            failure = error
        with self._lock:
            self._failure, self.inlet = failure, None
            for future in self._asked:
                if not future.done():
                    future.set_result(None)

    async def _until_stopped(self) -> None:
        await self._stopping.wait()

    async def _serve(self) -> None:
        async with joined(self.config, self._log) as node:
            inlet = Inlet(node.machine, self._wake)
            self._turn = node.driver.wake
            self._open(inlet)

            def after_turn() -> None:
                # Only a turn that began after a flush was asked for has seen all its rows.
                with self._lock:
                    placed = node.machine.board.connected(PARENT)
                    for future in self._covered & self._asked if placed else ():
                        self._asked.remove(future)
                        future.set_result(None)
                    self._covered = set(self._asked)
                if self._covered and placed:
                    node.driver.wake()

            await first_to_finish(node.driver.run(inlet, after_turn), node.keep(inlet.held))

    def _open(self, inlet: Inlet) -> None:
        with self._lock:
            while self._backlog:
                rows, _ = self._backlog.popleft()
                try:
                    if not inlet.push_row(rows):
                        inlet.push_table(rows)
                except EigenwatchError as error:
                    self._rejected = error
            self.inlet = inlet

    def _log(self, event: Event) -> None:
        if isinstance(event, Log | Warned):
            _LOG.info("%s: %s", self.config.name, event.text)


def _copied(rows: Any) -> Any:
    """A request may hold what refuses to be copied, such as a tensor that tracks gradients."""
    try:
        return copy.deepcopy(rows)
    except Exception:
        rows = rows._asdict() if hasattr(rows, "_asdict") else rows
        if isinstance(rows, Mapping):
            return {key: _copied(cell) for key, cell in rows.items()}
        return list(map(_copied, rows)) if isinstance(rows, list | tuple) else raw_cell(rows)


def _count_values(rows: Any) -> int:
    if hasattr(rows, "shape"):
        return int(math.prod(rows.shape))
    if isinstance(rows, dict):
        return sum(map(_count_values, rows.values()))
    if isinstance(rows, list | tuple):
        return sum(map(_count_values, rows))
    return 1 + len(rows) // 8 if isinstance(rows, str) else 1
