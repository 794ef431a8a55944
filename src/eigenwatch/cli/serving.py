"""Running a command's coroutine until it ends or is told to stop."""

from collections.abc import Coroutine
from typing import Any

from eigenwatch.protocol.transport.driver import first_to_finish, run_until_signal
from eigenwatch.system.processes import tether


def serve(daemon: Coroutine[Any, Any, None], tethered: bool) -> None:
    """For a daemon, to be stopped is to succeed."""
    run_until_signal(first_to_finish(daemon, tether()) if tethered else daemon)


def complete(job: Coroutine[Any, Any, None]) -> None:
    """A job that is stopped exits as the shell expects of that signal."""
    if number := run_until_signal(job):
        raise SystemExit(128 + number)
