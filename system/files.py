"""Writing files whole or not at all, and holding a state folder."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from eigenwatch.system.errors import InputError


def check_writable(path: Path) -> None:
    """Asked before the work, not after it."""
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a plain file")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path in an empty folder. Once the block has written it, it takes the place of `path`."""
    try:
        with tempfile.TemporaryDirectory(prefix=f".{path.name[:40]}.", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error.__cause__}") from error


def stamp_of(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return path  # a URL, or something else that only GDAL understands
    return f"{path} {status.st_size} {status.st_mtime_ns}"


@contextlib.contextmanager
def hold_folder(folder: Path, role: str) -> Iterator[None]:
    """One process at a time. The kernel drops the lock when that dies, so none is ever stale."""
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
