"""The folder where pages keep tiles and overviews, trimmed to those that were last in use."""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from eigenwatch.system.errors import InputError
from eigenwatch.system.files import check_writable, make_folder

SPARE_BYTES = 4 << 30
"""What is kept besides the tiles and overviews of the page that closes last."""
_OURS = re.compile(r"overviews-\d+-[0-9a-f]{16}|tiles-[0-9a-f]{16}-\d+-[0-9a-f]{8}\.sqlite")


def cache_key(subject: object) -> str:
    return hashlib.sha256(repr(subject).encode()).hexdigest()[:16]


@contextlib.contextmanager
def open_cache(chosen: Path | None) -> Iterator[Callable[[str], Path]]:
    """Gives a function from an entry's name to its path. Nothing in use is ever evicted."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder, used = (chosen or Path(home, "eigenwatch")).absolute(), set[Path]()
    make_folder(folder)
    check_writable(folder / "tiles")

    def use(name: str) -> Path:
        used.add(folder / name)
        with contextlib.suppress(OSError):
            os.utime(folder / name)
        return folder / name

    try:
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot open the folder {folder}: {error.strerror}") from error
    try:
        with contextlib.suppress(OSError):  # a file system without locks is never trimmed
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield use
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # only the last page gets it
            if used:  # a page that failed to start may yet want any of them
                _trim(folder, used)
        os.close(lock)


def _trim(folder: Path, used: set[Path]) -> None:
    # The folder may be the user's own, so only names that a page makes are touched.
    ours = {path for path in folder.iterdir() if _OURS.fullmatch(path.name)}
    room = SPARE_BYTES
    for entry in sorted(ours - used, key=os.path.getmtime, reverse=True):
        files = list(filter(Path.is_file, (entry, Path(f"{entry}-wal"), *entry.rglob("*"))))
        room -= sum(file.stat().st_size for file in files)
        if room < 0 and entry.is_dir():
            shutil.rmtree(entry)
        elif room < 0:
            for file in files:
                file.unlink()
