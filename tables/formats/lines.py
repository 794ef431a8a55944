"""A byte stream as text, and as blocks of whole lines, each handed over once it has arrived."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator

BLOCK_BYTES = 1 << 20
_LIVE_BLOCK_BYTES = 1 << 18
"""Parsing a block takes many times its size, and a daemon seldom gives that memory back."""
MAX_LINE_CHARACTERS = 16 << 20
MAX_CELLS = 100_000
OVERLONG = "\ufffe\n"
"""Stands for a line that was beyond the limit. It parses as nothing."""
TOO_LONG = f"it has over {MAX_LINE_CHARACTERS:,} characters"


def decoded(read: Callable[[int], bytes], encoding: str, live: bool = False) -> Iterator[str]:
    """Undecodable bytes matter only in a cell that is used."""
    name = codecs.lookup(encoding).name
    decoder = codecs.getincrementaldecoder("utf-8-sig" if name == "utf-8" else name)("replace")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    while data := read(min(BLOCK_BYTES, _LIVE_BLOCK_BYTES) if live else BLOCK_BYTES):
        yield newlines.decode(data)
    yield newlines.decode(b"", final=True)


def line_blocks(texts: Iterable[str]) -> Iterator[str]:
    """Each block ends in a newline."""
    partial, overlong = "", False
    for text in texts:
        if overlong:
            _, newline, text = text.partition("\n")
            overlong = not newline
        whole, newline, rest = text.rpartition("\n")
        if newline:
            yield partial + whole + newline
            partial = ""
        partial += rest
        if len(partial) > MAX_LINE_CHARACTERS:
            partial, overlong = "", True
            yield OVERLONG
    if partial:
        yield partial + "\n"


def lines_of(block: str) -> Iterator[str]:
    """With their newlines. Unlike `splitlines`, it breaks at nothing else."""
    start = 0
    while end := block.find("\n", start) + 1:
        yield block[start:end]
        start = end


def whole_records(blocks: Iterator[str]) -> Iterator[str]:
    """Move the cuts between blocks out of quoted cells that span lines."""
    held = ""
    for block in blocks:
        text = held + block
        if '"' not in text:
            yield text
            continue
        cut, quotes = len(text), text.count('"')
        while quotes % 2 and cut:
            start = text.rfind("\n", 0, cut - 1) + 1
            cut, quotes = start, quotes - text.count('"', start, cut)
        # A quote that no block closes is a stray one, such as an inch mark.
        if not cut and len(held) > BLOCK_BYTES:
            cut = len(text)
        held = text[cut:]
        if cut:
            yield text[:cut]
    if held:
        yield held
