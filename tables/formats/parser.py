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
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from eigenwatch.system.errors import InputError
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.format import TableFormat
from eigenwatch.tables.formats import astronomy, columnar, json_records, vizier
from eigenwatch.tables.formats.delimited import DelimitedReader
from eigenwatch.tables.formats.header import find_layout, numbered_layout
from eigenwatch.tables.formats.lines import decoded, line_blocks
from eigenwatch.tables.formats.selection import Selection, check_size, contents
from eigenwatch.tables.formats.totals import Totals

_HEAD = 1 << 16
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d[1\x17]": bz2.open,
    rb"\xfd7zXZ|\]\0\0": lzma.open,
    rb"\x28\xb5\x2f\xfd|P\*M\x18": partial(pa.input_stream, compression="zstd"),
    rb"\x04\x22\x4d\x18": partial(pa.input_stream, compression="lz4"),
}
_NOT_READ = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x89HDF": "HDF5",
}
_NUMBER_CELL = re.compile(r'(^|[,;\t|])[ "]*[-+.]*\d')

Batches = Iterator[pa.RecordBatch]


class Parser:
    """Reads the files or streams of one source, and remembers what it learns of their form."""

    def __init__(self, selection: Selection, table_format: TableFormat, faults: Faults) -> None:
        self._selection = selection
        self._format = table_format
        self._faults = faults
        self._json = json_records.JsonReader(selection, faults)
        self._totals = Totals(faults)
        self._delimited: DelimitedReader | None = None

    def file(self, path: str, after_read: Callable[[], None] = lambda: None) -> Batches:
        """A path, or standard input for `-`. `after_read` is called when bytes have come."""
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
            elif astronomy.FITS.match(start):
                tables = astronomy.fits_tables(contents(file))
                yield astronomy.chosen_table("FITS", tables, selection)
            elif astronomy.VOTABLE.match(start):
                tables = astronomy.votable_tables(contents(file))
                yield astronomy.chosen_table("VOTable", tables, selection)
            elif kind := next((kind for s, kind in _NOT_READ.items() if start.startswith(s)), None):
                raise InputError(f"it is {kind}: save the table as CSV")
            else:
                # From a live pipe, take whatever has arrived.
                waits = self._faults.live and not os.path.isfile(path)
                del start
                yield from self.text(calling(file.read1 if waits else file.read, after_read), path)

    def text(self, read: Callable[[int], bytes], name: str, same_layout: bool = False) -> Batches:
        """With `same_layout`, text without a header goes on under that of the last."""
        texts = decoded(read, self._format.encoding, self._faults.live)
        start = _through_first_line(texts)
        if not start.strip():
            if self._faults.live:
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
        if self._selection.every_column:
            return self._archive_text(start[:_HEAD], blocks)
        return self._rows(blocks, same_layout)

    def _archive_text(self, start: str, blocks: Iterator[str]) -> Batches:
        """The formats of astronomy's archives, whose units only a catalogue needs."""
        for name, sign in astronomy.TEXT_FORMATS.items():
            if sign.search(start):
                tables = astronomy.text_tables(_joined(blocks), name)
                return iter([astronomy.chosen_table(name.upper(), tables, self._selection)])
        if vizier.SIGN.search(start):
            text = _joined(blocks)
            batches = vizier.vizier_batches(text, self._selection, self._faults)
            return batches or self._rows(iter([text]))
        return self._rows(blocks)

    def _rows(self, blocks: Iterator[str], same_layout: bool = False) -> Batches:
        selection, live = self._selection, self._faults.live
        if same_layout := bool(same_layout and self._delimited and self._format.header):
            first = next(blocks, "")
            same_layout = not self._has_header(first)
            blocks = itertools.chain(iter([first]), blocks)
            del first  # a block is a megabyte, and this generator lasts as long as the source
        if not (self._delimited and same_layout):
            layout, blocks = (
                find_layout(blocks, selection, live)
                if self._format.header
                else numbered_layout(blocks, selection)
            )
            self._delimited = DelimitedReader(layout, selection, self._faults)
        if selection.numeric or selection.raw:
            blocks = self._totals.refused(blocks)
        yield from self._delimited.batches(blocks)

    def _has_header(self, block: str) -> bool:
        try:
            find_layout(iter([block]), self._selection, self._faults.live)
        except InputError:
            # A first line with no number in it is a header too, and lacks a wanted column.
            first = block.lstrip().partition("\n")[0]
            return bool(self._selection.numeric) and not _NUMBER_CELL.search(first)
        return True


def calling(read: Callable[[int], bytes], after: Callable[[], None]) -> Callable[[int], bytes]:
    def read_and_call(size: int) -> bytes:
        data = read(size)
        after()
        return data

    return read_and_call


def _through_first_line(texts: Iterator[str]) -> str:
    """A pipe may give less at first than it takes to tell the format."""
    start = ""
    for text in texts:
        start = start + text if start.strip() else text
        if "\n" in start.lstrip() or len(start.lstrip()) > _HEAD:
            break
    return start


def _seekable(file: Any, is_plain_file: bool) -> Any:
    return pa.OSFile(file.name) if is_plain_file else pa.BufferReader(contents(file))


def _joined(blocks: Iterator[str]) -> str:
    with io.StringIO() as text:
        for block in blocks:
            text.write(block)
            check_size(text.tell())
        return text.getvalue()


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[Any, bool]]:
    """Its bytes, decompressed, and whether they are those of a file on disk."""
    source = sys.stdin.fileno() if path == "-" else path
    with io.BufferedReader(io.FileIO(source, closefd=path != "-"), _HEAD) as file:
        for signature, decompress in _DECOMPRESSORS.items():
            if re.match(signature, file.peek(_HEAD)):
                with io.BufferedReader(decompress(file), _HEAD) as inner:
                    yield inner, False
                return
        yield file, path != "-" and os.path.isfile(path)
