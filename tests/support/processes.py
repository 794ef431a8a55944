"""Real `eigenwatch` processes, and waiting on conditions."""

import asyncio
import contextlib
import inspect
import io
import json
import socket
import sys
from asyncio.subprocess import PIPE
from dataclasses import dataclass

import numpy as np

PATIENCE_S = 90


async def eventually(condition, what="the condition"):
    """Return the first true value of a plain or async function."""
    deadline = asyncio.get_running_loop().time() + PATIENCE_S
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert asyncio.get_running_loop().time() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.02)


def free_addresses(count):
    """Each of a pair must know the other's port before either starts."""
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"tcp://127.0.0.1:{one.getsockname()[1]}" for one in sockets]
    for one in sockets:
        one.close()
    return addresses


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def events(self, kind):
        assert self.code == 0, self.err
        return [e for e in map(json.loads, self.out.splitlines()) if e["event"] == kind]

    def refusal(self):
        """The one line of a command that refused its input."""
        assert (self.code, self.out, len(self.err.splitlines())) == (2, "", 1), self
        return self.err


class Daemon:
    def __init__(self, process):
        self.process = process
        self.out, self.err = [], []
        self._readers = [
            asyncio.create_task(self._read(process.stdout, self.out)),
            asyncio.create_task(self._read(process.stderr, self.err)),
        ]

    async def _read(self, stream, lines):
        async for line in stream:
            lines.append(line.decode())

    def events(self, kind, **fields):
        wanted = {"event": kind, **fields}.items()
        return [e for e in map(json.loads, self.out) if all(e.get(k) == v for k, v in wanted)]

    async def event(self, kind, **fields):
        """Wait for an event on standard output. The process needs --json."""

        def seen():
            ended = self._readers[0].done() and self._readers[1].done()
            found = self.events(kind, **fields)
            assert found or not ended, f"it ended before any {kind} {fields}: {self.err}"
            return found

        return (await eventually(seen, f"{kind} {fields}"))[-1]

    async def write(self, text):
        self.process.stdin.write(text.encode())
        await self.process.stdin.drain()

    async def write_rows(self, rows):
        text = io.StringIO()
        np.savetxt(text, rows, fmt="%.17g", delimiter=",")
        await self.write(text.getvalue())

    async def finish(self):
        code = await asyncio.wait_for(self.process.wait(), PATIENCE_S)
        await asyncio.gather(*self._readers)
        return Outcome(code, "".join(self.out), "".join(self.err))

    async def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        return await self.finish()


class Daemons:
    def __init__(self):
        self._started = []

    async def start(self, *arguments, prefix=(), **options):
        return await self.python("-m", "eigenwatch", *arguments, prefix=prefix, **options)

    async def python(self, *arguments, prefix=(), **options):
        command = [*prefix, sys.executable, "-P", *map(str, arguments)]
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=1 << 26, **options
        )
        self._started.append(Daemon(process))
        return self._started[-1]

    async def run(self, *arguments, **options):
        return await (await self.start(*arguments, **options)).finish()

    async def kill_all(self):
        for daemon in self._started:
            await daemon.kill()
