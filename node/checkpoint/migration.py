"""Older checkpoints, which are read as they are and then replaced by the next that is written.

Version 1 is `checkpoint.npz`. Version 2 has today's tables, but holds its records by position.
"""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from numpy.lib import format as npy

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.checkpointed import Arrays
from eigenwatch.node.checkpoint.format import Checkpoint, KeptWatch, KeptWindow
from eigenwatch.protocol.wire.forms import from_stored, pack
from eigenwatch.protocol.wire.positional import by_name
from eigenwatch.protocol.wire.records import ProtocolError, Record
from eigenwatch.tables.source import Position

_PORTION_ROWS = 1_024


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
            KeptWindow(kept, _ArchivedRows(path, f"window{n}"), stored.get(f"times{n}"), {})
            for n, kept in enumerate(index.watches)
        ]
    return Checkpoint(index.name, windows, index.bookmark)


@dataclass
class _ArchivedRows:
    """A matrix in a file, which is never in memory beside the window that it fills."""

    path: Path
    name: str

    def __post_init__(self) -> None:
        sum(map(len, self))  # damage shows now, by the checksum, and not halfway through a restore

    def __iter__(self) -> Iterator[Matrix]:
        with zipfile.ZipFile(self.path) as archive, archive.open(f"{self.name}.npy") as member:
            npy.read_magic(member)
            (_, columns), *_ = npy.read_array_header_1_0(member)
            while data := member.read(8 * columns * _PORTION_ROWS):
                yield np.frombuffer(data, "<f8").reshape(-1, columns)
