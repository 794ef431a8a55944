"""Writes a running node's checkpoints, and resumes from the last."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from eigenwatch.node.checkpoint.database import CheckpointWriter, Job, LoggedRows, read_checkpoint
from eigenwatch.node.checkpoint.format import Checkpoint, Now
from eigenwatch.node.checkpoint.migration import read_version_1
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.system.errors import InputError
from eigenwatch.tables.source import Position

Hold = contextlib.AbstractContextManager[None]
"""Keeps other threads away from the machine."""

_FILE, _VERSION_1_FILE = "checkpoint.sqlite", "checkpoint.npz"


def last_checkpoint(folder: Path) -> Checkpoint | None:
    """A file of version 1 is deleted once it has a successor, so where there is one, it counts."""
    for path, read in (
        (folder / _VERSION_1_FILE, read_version_1),
        (folder / _FILE, read_checkpoint),
    ):
        try:
            if path.is_file():
                return read(path)
        except Exception as error:  # the libraries have a dozen ways to say "damaged"
            told = isinstance(error, OSError | ProtocolError | sqlite3.OperationalError)
            cause = error if told else "it is damaged"
            text = f"cannot resume from {path}: {cause}; move it to start afresh"
            raise InputError(text) from error
    return None


class Checkpointer:
    """Checkpoints at intervals and on the way out. A full disk does not stop the watch."""

    def __init__(
        self, folder: Path, name: str, interval_s: float, log: Callable[[str], None]
    ) -> None:
        self.position: Position | None = None
        """How much of a file is in the windows."""
        self._folder, self._name, self._interval_s, self._log = folder, name, interval_s, log
        self._writer = CheckpointWriter(folder / _FILE)
        self._found = last_checkpoint(folder)
        if self._found and self._found.name != name:
            raise InputError(f"the checkpoint in {folder} belongs to the node {self._found.name!r}")

    def resume(self, machine: NodeMachine) -> None:
        found, self._found = self._found, None
        if found is None:
            return
        restored = found.restore(machine.intakes.values(), _now(), self._log)
        for name, window in restored.items():
            rows = machine.intakes[name].memory.window.rows()
            if isinstance(window.rows, LoggedRows) and window.rows.log.watch == name:
                self._writer.go_on_from(window.rows, rows)
            self._log(f"resumed {len(rows):,} rows of {name} from {self._folder}")
        for name in sorted(machine.intakes.keys() - restored.keys()):
            self._log(f"{name} is new or has changed since the checkpoint; its window fills afresh")
        if restored and found.bookmark:
            self.position = found.bookmark

    async def run(self, machine: NodeMachine, hold: Hold) -> None:
        written = None
        with ThreadPoolExecutor(1, "checkpoint") as thread:
            try:
                while True:
                    await asyncio.sleep(self._interval_s)
                    state = [(i, i.rows, id(i.memory.snapshot)) for i in machine.intakes.values()]
                    if state != written:
                        with self._failure_told(machine, hold):
                            for job in self._jobs(machine, hold):
                                await asyncio.get_running_loop().run_in_executor(thread, job)
                            written = state
            finally:
                # Not on the thread: at the interpreter's exit, it takes no more work.
                thread.shutdown()
                with self._failure_told(machine, hold):
                    for job in self._jobs(machine, hold):
                        job()

    def _jobs(self, machine: NodeMachine, hold: Hold) -> Iterator[Job]:
        def take() -> Checkpoint:
            return Checkpoint.of(self._name, machine.intakes.values(), self.position, _now())

        jobs = self._writer.jobs(take)
        while True:
            with hold:
                job = next(jobs, None)
            if job is None:
                break
            yield job
        yield lambda: (self._folder / _VERSION_1_FILE).unlink(missing_ok=True)

    @contextlib.contextmanager
    def _failure_told(self, machine: NodeMachine, hold: Hold) -> Iterator[None]:
        """In the log, and to the coordinator as a trouble."""
        trouble = ""
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._writer.abandon()
            trouble = f"cannot write a checkpoint in {self._folder}: {error}; the last one stays"
        if trouble and trouble != machine.troubles.get("checkpoint"):
            self._log(trouble)
        with hold:
            machine.troubles["checkpoint"] = trouble


def _now() -> Now:
    return Now(asyncio.get_running_loop().time(), time.time())
