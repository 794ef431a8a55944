"""A spreadsheet's row of totals, which would pass for one wild row and swamp every variance."""

import re
from collections.abc import Iterator

from eigenwatch.tables.faults import Faults
from eigenwatch.tables.formats.header import DELIMITERS

_TOTAL = re.compile(
    r'^[ "]*(grand )?totals?:?([ "]*[,;\t|]|[ "]+[-+.]*\d\S* ).*$', re.IGNORECASE | re.MULTILINE
)
_TAIL_CHARACTERS = 1 << 16


class Totals:
    """Where other rows have the same label, it is a value like any other."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._is_label = False

    def refused(self, blocks: Iterator[str]) -> Iterator[str]:
        tail = ""
        for block in blocks:
            tail = (tail + block[-_TAIL_CHARACTERS:])[-_TAIL_CHARACTERS:]
            # A live source may end at any block, so it cannot wait to see whether more follows.
            if self._faults.live and (row := self._last_row(tail)):
                self._faults.note(row[0])
                block = block[: max(len(block) - len(tail) + row.start(), 0)]
            yield block
        if not self._faults.live and (row := self._last_row(tail)):
            self._faults.refuse(f"its last row holds totals, so delete it: {row[0][:40]!r}")

    def _last_row(self, tail: str) -> re.Match[str] | None:
        start = tail.rstrip(f"{DELIMITERS} \n").rfind("\n") + 1
        if self._is_label or not (row := _TOTAL.match(tail, start)):
            return None
        self._is_label = True
        return row if start and not _TOTAL.search(tail, 0, start) else None
