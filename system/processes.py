"""Child `eigenwatch` processes that cannot outlive the process that started them."""

import asyncio
import contextlib
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from typing import Self

from eigenwatch.system.errors import ERROR_PREFIX, EigenwatchError, InputError

_LINE_BYTES = 64 << 20
_GRACE_S = 5


class Children:
    """Each child is `--tethered`: it stops when its standard input closes, even on our SIGKILL."""

    def __init__(self) -> None:
        self._processes: list[Process] = []
        self._watchers: list[asyncio.Task[None]] = []
        self._failure: asyncio.Future[EigenwatchError] = asyncio.get_running_loop().create_future()

    async def start(self, role: str, arguments: Sequence[str], output: bool = False) -> Process:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "eigenwatch", *arguments, "--tethered"),
            stdin=PIPE,
            stdout=PIPE if output else DEVNULL,
            stderr=PIPE,
            # The options are all in the arguments, and Ctrl-C is for us to pass on.
            env={k: v for k, v in os.environ.items() if not k.startswith("EIGENWATCH_")},
            preexec_fn=os.setpgrp,  # a session of its own would escape `nice`
            limit=_LINE_BYTES,
        )
        self._processes.append(process)
        self._watchers.append(asyncio.create_task(self._watch(role, process)))
        return process

    async def raise_on_failure(self) -> None:
        """Wait for a child to fail, and raise its error as our own."""
        raise await asyncio.shield(self._failure)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for process in self._processes:
            assert process.stdin is not None
            process.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
        if self._watchers:
            await asyncio.wait(self._watchers, timeout=_GRACE_S)
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        await asyncio.gather(*self._watchers)

    async def _watch(self, role: str, process: Process) -> None:
        assert process.stderr is not None
        last_line = ""
        async for line in process.stderr:
            last_line = line.decode(errors="replace").strip() or last_line
        code = await process.wait()
        if code and not self._failure.done():
            cause = (
                f"killed by signal {-code}" if code < 0 else last_line.removeprefix(ERROR_PREFIX)
            )
            bad_input = code == InputError.exit_code
            error = InputError(cause) if bad_input else EigenwatchError(f"{role} failed: {cause}")
            self._failure.set_result(error)


async def tether() -> None:
    """Return when standard input closes: the child's side of the bargain."""
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    await reader.read()
