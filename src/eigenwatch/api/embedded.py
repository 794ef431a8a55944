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

from eigenwatch.api.inlet import Inlet
from eigenwatch.api.rows import Habits, raw_cell
from eigenwatch.node.daemon import NodeConfig, joined
from eigenwatch.protocol.events import Event, Log, Warned
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.system.errors import EigenwatchError

BACKLOG_VALUES = 1 << 20
"""How much may be pushed while the node does not know what is watched."""
_VALUES_PER_PUSH = 32
"""What keeping a push costs in itself."""
_LEAVE_S, _PAUSE_S = 10.0, 1.0
_RESTART_S = 0.5, 30.0
"""The first pause before a node that has failed starts again, and the longest."""
LOG = logging.getLogger("eigenwatch")


class Embedded:
    """It starts again after any failure, until it is stopped. Only `checked` raises for those."""

    def __init__(self, config: NodeConfig, strict: bool, closed: bool = False) -> None:
        """If `strict`, a first push that lacks a column is refused, as a typo."""
        self.config, self.habits = config, Habits(strict=strict)
        self.inlet: Inlet | None = None
        """Set while the node is running and knows the watch."""
        self.dropped = 0
        self._failure: Exception | None = None
        self._rejected: Exception | None = None
        self._backlog: deque[tuple[Any, int]] = deque()
        self._backlog_values = 0
        self._asked: set[Future[None]] = set()
        self._covered: set[Future[None]] = set()
        """Those asked before the present turn began, so that it sees all their rows."""
        self._lock = threading.Lock()
        self._loop = uvloop.new_event_loop()
        self._stopping, self._on_purpose = asyncio.Event(), True
        if closed:
            self._stopping.set()
        self._wake_driver: Callable[[], None] = lambda: None
        self._thread = threading.Thread(target=self._run, name="eigenwatch", daemon=True)
        self._thread.start()

    def push(self, rows: Any) -> None:
        """The general way in. `inlet.push_row` is the quick one."""
        with self._lock:
            if (inlet := self.inlet) is None:
                self._hold(rows)
                return
        inlet.push(rows)

    @contextlib.contextmanager
    def checked(self) -> Iterator[Future[None]]:
        """Gives a future that is done once all rows so far are checked by a node with a place."""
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

    def stop(self, on_purpose: bool) -> None:
        """Leave the fleet, or else go missing from it, and wait for the thread."""
        if self._thread.is_alive():  # in a forked child it is not, and the loop is the parent's
            self._on_purpose = on_purpose
            self._call(self._stopping.set)
            if threading.current_thread() is not self._thread:
                self._thread.join(_LEAVE_S)

    def pause_until(self, resumed: threading.Event) -> None:
        """Return once the thread rests between two of its tasks, where it holds no lock."""
        resting = threading.Event()

        def rest() -> None:
            resting.set()
            resumed.wait()

        if self._call(rest):
            resting.wait(_PAUSE_S)

    def _raise_failure(self) -> None:
        rejected, self._rejected = self._rejected, None
        if error := self._failure or rejected:
            raise error.with_traceback(None)

    def _hold(self, rows: Any) -> None:
        """Keep the latest pushes: they are the ones that a window would have kept."""
        if self._stopping.is_set():
            self._drop("it is closed")
            return
        values = _VALUES_PER_PUSH + _count_values(rows)
        self._backlog.append((_copied(rows) if values <= BACKLOG_VALUES else None, values))
        self._backlog_values += values
        while self._backlog_values > BACKLOG_VALUES:
            self._backlog_values -= self._backlog.popleft()[1]
            self._drop("it has not joined yet")

    def _drop(self, cause: str | Exception) -> None:
        """Logs the 1st, 2nd, 4th, 8th... to keep a flood short. `checked` raises an error."""
        self.dropped += 1
        if isinstance(cause, Exception):
            self._rejected = cause
        if self.dropped.bit_count() == 1:
            LOG.warning("%s: %s; pushes dropped so far: %d", self.config.name, cause, self.dropped)

    def _call(self, job: Callable[[], None]) -> bool:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            return bool(self._loop.call_soon_threadsafe(job))
        return False

    def _wake(self) -> None:
        self._call(self._turn)

    def _turn(self) -> None:
        with self._lock:
            self._covered = set(self._asked)
        self._wake_driver()

    def _run(self) -> None:
        # A runner with its own factory leaves the program's loop and policy alone.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(first_to_finish(self._stopping.wait(), self._serve_again()))
        self._fail(EigenwatchError(f"the node {self.config.name!r} is closed"))

    def _fail(self, failure: Exception) -> None:
        with self._lock:
            self._failure, self.inlet = failure, None
            self._answer(self._asked)

    def _answer(self, futures: set[Future[None]]) -> None:
        for future in futures & self._asked:
            self._asked.remove(future)
            future.set_result(None)

    async def _serve_again(self) -> None:
        pause_s = _RESTART_S[0]
        while True:
            try:
                await self._serve()
            except Exception as error:
                LOG.error("%s has stopped, and will start again: %s", self.config.name, error)
                self._fail(error)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _RESTART_S[1])

    async def _serve(self) -> None:
        async with joined(self.config, self._log) as node:
            inlet = Inlet(node.machine, self.habits, self._wake, self._drop)
            self._wake_driver = node.driver.wake
            self._open(inlet)

            def after_turn() -> None:
                if node.machine.board.connected(PARENT):
                    with self._lock:
                        self._answer(self._covered)

            try:
                await first_to_finish(node.driver.run(inlet, after_turn), node.keep(inlet.held))
            finally:
                node.on_purpose = self._on_purpose

    def _open(self, inlet: Inlet) -> None:
        with self._lock:
            while self._backlog:
                try:
                    inlet.push(self._backlog.popleft()[0])
                except Exception as error:
                    self._drop(error)
            self.inlet, self._failure, self._backlog_values = inlet, None, 0

    def _log(self, event: Event) -> None:
        if isinstance(event, Log | Warned):
            level = logging.WARNING if isinstance(event, Warned) else logging.INFO
            LOG.log(level, "%s: %s", self.config.name, event.text)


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
    if isinstance(rows, dict | list | tuple):
        return sum(map(_count_values, rows.values() if isinstance(rows, dict) else rows))
    return 1 + len(rows) // 8 if isinstance(rows, str) else 1
