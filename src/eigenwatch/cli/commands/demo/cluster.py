"""The demo's cluster: a live coordinator here, and a node process for each telescope."""

import asyncio
import contextlib
import itertools
import os
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import numpy as np

from eigenwatch.cli.commands.demo import script
from eigenwatch.coordinator.daemon import CoordinatorConfig, run_coordinator
from eigenwatch.coordinator.machine import Fleet
from eigenwatch.coordinator.web.server import HttpConfig
from eigenwatch.plane.galaxy_stream import COLUMNS
from eigenwatch.protocol.conditions.rules import IncidentRules
from eigenwatch.protocol.events import Event, OnEvent
from eigenwatch.protocol.events.processes import Listening
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.protocol.tree import Settings
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.processes import Children, children
from eigenwatch.watches.covariance.watch import CovarianceWatch

_BATCH_ROWS = 150
_PATIENCE_S = 120


async def run_demo(
    seconds: float | None,
    bind: str,
    http: HttpConfig,
    show: OnEvent,
    narrate: Callable[[str], None],
) -> None:
    """Without `seconds`, until cancelled."""
    watch = CovarianceWatch(COLUMNS, script.WINDOW, tolerance=0.3)
    settings = Settings((watch,), timeout_s=8, warmup_s=_PATIENCE_S)
    # The default span suits a window of minutes or hours; this one passes in seconds.
    rules = IncidentRules(span=2 * script.WINDOW / script.ROWS_PER_S)
    config = CoordinatorConfig(
        Fleet(settings, fanout=3, expected_nodes=script.TELESCOPES, incidents=rules),
        bind,
        http,
        security=Security(insecure=http.insecure),
        caption=script.CAPTION,
    )
    demo = _Demo(seconds, show, narrate)
    narrate(f"{script.CAPTION}\nEach telescope is a process, and no row leaves it.\n")
    with tempfile.TemporaryDirectory(prefix="eigenwatch-") as folder:
        async with children() as started:
            await first_to_finish(
                run_coordinator(config, demo.hear),
                demo.play(started, Path(folder)),
                started.raise_on_failure(),
            )


class _Demo:
    def __init__(self, seconds: float | None, show: OnEvent, narrate: Callable[[str], None]):
        self._seconds = seconds
        self._show = show
        self._narrate = narrate
        self._listening = Listening("")
        self._heard = {kind: asyncio.Event() for kind in ("listening", "model", "alert")}

    def hear(self, event: Event) -> None:
        if isinstance(event, Listening):
            self._listening = event
        self._show(event)
        if heard := self._heard.get(event.kind()):
            heard.set()

    async def play(self, started: Children, folder: Path) -> None:
        await self._wait_for("listening")
        ending = f"It streams for {self._seconds:g} s." if self._seconds else "Ctrl-C ends it."
        self._narrate(f"\n    Open the dashboard: {self._listening.http}/\n    {ending}\n")
        address = self._listening.address.replace("//0.0.0.0:", "//127.0.0.1:")
        async with contextlib.AsyncExitStack() as stack:
            pipes = []
            for number in range(1, script.TELESCOPES + 1):
                name = f"telescope-{number}"
                pipes.append(await stack.enter_async_context(_named_pipe(folder / name)))
                options = [
                    f"--coordinator={address}",
                    f"--name={name}",
                    "--listen=tcp://127.0.0.1:0",
                    "--state=none",
                ]
                await started.start(name, ["node", *options, f"--source={folder / name}"])
            await self._stream(pipes)
            await self._wait_for("alert")
        self._narrate(
            "\nThe demo is over. `eigenwatch simulate --help` shows how to replay your files."
        )

    async def _stream(self, pipes: list[asyncio.StreamWriter]) -> None:
        random, loop = np.random.default_rng(0), asyncio.get_running_loop()

        async def feed(row: int, count: int) -> None:
            for pipe in pipes:
                pipe.write(script.HEADER * (row == 0) + script.lines(random, row, count))
            for pipe in pipes:
                await pipe.drain()

        await feed(0, script.WINDOW)
        await self._wait_for("model")
        # A short demo streams faster, so that it still shows the whole turn.
        rate = max(script.ROWS_PER_S, script.SHORTEST_ROWS / (self._seconds or np.inf))
        for row in itertools.count(script.WINDOW, _BATCH_ROWS):
            if self._seconds and row >= script.WINDOW + rate * self._seconds:
                return
            if script.angle(row) != script.angle(row - _BATCH_ROWS):
                self._narrate(f"\nThe plane turns now, to {script.angle(row)}°.\n")
            due_s = loop.time() + _BATCH_ROWS / rate
            await feed(row, _BATCH_ROWS)
            await asyncio.sleep(due_s - loop.time())

    async def _wait_for(self, kind: str) -> None:
        try:
            await asyncio.wait_for(self._heard[kind].wait(), _PATIENCE_S)
        except TimeoutError:
            raise EigenwatchError(f"the demo saw no {kind} within {_PATIENCE_S} s") from None


@contextlib.asynccontextmanager
async def _named_pipe(path: Path) -> AsyncIterator[asyncio.StreamWriter]:
    """A node's standard input is its tether, so its rows come this way."""
    os.mkfifo(path)
    # With a reader that never reads, opening does not wait for the node, and no write breaks.
    idle_reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    loop = asyncio.get_running_loop()
    with open(path, "wb", buffering=0) as file:
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), file
        )
        try:
            yield asyncio.StreamWriter(transport, protocol, None, loop)
        finally:
            transport.abort()
            os.close(idle_reader)
