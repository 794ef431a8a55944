"""What every kind of source offers a node."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from numpy.typing import NDArray

from eigenwatch.models.arrays import Table
from eigenwatch.tables.format import OnBadLine

_READ_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Request:
    """What a node's watches want of its source."""

    fields: Sequence[str]
    text_fields: Sequence[str] = ()
    on_bad_line: OnBadLine | None = None
    """Without it, a bad line raises InputError."""
    only_new: bool = False
    """Leave out what a followed file already holds, since its age is unknown."""
    raw_fields: Sequence[str] = ()
    """Those that may hold numbers, text or vectors, as `raw_values` gives them."""
    metrics: Sequence[str] = ()
    """What some fields mean to an exporter's source, each as NAME=EXPRESSION."""


class Position(msgspec.Struct, frozen=True):
    """How far a file has been read, in a form by which a restarted node knows it again."""

    rows: int = 0
    length: int = 0
    """Of the bytes that those rows came from, or a little more."""
    digest: bytes = b""


class Progress:
    """Through one open file. It is the file of `before` only if all the bytes then read match."""

    def __init__(self, descriptor: int, before: Position | None) -> None:
        self._descriptor = descriptor
        self._hash = hashlib.sha256()
        self._rows = self._length = 0
        self._before = Position()
        if before:
            self.cover(before.length)
            if self._hash.digest() == before.digest:
                self._before = before
            else:
                self._hash, self._length = hashlib.sha256(), 0

    def cover(self, length: int) -> None:
        """Take in the file's bytes up to here."""
        while (lacking := length - self._length) > 0:
            data = os.pread(self._descriptor, min(lacking, _READ_BYTES), self._length)
            if not data:
                return
            self.see(data, self._length)

    def see(self, data: bytes, offset: int) -> None:
        """As `cover`, for a reader that has the bytes in hand."""
        unseen = data[self._length - offset :]
        self._hash.update(unseen)
        self._length += len(unseen)

    def count(self, rows: int) -> tuple[int, Position]:
        """Take in the next rows. Returns how many had been read before, and the new position."""
        repeated = min(max(self._before.rows - self._rows, 0), rows)
        self._rows += rows
        if self._rows < self._before.rows:
            return repeated, self._before
        return repeated, Position(self._rows, self._length, self._hash.digest())

    def expect_no_repeats(self) -> None:
        """A version 1 checkpoint knows a file by its start alone, and so may be mistaken."""
        self._before = Position()


class Source(ABC):
    position: Position | None = None
    """How far a file has been read. Set it before `tables`, to go on from there and keep it up."""
    repeated = 0
    """How many rows at the start of the latest table are not new, as before that position."""
    trouble: str = ""
    """Why it lacks a field, if it knows."""
    fault: str = ""
    """Why it gives no rows just now, if it knows, as a predicate of its host."""
    fault_at_end: str = ""
    """Likewise, once it has ended, if it should not have."""
    interval_s = 0.0
    """Between its samples, if it takes them itself."""
    wanted: Request | None = None
    """What is asked of it now, if that has changed since `tables` was called."""

    @abstractmethod
    def tables(self, request: Request) -> Iterator[Table]:
        """Blocks until the next rows have arrived."""

    def want(self, request: Request) -> None:
        """Give these fields from the next table on, and missing values for any that it lacks.

        It is called from another thread.
        """
        self.wanted = request


def count_rows(table: Table) -> int:
    return len(next(iter(table.values())))


def select_rows(table: Table, rows: NDArray[Any] | slice) -> Table:
    return {field: values[rows] for field, values in table.items()}
