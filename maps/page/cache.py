"""The folder where pages keep tiles and overviews, trimmed to those that were last in use."""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from eigenwatch.maps.job.store import essence_of
from eigenwatch.maps.queue.messages import Scene
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import check_writable, make_folder

OVERVIEWS_FORMAT = 1
SPARE_BYTES = 4 << 30
"""What is kept besides the tiles and overviews of the page that closes last."""
_OURS = re.compile(r"overviews-\d+-[0-9a-f]{16}|tiles-[0-9a-f]{16}-\d+-[0-9a-f]{8}\.sqlite")
_SQLITE_ENDINGS = ("", "-wal")


def scene_key(scene: Scene) -> str:
    return hashlib.sha256(essence_of(scene)).hexdigest()[:16]


def overviews_folder(cache: Path, scene: Scene) -> Path:
    return cache / f"overviews-{OVERVIEWS_FORMAT}-{scene_key(scene)}"


def tiles_file(cache: Path, scene: Scene, tile_size: int, labels: Path) -> Path:
    labels_key = hashlib.sha256(os.fsencode(labels.absolute())).hexdigest()[:8]
    return cache / f"tiles-{scene_key(scene)}-{tile_size}-{labels_key}.sqlite"


class Cache:
    """Every open page holds a shared lock on the folder, so nothing in use is ever evicted."""

    def __init__(self, chosen: Path | None) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.folder = (chosen or Path(home, "eigenwatch")).absolute()
        make_folder(self.folder)
        check_writable(self.folder / "tiles")
        self._used: set[Path] = set()
        try:
            self._lock = os.open(self.folder, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"cannot open the folder {self.folder}: {error.strerror}") from error
        with contextlib.suppress(OSError):  # a file system without locks is never trimmed
            fcntl.flock(self._lock, fcntl.LOCK_SH)

    def keep(self, entry: Path) -> None:
        self._used.add(entry)
        with contextlib.suppress(OSError):
            os.utime(entry)

    def close(self) -> None:
        try:
            with contextlib.suppress(OSError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self._used:  # a page that failed to start may yet want any of them
                    self._trim()
        finally:
            os.close(self._lock)

    def _trim(self) -> None:
        # The folder may be the user's own, so only names that a page makes are touched.
        ours = {path for path in self.folder.iterdir() if _OURS.fullmatch(path.name)}
        room = SPARE_BYTES
        for entry in sorted(ours - self._used, key=os.path.getmtime, reverse=True):
            room -= sum(file.stat().st_size for file in _files_of(entry))
            if room < 0 and entry.is_dir():
                shutil.rmtree(entry)
            elif room < 0:
                for file in _files_of(entry):
                    file.unlink()


def _files_of(entry: Path) -> Iterator[Path]:
    beside = (Path(f"{entry}{ending}") for ending in _SQLITE_ENDINGS)
    return filter(Path.is_file, entry.rglob("*") if entry.is_dir() else beside)
