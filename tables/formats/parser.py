"""Telling a source's format from its content, and handing it to that format's reader."""

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from eigenwatch.system.errors import InputError
from eigenwatch.tables.format import TableFormat
from eigenwatch.tables.formats import astronomy, columnar, json_records
from eigenwatch.tables.formats.delimited import DelimitedReader
from eigenwatch.tables.formats.header import find_header, numbered_header
from eigenwatch.tables.formats.lines import decoded, line_blocks
from eigenwatch.tables.formats.selection import MAX_HELD_BYTES, Selection, check_size, held

_HEAD = 1 << 16
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\A\x1f\x8b": gzip.open,
    rb"\ABZh\d[1\x17]": bz2.open,
    rb"\A(\xfd7zXZ|\]\0\0)": lzma.open,
    rb"\A(\x28\xb5\x2f\xfd|P\*M\x18)": partial(pa.input_stream, compression="zstd"),
    rb"\A\x04\x22\x4d\x18": partial(pa.input_stream, compression="lz4"),
}
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_NUMBER_CELL = re.compile(r'(^|[,;\t|])[ "]*[-+.]*\d')

Batches = Iterator[pa.RecordBatch]


class Parser:
    """Reads the files or streams of one source, and remembers what it learns of their form."""

    def __init__(self, selection: Selection, table_format: TableFormat) -> None:
        self._selection, self._format, self._live = selection, table_format, selection.faults.live
        self._json = json_records.JsonReader(selection)
        self._delimited: DelimitedReader | None = None

    @property
    def typed(self) -> bool:
        """Whether what it is reading can tell a null from a word, as delimited text cannot."""
        return self._delimited is None

    def file(self, path: str) -> Batches:
        """A path, or standard input for `-`."""
        selection = self._selection
        if path != "-" and os.path.isdir(path):
            yield from columnar.folder_batches(path, selection)
            return
        with _opened(path) as (file, is_plain_file):
            start = file.peek(_HEAD)[:_HEAD]
            if columnar.is_parquet(path, start):
                yield from columnar.parquet_batches(_seekable(file, is_plain_file), selection)
            elif start.startswith(b"ARROW1\0\0"):
                stored = pa.ipc.open_file(_seekable(file, is_plain_file))
                batches = map(stored.get_batch, range(stored.num_record_batches))
                yield from columnar.arrow_batches(batches, selection)
            elif start.startswith(b"\xff\xff\xff\xff"):
                yield from columnar.arrow_batches(pa.ipc.open_stream(file), selection)
            elif kind := _first(astronomy.SIGNS, start):
                yield astronomy.chosen_table(kind, _contents(file), selection)
            elif start.startswith(b"\x93NUMPY"):
                yield from columnar.arrow_batches(columnar.npy_batches(_contents(file)), selection)
            elif start.startswith(_WORKBOOKS):
                from eigenwatch.tables.formats.workbooks import sheet_text

                text = sheet_text(_contents(file), selection, self._format.decimal or ".")
                yield from self._rows(line_blocks(iter([text])))
            elif start.startswith(b"\x89HDF"):
                raise InputError("it is HDF5: save the table as CSV")
            else:
                waits = self._live and not os.path.isfile(path)  # so take whatever has arrived
                yield from self.text(file.read1 if waits else file.read, path)

    def text(self, read: Callable[[int], bytes], name: str, same_layout: bool = False) -> Batches:
        """With `same_layout`, text without a header goes on under that of the last."""
        texts = map(self._arrived, decoded(read, self._format.encoding, self._live))
        start = _through_first_line(texts)
        if not start.strip():
            if self._live:
                return iter(())
            raise InputError("it is empty")
        if "\0" in start[:512]:
            raise InputError(
                f"it is not a table in a known format, nor {self._format.encoding} text; "
                "for another encoding pass --encoding, such as utf-16"
            )
        if json_records.START.match(start) or {".jsonl", ".ndjson"} & set(Path(name).suffixes):
            return self._json.batches(start, texts)
        blocks = line_blocks(itertools.chain(iter([start]), texts))
        if self._selection.every_column and (kind := _first(astronomy.TEXT_SIGNS, start[:_HEAD])):
            blocks = iter([text := "".join(held(blocks, len))])
            if kind != "VizieR":
                return iter([astronomy.chosen_table(kind, text, self._selection)])
            if (batches := astronomy.vizier_batches(text, self._selection)) is not None:
                return iter(batches)
        return self._rows(blocks, same_layout)

    def _arrived(self, text: str) -> str:
        self._selection.refresh()  # it may have changed during the wait
        return text

    def _rows(self, blocks: Iterator[str], same_layout: bool = False) -> Batches:
        if same_layout and self._delimited and self._format.header:
            blocks = itertools.chain(iter([first := next(blocks, "")]), blocks)
            if not self._has_header(first):
                return self._delimited.batches(blocks)
        find = find_header if self._format.header else numbered_header
        header, blocks = find(blocks, self._selection)
        self._delimited = DelimitedReader(header, self._selection)
        return self._delimited.batches(blocks)

    def _has_header(self, block: str) -> bool:
        try:
            header, _ = find_header(iter([block]), self._selection)
            self._selection.pick(header.names)
        except InputError:
            # A first line with no number in it is a header too, and lacks a wanted column.
            first = block.lstrip().partition("\n")[0]
            return bool(self._selection.numeric) and not _NUMBER_CELL.search(first)
        return True


def _first(signs: Mapping[Any, Any], start: str | bytes) -> Any:
    """What the first pattern that is found stands for."""
    return next((meant for sign, meant in signs.items() if re.search(sign, start)), None)


def _through_first_line(texts: Iterator[str]) -> str:
    """A pipe may give less at first than it takes to tell the format."""
    start = ""
    for text in texts:
        start = start + text if start.strip() else text
        if "\n" in start.lstrip() or len(start.lstrip()) > _HEAD:
            break
    return start


def _seekable(file: Any, is_plain_file: bool) -> Any:
    return pa.OSFile(file.name) if is_plain_file else pa.BufferReader(_contents(file))


def _contents(file: Any) -> bytes:
    check_size(len(data := file.read(MAX_HELD_BYTES + 1)))
    return bytes(data)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[Any, bool]]:
    """Its bytes, decompressed, and whether they are those of a file on disk."""
    source = sys.stdin.fileno() if path == "-" else path
    with io.BufferedReader(io.FileIO(source, closefd=path != "-"), _HEAD) as file:
        if decompress := _first(_DECOMPRESSORS, file.peek(_HEAD)):
            with io.BufferedReader(decompress(file), _HEAD) as inner:
                yield inner, False
        else:
            yield file, path != "-" and os.path.isfile(path)
