"""The rows of CSV and its relatives: a block at a time by pyarrow, or line by line if need be."""

import csv
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.csv

from eigenwatch.models.text import GAP_SPELLINGS
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import single
from eigenwatch.tables.formats.header import (
    COMMENT,
    DELIMITERS,
    SPACES,
    Header,
    all_numbers,
    filled,
    has_number,
    header_names,
    is_number,
    split,
)
from eigenwatch.tables.formats.lines import OVERLONG, TOO_LONG, lines_of, whole_records
from eigenwatch.tables.formats.selection import POOL, Selection
from eigenwatch.tables.names import find_fields

_FILLING = ' \t,;|"-=+\n'
_RULE = re.compile(r"---|===")
_UNUSUAL_LINE = re.compile(r'\n(?:[ \ufeff]*#(?!N/A)|[ \t,;|"=+-]+\n)')
_SAR_MARKS = "LINUX-RESTART", "LINUX RESTART", ";COM ", " COM ", "\tCOM "
"""Those of a reboot and of a comment, which may have as many cells as a row."""
_AVERAGE = "Average:"
"""What starts the lines with which sar ends a report."""
_WORD = re.compile(r"[^\W\d]{2}")
_TOTAL = re.compile(
    r'^[ "]*(grand )?totals?:?([ "]*[,;\t|]|[ "]+[-+.]*\d\S* ).*$', re.IGNORECASE | re.MULTILINE
)
_TAIL_CHARACTERS = 1 << 16


