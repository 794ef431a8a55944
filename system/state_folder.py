"""A daemon's state folder, which only one process may use at a time."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from eigenwatch.system.errors import InputError


@contextlib.contextmanager
def hold_folder(folder: Path, role: str) -> Iterator[None]:
    """The kernel drops the lock when the process dies, so none is ever stale."""
    with contextlib.ExitStack() as held:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = held.enter_context((folder / f"{role}.lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            cause = f"cannot use the state folder {folder}: {error.strerror}"
            if isinstance(error, BlockingIOError):
                cause = f"another {role} is using the state folder {folder}"
            raise InputError(f"{cause}; name another, or keep nothing (--state none)") from error
        yield
