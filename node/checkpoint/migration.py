"""Older checkpoints, which are read as they are and then replaced by the next that is written.

Version 1 is `checkpoint.npz`. Version 2 has today's tables, but holds its records by position.
"""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
from numpy.lib import format as npy

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.checkpointed import Arrays
from eigenwatch.models.windows.ring import portion_rows
from eigenwatch.node.checkpoint.format import Checkpoint, KeptWatch, KeptWindow
from eigenwatch.protocol.wire.forms import from_stored, pack
from eigenwatch.protocol.wire.positional import by_name
from eigenwatch.protocol.wire.records import ProtocolError, Record
from eigenwatch.tables.source import Position


def learned_from_version_2(learned: Arrays) -> Arrays:
    """Only the findings among it were records. The detectors migrate the rest themselves."""
    if not learned:
        return learned
    rest = msgspec.msgpack.decode(learned["rest"].tobytes())
    rest["outbox."]["stored"] = by_name(rest["outbox."]["stored"])
    return {**learned, "rest": np.frombuffer(pack(rest), np.uint8)}


class _Index(Record, tag="checkpoint"):
    name: str
    watches: tuple[KeptWatch, ...]
    bookmark: Position | None


def read_version_1(path: Path) -> Checkpoint:
    with np.load(path, allow_pickle=False) as stored:
        if stored["format"] != 1:
            raise ProtocolError("it is from a newer Eigenwatch")
        index = from_stored(_Index, by_name(stored["index"].tobytes()))
        windows = [
            KeptWindow(kept, _ArchivedRows(path, f"window{n}"), stored.get(f"times{n}"))
            for n, kept in enumerate(index.watches)
        ]
    return Checkpoint(index.name, windows, index.bookmark)


class _ArchivedRows:
    """A matrix in a file. Damage shows at once, and not halfway through using the rows."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._member = path, f"{name}.npy"
        with zipfile.ZipFile(path) as archive, archive.open(self._member) as member:
            self.shape = _read_shape(member)
        if sum(map(len, self)) != self.shape[0]:
            raise ValueError("rows are missing")

    def __iter__(self) -> Iterator[Matrix]:
        with zipfile.ZipFile(self._path) as archive, archive.open(self._member) as member:
            _, columns = _read_shape(member)
            while data := member.read(8 * columns * portion_rows(columns)):
                yield np.frombuffer(data, "<f8").reshape(-1, columns)


def _read_shape(member: IO[bytes]) -> tuple[int, int]:
    npy.read_magic(member)
    (rows, columns), by_column, kind = npy.read_array_header_1_0(member)
    if by_column or kind != "<f8" or not columns:
        raise ValueError("not rows of float64")
    return rows, columns
