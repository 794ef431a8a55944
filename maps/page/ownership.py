"""Default names come from a raster's name, which many scenes share. Whose is such a file?"""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import InputError

_DIGEST_BYTES = 1 << 18
_MOST_NAMESAKES = 1_000


class Owner:
    """A scene, known by the path of its first raster, or by its content once that has moved."""

    def __init__(self, raster: str) -> None:
        self._raster = raster
        self._digest = _digest(raster)

    def origin(self, file: Path) -> Json:
        """What a file records of the scene that it was made for."""
        return {"scene": seen_from(file, self._raster), "digest": self._digest}

    def made(self, file: Path, origin: Json) -> bool:
        recorded = str(origin.get("scene"))
        if recorded == seen_from(file, self._raster):
            return True
        there = file.parent / recorded
        if os.path.exists(there):
            return os.path.exists(self._raster) and os.path.samefile(there, self._raster)
        return self._digest is not None and origin.get("digest") == self._digest

    def choose(self, usual: Path, is_ours: Callable[[Path], bool]) -> Path:
        """The file that is ours already, or else the first free name."""
        folder = "".join(c for c in Path(self._raster).parent.name[:40] if c.isalnum() or c in "-_")
        starts = ["", f"{folder or 1}-", *(f"{folder}-{n}-" for n in range(2, _MOST_NAMESAKES))]
        names = [usual.with_name(start + usual.name) for start in starts]
        taken = [name for name in names if os.path.lexists(name)]
        free = (name for name in names if name not in taken)
        if chosen := next(filter(is_ours, taken), None) or next(free, None):
            return chosen
        raise InputError(f"{len(taken):,} other scenes have files like {usual}: use another folder")


def seen_from(file: Path, other: str) -> str:
    """Relative, so that a project's folder can move. A URL loses what may be a secret."""
    if not os.path.exists(other):
        return hashlib.sha256(os.fsencode(other.partition("?")[0])).hexdigest()[:16]
    return os.path.relpath(other, os.path.realpath(file.parent))


def _digest(path: str) -> str | None:
    """Of the size and three parts, which is quick however large the file is."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        starts = 0, size // 2, max(size - _DIGEST_BYTES, 0)
        parts = [os.pread(file.fileno(), _DIGEST_BYTES, start) for start in starts]
        return hashlib.sha256(b"%d %b" % (size, b"".join(parts))).hexdigest()[:16]
    return None