class DelimitedReader:
    """Yields the wanted cells as text, or as floats where allowed. Live, every line is one row."""

    def __init__(self, header: Header, selection: Selection) -> None:
        self._header, self._selection, self._faults = header, selection, selection.faults
        self._labels = {line.partition(header.delimiter)[0] for line in header.above} - {""}
        """`Date,2024-03-01` comes again above a repeated header, with another date."""
        self._floats_parse = True
        self._in_other_table = self._total_is_label = False
        self._select()

    def batches(self, blocks: Iterator[str]) -> Iterator[pa.RecordBatch]:
        if self._selection.numeric or self._selection.raw:
            blocks = self._less_totals(blocks)
        for block in blocks if self._faults.live else whole_records(blocks):
            if self._fields is not self._selection.fields:
                self._select()
            if block and not block.isspace():
                columns = self._by_block(block) or self._by_line(block)
                yield pa.record_batch(columns, [title for title, _ in self._columns])

    def _select(self, columns: Sequence[tuple[str, int]] = ()) -> None:
        selection, names = self._selection, self._header.names
        self._fields, self._columns = selection.fields, columns or selection.pick(filled(names))
        self._numeric = list(find_fields(selection.numeric, names).values())

    def _less_totals(self, blocks: Iterator[str]) -> Iterator[str]:
        """A spreadsheet's row of totals would pass for one wild row, and swamp every variance."""
        tail = ""
        for block in blocks:
            tail = (tail + block[-_TAIL_CHARACTERS:])[-_TAIL_CHARACTERS:]
            # A live source may end at any block, so it cannot wait to see whether more follows.
            if self._faults.live and (row := self._totals(tail)):
                self._faults.note(row[0])
                block = block[: max(len(block) - len(tail) + row.start(), 0)]
            yield block
        if not self._faults.live and (row := self._totals(tail)):
            self._faults.refuse(f"its last row holds totals, so delete it: {row[0][:40]!r}")

    def _totals(self, tail: str) -> re.Match[str] | None:
        """Where other rows have the same label, it is a value like any other."""
        start = tail.rstrip(f"{DELIMITERS} \n").rfind("\n") + 1
        if self._total_is_label or not (row := _TOTAL.match(tail, start)):
            return None
        self._total_is_label = True
        return row if start and not _TOTAL.search(tail, 0, start) else None

    def _by_block(self, block: str) -> list[pa.Array] | None:
        unusual = self._in_other_table or _UNUSUAL_LINE.search(f"\n{block}")
        if unusual or self._header.delimiter == SPACES:
            return None
        as_floats = self._selection.as_floats and self._floats_parse and self._numeric
        if as_floats and (columns := self._parsed(block, pa.float64())):
            return columns
        signs = (*self._header.units, *_SAR_MARKS)
        if any(sign in block for sign in signs) or self._may_hold_header(block):
            return None
        if columns := self._parsed(block, pa.string()):
            self._floats_parse = False
        return columns

    def _may_hold_header(self, block: str) -> bool:
        name = max((self._header.names[at] for _, at in self._columns), key=len, default="")
        if all_numbers([name]):
            return False
        name, mark = re.escape(name.rpartition('"')[2]), re.escape(self._header.delimiter)
        # The name stands first in the pattern, which makes the search many times faster.
        return bool(re.search(f'{name}(?<![^{mark}\n "\ufeff]{name})[ "]*[{mark}\n]', block))

    def _parsed(self, block: str, numbers: pa.DataType) -> list[pa.Array] | None:
        data, quoted = block.encode(), '"' in block
        types = {
            str(at): numbers if at in self._numeric else pa.string() for _, at in self._columns
        }
        names = [str(position) for position in range(len(self._header.names))]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._header.delimiter, newlines_in_values=quoted
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(types),
                    column_types=types,
                    null_values=[*GAP_SPELLINGS],
                    strings_can_be_null=not self._selection.verbatim,
                    check_utf8=False,
                ),
                memory_pool=POOL,
            )
        except pa.ArrowInvalid:
            return None
        # An unclosed quote swallows the lines after it.
        if quoted and len(table) != block.count("\n"):
            return None
        return [single(table[str(at)]) for _, at in self._columns]

    def _by_line(self, block: str) -> list[pa.Array]:
        """The slow way, which tells rows from other lines, and says which row is at fault."""
        rows: list[list[str | None]] = []
        blank: list[str | None] = [None] * len(self._columns)
        missing = frozenset(() if self._selection.verbatim else GAP_SPELLINGS)
        lines = lines_of(block)
        for line in lines:
            try:
                cells = self._row(line, lines)
            except InputError as error:
                self._faults.bad_row(len(rows), str(error))
                rows.append(blank)
                if self._faults.live:
                    continue
                break
            if cells:
                wanted = (cells[at] for _, at in self._columns)
                rows.append([None if cell in missing else cell for cell in wanted])
            elif cells is not None:
                rows.append(blank)
        columns = zip(*rows, strict=True) if rows else [()] * len(blank)
        return [pa.array(cells, pa.string()) for cells in columns]

    def _row(self, line: str, more: Iterator[str]) -> list[str] | None:
        """Its cells; none at all for a blank row, and None for a line that is not a row."""
        header, is_comment = self._header, bool(COMMENT.match(line))
        if line == OVERLONG:
            raise InputError(TOO_LONG)
        if not line.strip(_FILLING):
            if self._selection.every_column or not line.strip(" \n") or _RULE.search(line):
                return None
            # A spreadsheet's empty row is no document. Nor is it a gap in every feature, even
            # with dashes for units.
            empty = f'{header.delimiter} "\n'
            if self._selection.raw and header.delimiter in line and not line.strip(f"{empty}-"):
                self._faults.note(line)
                return None
            if not line.strip(empty):
                return []
        try:
            may_run_on = not (self._faults.live or is_comment)
            cells = split(line, header.delimiter, more if may_run_on else (), not is_comment)
        except csv.Error as error:
            raise InputError(f"its quotes do not pair up ({error})") from None
        fits, numbered = header.fits(cells), has_number(cells, self._numeric)
        if not numbered and self._is_header(line, cells):
            self._in_other_table = False
            return None
        if not numbered and line in header.above:
            return None
        if is_comment and not (fits and (numbered or not self._numeric)):
            return None
        # A first cell may be a label such as #12, but no number or catalogue's row starts so.
        if (
            (is_comment and (self._selection.every_column or 0 in self._numeric))
            or (self._numeric and not (fits and numbered) and any(m in line for m in _SAR_MARKS))
            or (line.startswith(_AVERAGE) and header.delimiter == SPACES)
            or (not fits and not numbered and self._is_note(line, cells))
            or (not fits and line.partition(header.delimiter)[0] in self._labels)
            or line in header.units
        ):
            self._faults.note(line)
            return None
        if self._in_other_table:
            raise InputError("it belongs to a table with other columns")
        if not fits:
            found = "1 cell" if len(cells) == 1 else f"{len(cells):,} cells"
            raise InputError(f"it has {found}, and the header {len(header.names):,}")
        return cells

    def _is_header(self, line: str, cells: list[str]) -> bool:
        """Joined files and restarted loggers repeat it, perhaps with its columns moved."""
        old = self._header
        # The first cell of sar's header is the time.
        if all_numbers(old.names) or any(map(is_number, set(cells[1:]) - set(old.names))):
            return False
        names = header_names(line, old.delimiter)
        if old.names in (names, [cell.strip() for cell in cells]):
            return True
        if not self._numeric:
            return False
        titles = [title for title, _ in self._columns]
        if len(found := find_fields(titles, names)) == len(titles):
            old.names = names
            self._select(list(found.items()))
            return True
        if len(names) > 2 and names[:2] == old.names[:2] and any(names[:2]):
            self._in_other_table = True
            raise InputError(f"it is the header of a table with other columns: {line[:60]!r}")
        return False

    def _is_note(self, line: str, cells: list[str]) -> bool:
        """A short line that ends in words, and is not a row under another delimiter."""
        if not self._numeric or len(cells) > len(self._header.names):
            return False
        is_row = any(self._header.fits(split(line, mark)) for mark in DELIMITERS)
        return not is_row and bool(cells and _WORD.search(cells[-1]))
