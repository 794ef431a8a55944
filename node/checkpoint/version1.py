"""Reads `checkpoint.npz`, which the first release wrote whole each time."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.windows.ring import portion_rows
from eigenwatch.node.checkpoint.format import Bookmark, Checkpoint, KeptWatch, KeptWindow
from eigenwatch.protocol.wire.forms import decode_record
from eigenwatch.protocol.wire.records import ProtocolError, Record


class _Index(Record, tag="checkpoint"):
    name: str
    watches: tuple[KeptWatch, ...]
    bookmark: Bookmark | None


def read_version_1(path: Path) -> Checkpoint:
    with np.load(path, allow_pickle=False) as stored:
        if stored["format"] != 1:
            raise ProtocolError("it is from a newer Eigenwatch")
        index = decode_record(_Index, stored["index"].tobytes())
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
