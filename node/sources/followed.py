"""`--follow`: a file that is still being written, across rotation and truncation."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from eigenwatch.models.arrays import Table
from eigenwatch.system.errors import InputError
from eigenwatch.tables.format import TableFormat
from eigenwatch.tables.reader import TableReader, explained
from eigenwatch.tables.source import Progress, Request, Source, count_rows

_BINARY_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".parquet", ".pq", ".arrows")
_POLL_S = 0.1
_OVERLAP_BYTES = 256


class FollowedFile(Source):
    def __init__(self, path: str, table_format: TableFormat, log: Callable[[str], None]) -> None:
        irregular = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
        if irregular or Path(path).suffix.lower() in _BINARY_SUFFIXES:
            raise InputError(f"--follow takes a file of plain CSV or JSON Lines, not {path}")
        self._path = path
        self._format = table_format
        self._log = log

    def tables(self, request: Request) -> Iterator[Table]:
        reader = TableReader(request, self._format, lambda: self.wanted)
        skip_backlog = request.only_new and os.path.exists(self._path)
        before = None if request.only_new else self.position
        with explained(self._path):
            while True:
                with self._open_when_there() as file:
                    progress = Progress(file.fileno(), before)
                    tail = _Tail(self._path, file.fileno(), progress)
                    for table in reader.stream(tail.read, self._path):
                        if not tail.in_backlog:
                            progress.expect_no_repeats()
                        self.repeated, self.position = progress.count(count_rows(table))
                        if not (skip_backlog and tail.in_backlog):
                            yield table
                self._log(f"{self._path} was rotated or truncated; reading it from the start")
                skip_backlog, before = False, None

    def _open_when_there(self) -> BinaryIO:
        attempts = itertools.count()
        while True:
            try:
                return open(self._path, "rb", buffering=0)
            except FileNotFoundError:
                if not next(attempts):
                    self._log(f"waiting for {self._path} to appear")
                time.sleep(_POLL_S)


class _Tail:
    """One file's bytes as they are written. They end when it is replaced or truncated."""

    def __init__(self, path: str, descriptor: int, progress: Progress) -> None:
        self._progress = progress
        self._begun = False
        self._path = path
        self._descriptor = descriptor
        self._opened = os.fstat(descriptor)
        self._offset = 0
        self._overlap = b""

    @property
    def in_backlog(self) -> bool:
        return self._offset <= self._opened.st_size

    def read(self, size: int) -> bytes:
        while True:
            replaced = self._replaced()  # asked first, so that the last read misses nothing
            data = self._read_on(size)
            if data is None or (replaced and not data):
                return b""
            if not data:
                time.sleep(_POLL_S)
            # A writer that keeps its offset through a truncation leaves a hole of zeros.
            elif data := data if self._begun else data.lstrip(b"\0"):
                self._begun = True
                return data

    def _read_on(self, size: int) -> bytes | None:
        """None if the bytes last read are gone: by now a truncated file may be as long again."""
        if self._offset < self._opened.st_size:
            size = min(size, self._opened.st_size - self._offset)
        known = len(self._overlap)
        data = os.pread(self._descriptor, known + size, self._offset - known)
        if not data.startswith(self._overlap):
            return None
        self._progress.see(data[known:], self._offset)
        self._offset += len(data) - known
        self._overlap = data[-_OVERLAP_BYTES:]
        return data[known:]

    def _replaced(self) -> bool:
        """Until the new file has content, its writer may still be adding to the old one."""
        try:
            named = os.stat(self._path)
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, self._opened)
