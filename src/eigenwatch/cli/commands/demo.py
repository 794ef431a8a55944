"""`eigenwatch demo`: a live coordinator here, and a node process for each telescope."""

import asyncio
import contextlib
import io
import itertools
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from eigenwatch.cli.options.common import DEFAULT_HTTP, JSON, TOKEN
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.coordinator.configuration import CoordinatorConfig
from eigenwatch.coordinator.daemon import run_coordinator
from eigenwatch.coordinator.machine import Fleet
from eigenwatch.coordinator.web.server import HttpConfig
from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.protocol.events import Event, Listening
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.protocol.tree import Settings
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.options import option, switch
from eigenwatch.system.processes import Children
from eigenwatch.watches.covariance.watch import CovarianceWatch

_TELESCOPES, _TURN_DEGREES = 6, 30
_WINDOW, _BATCH_ROWS, _ROWS_PER_S = 6_000, 150, 1_500
_CALM_ROWS, _PERIOD_ROWS = 4 * _WINDOW, 15 * _WINDOW
"""Of each telescope: until the plane first turns, and then between its turns."""
_SHORTEST_ROWS = _CALM_ROWS + 3 * _WINDOW
"""Enough for the turn to pass right through the window."""
_UNATTENDED_S, _PATIENCE_S = 20, 120
_CAPTION = (
    f"Demo on generated data: {_TELESCOPES} telescopes measure galaxies that lie near a plane, "
    f"which now and then turns {_TURN_DEGREES}° about its long axis."
)


def demo(
    seconds: float | None = option(
        "N", f"Default: on a terminal until Ctrl-C, else {_UNATTENDED_S}.", min=1, max=86_400
    ),
    bind: str = option("ADDRESS", "Where the nodes join.", "tcp://127.0.0.1:0"),
    http: str | None = option("HOST:PORT", f"Default: {DEFAULT_HTTP}, or a free port if taken."),
    token: str | None = TOKEN,
    insecure: bool = switch("Listen beyond loopback with no key or token."),
    as_json: bool = JSON,
) -> None:
    """Run a small fleet and its dashboard on generated data.

        eigenwatch demo --seconds 60

    Six telescopes measure galaxies that lie near a plane, and then the plane turns.
    """
    if seconds is None and not (sys.stdin.isatty() and sys.stdout.isatty()):
        seconds = _UNATTENDED_S
    watch = CovarianceWatch(COLUMNS, _WINDOW, tolerance=0.3)
    settings = Settings((watch,), timeout_s=8, warmup_s=_PATIENCE_S)
    # The default span suits a window of minutes or hours; this one passes in seconds.
    rules = IncidentRules(span=2 * _WINDOW / _ROWS_PER_S)
    config = CoordinatorConfig(
        Fleet(settings, fanout=3, expected_nodes=_TELESCOPES, incidents=rules),
        bind,
        HttpConfig(http or DEFAULT_HTTP, token, insecure, any_port=http is None),
        security=Security(insecure=insecure),
        caption=_CAPTION,
    )
    serve(_Demo(seconds, as_json).run(config), tethered=False)


class _Demo:
    def __init__(self, seconds: float | None, as_json: bool) -> None:
        self._seconds, self._show = seconds, daemon_output(as_json)
        self._narration = sys.stderr if as_json else sys.stdout
        self._listening, self._heard = Listening(""), defaultdict[str, asyncio.Event](asyncio.Event)

    async def run(self, config: CoordinatorConfig) -> None:
        self._say(f"{_CAPTION}\nEach telescope is a process, and no row leaves it.")
        with tempfile.TemporaryDirectory(prefix="eigenwatch-") as folder:
            async with Children() as started:
                jobs = run_coordinator(config, self._hear), self._play(started, Path(folder))
                await first_to_finish(*jobs, started.raise_on_failure())

    def _say(self, text: str) -> None:
        print(f"\n{text}\n", file=self._narration, flush=True)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Listening):
            self._listening = event
        self._show(event)
        self._heard[event.kind()].set()

    async def _wait_for(self, kind: str) -> None:
        try:
            await asyncio.wait_for(self._heard[kind].wait(), _PATIENCE_S)
        except TimeoutError:
            raise EigenwatchError(f"the demo saw no {kind} within {_PATIENCE_S} s") from None

    async def _play(self, started: Children, folder: Path) -> None:
        await self._wait_for("listening")
        ending = f"It streams for {self._seconds:g} s." if self._seconds else "Ctrl-C ends it."
        self._say(f"    Open the dashboard: {self._listening.http}/\n    {ending}")
        address = self._listening.address.replace("//0.0.0.0:", "//127.0.0.1:")
        node = ["node", f"--coordinator={address}", "--listen=tcp://127.0.0.1:0", "--state=none"]
        with contextlib.ExitStack() as opened:
            pipes = []
            for name in (f"telescope-{number + 1}" for number in range(_TELESCOPES)):
                os.mkfifo(path := folder / name)  # a node's standard input is its tether
                # As a reader too, it does not wait for the node to open it, and no write breaks.
                pipe = io.FileIO(os.open(path, os.O_RDWR | os.O_NONBLOCK), "w")
                pipes.append(opened.enter_context(pipe))
                pipe.write(",".join(COLUMNS).encode() + b"\n")
                await started.start(name, [*node, f"--name={name}", f"--source={path}"])
            await self._stream(pipes)
            await self._wait_for("alert")
        self._say("The demo is over. `eigenwatch simulate --help` shows how to replay your files.")

    async def _stream(self, pipes: list[io.FileIO]) -> None:
        random, angle = np.random.default_rng(0), 0

        async def feed(pipe: io.FileIO, count: int) -> None:
            lines = ("%.4f,%.4f,%.4f\n" * count % (*galaxies(random, count, angle).flat,)).encode()
            while lines := lines[pipe.write(lines) or 0 :]:
                await asyncio.sleep(0.02)

        await asyncio.gather(*(feed(pipe, _WINDOW) for pipe in pipes))
        await self._wait_for("model")
        # A short demo streams faster, so that it still shows the whole turn.
        rate = max(_ROWS_PER_S, _SHORTEST_ROWS / (self._seconds or np.inf))
        for row in itertools.count(_WINDOW, _BATCH_ROWS):
            if self._seconds and row >= _WINDOW + rate * self._seconds:
                return
            if row % _PERIOD_ROWS == _CALM_ROWS:
                angle = _TURN_DEGREES - angle
                self._say(f"The plane turns now, to {angle}°.")
            feeds = (feed(pipe, _BATCH_ROWS) for pipe in pipes)
            await asyncio.gather(asyncio.sleep(_BATCH_ROWS / rate), *feeds)
