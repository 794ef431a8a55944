"""Finding the header of delimited text, and with it the delimiter and the wanted columns."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from eigenwatch.models.text import SHEET_ERROR, is_gap
from eigenwatch.system.errors import InputError
from eigenwatch.tables.formats.lines import MAX_CELLS, MAX_LINE_CHARACTERS, lines_of
from eigenwatch.tables.formats.selection import Selection
from eigenwatch.tables.names import find_fields, folded, require_fields

DELIMITERS = ",;\t|"
SPACES = " "
"""As a delimiter, any run of white space."""
MAX_LINES_ABOVE_HEADER = 2_000
COMMENT = re.compile(rf"[ \ufeff]*(?!(?:{SHEET_ERROR}) *(?:[,;\t|]|$)|#N/A|#[A-Z/0]+[!?])#")
"""But not a spreadsheet's error, such as #N/A, in the first column."""
_NUMBER = re.compile(r"[\s#]*[-+−.,$€£¥]*\d")
_QUOTED = re.compile(r'"[^"]*"')
_MOST_CANDIDATES = 8
_MOST_LINES_OF_UNITS = 2

csv.field_size_limit(MAX_LINE_CHARACTERS)  # a cell may hold a whole document


@dataclass(slots=True)
class Header:
    delimiter: str
    names: list[str]
    wanted: Sequence[int] = ()
    """The positions of the names that were sought."""
    found: int = 0
    """How many fields it names."""
    line: int = 0
    is_comment: bool = False
    above: frozenset[str] = frozenset()
    """The lines above it, which come again where it does."""
    units: frozenset[str] = frozenset()
    """Lines of words alone, between it and the first row."""

    @property
    def plain(self) -> bool:
        """Neither a comment nor, possibly, a sentence."""
        return not self.is_comment and self.delimiter != SPACES and len(self.names) > 1

    def fits(self, cells: Sequence[str]) -> bool:
        return len(cells) == len(self.names) or (
            len(filled(self.names)) <= len(cells) and len(filled(cells)) <= len(self.names)
        )


def has_number(cells: Sequence[str], positions: Iterable[int]) -> bool:
    return any(is_number(cells[at]) for at in positions if at < len(cells))


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell) is not None


def all_numbers(names: Sequence[str]) -> bool:
    return all(name.strip(" +-.,0123456789eE") == "" for name in names)


def split(line: str, delimiter: str, more: Iterable[str] = (), strict: bool = False) -> list[str]:
    """A quoted cell may run on into `more` lines. Only `strict` raises csv.Error."""
    if '"' not in line:
        line = _within_limit(line, delimiter)
        return line.split() if delimiter == SPACES else line.removesuffix("\n").split(delimiter)
    if delimiter == SPACES:
        line, more = " ".join(line.split(None, MAX_CELLS)), ()
    lines = (_within_limit(each, delimiter) for each in itertools.chain([line], more))
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict))
    except csv.Error:
        if strict:
            raise
        return []


def header_names(line: str, delimiter: str) -> list[str]:
    """numpy, sar and many catalogues write the header as a comment."""
    return [cell.strip() for cell in split(re.sub(r"^\ufeff?( *#)?", "", line), delimiter)]


def _within_limit(line: str, delimiter: str) -> str:
    if len(line) > MAX_CELLS:
        bare = _QUOTED.sub("q", line)
        if len(bare.split(None if delimiter == SPACES else delimiter, MAX_CELLS)) > MAX_CELLS:
            raise InputError(f"it has a line of over {MAX_CELLS:,} cells")
    return line


def filled(cells: Sequence[str]) -> Sequence[str]:
    """Less the empty ones that a delimiter at the end of the line leaves."""
    return cells[: next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)]


def numbered_header(blocks: Iterator[str], selection: Selection) -> tuple[Header, Iterator[str]]:
    """For text without one. Returns its blocks too."""
    seen, first = [], ""
    for block in itertools.islice(blocks, MAX_LINES_ABOVE_HEADER):
        seen.append(block)
        if first := next(filter(_is_content, lines_of(block)), ""):
            break
    # A comma beside another mark is a decimal comma.
    marks = (mark for mark in ";\t|," if len(split(first, mark)) > 1)
    mark = next(marks, "," if list(selection.fields) == ["1"] else SPACES)
    names = [str(position + 1) for position in range(len(split(first, mark)))]
    return Header(mark, names), itertools.chain(iter(seen), blocks)


def find_header(blocks: Iterator[str], selection: Selection) -> tuple[Header, Iterator[str]]:
    """Returns the blocks below it too."""
    search, rest = _Search(selection), ""
    for block in blocks:
        unseen = lines_of(block)
        over = any(map(search.see, unseen))
        rest = "".join(unseen)
        # A live source may never send more, so a line that looks like a header is its header.
        if over or (selection.faults.live and search.candidates and search.will_do_live()):
            break
    if not search.candidates:
        raise InputError("it is empty")
    header = search.likeliest()
    if not header.found:
        try:
            require_fields(selection.fields, header.names)
        except InputError as error:
            hint = "; if it has no header, pass --no-header and name columns 1, 2, 3..."
            raise InputError(f"{error}{hint if all_numbers(header.names) else ''}") from None
    below = "".join(search.lines[header.line :]) + rest
    header.above = frozenset(search.lines[: header.line - 1])
    header.units = frozenset(_units(header, below, selection))
    return header, itertools.chain(iter([below]), blocks)


class _Search:
    """Of the lines that name the most fields, the header is the last that the first row fits."""

    def __init__(self, selection: Selection) -> None:
        self.lines: list[str] = []
        self.candidates: list[Header] = []
        self._fitted: Header | None = None
        self._fields = [folded(field) for field in selection.fields]
        self._needs_number = bool(selection.numeric)
        self._size = 0

    def see(self, line: str) -> bool:
        """Returns whether the search is over."""
        self.lines.append(line)
        self._size += len(line)
        if not self._fitted and _is_content(line):
            named = (each for each in reversed(self.candidates) if each.found or not self._fields)
            fitted = (each for each in named if self._is_row(line, each, each.wanted))
            self._fitted = next(fitted, None)
        if self._fitted and self._fitted.found == len(self._fields):
            return True
        for new in self._readings(line) if line.strip() else ():
            known = [(each.names, each.delimiter) for each in self.candidates]
            if not known or new.found > self.candidates[0].found:
                self.candidates, self._fitted = [new], None
            elif new.found == self.candidates[0].found and (new.names, new.delimiter) not in known:
                self.candidates.append(new)
                del self.candidates[_MOST_CANDIDATES // 2 : -_MOST_CANDIDATES // 2]
        return len(self.lines) > MAX_LINES_ABOVE_HEADER or self._size > MAX_LINE_CHARACTERS

    def likeliest(self) -> Header:
        def rank(each: Header) -> tuple[bool, bool, int]:
            return each.plain, not each.is_comment, 0 if each.found else len(each.names)

        return self._fitted or max(self.candidates, key=rank)

    def will_do_live(self) -> bool:
        """A line that names no field may be a title, until a row stands under it."""
        header = self.likeliest()
        below = list(filter(_is_content, self.lines[header.line :]))
        if header.found:
            return header.plain or bool(below)
        return bool(below) and self._is_row(below[-1], header, range(len(header.names)))

    def _is_row(self, line: str, header: Header, numeric: Iterable[int]) -> bool:
        cells = split(line, header.delimiter)
        # A spreadsheet pads a title to the table's width. It is a header only over numbers.
        width = len(filled(header.names))
        if not self._fields and width <= len(header.names) / 2:
            numbers = has_number(cells, range(width)) and not has_number(header.names, range(width))
            return numbers and width == len(filled(cells))
        return header.fits(cells) and (not self._needs_number or has_number(cells, numeric))

    def _readings(self, line: str) -> list[Header]:
        """As parted by spaces, and by the delimiter that suits it best, which is tried first."""
        text = folded(line.replace('"', ""))
        named = [field for field in self._fields if field.replace('"', "") in text]
        if self._fitted and len(named) <= self._fitted.found:
            return []
        marks = [mark for mark in DELIMITERS if mark in line] or [","]
        readings = [self._reading(line, mark, named) for mark in marks]
        best = max(readings, key=lambda each: (each.found, len(each.names)))
        if (named or len(best.names) == 1) and 1 < len(line.split(None, MAX_CELLS)) <= MAX_CELLS:
            return [self._reading(line, SPACES, named), best]
        return [best]

    def _reading(self, line: str, mark: str, named: list[str]) -> Header:
        names, is_comment, sought = header_names(line, mark), bool(COMMENT.match(line)), set(named)
        if is_comment and names and folded(f"#{names[0]}") in sought:
            names[0] = f"#{names[0]}"
        wanted = [at for at, name in enumerate(names) if sought and folded(name) in sought]
        present = {folded(names[at]) for at in wanted}
        found = sum(field in present for field in named)
        return Header(mark, names, wanted, found, len(self.lines), is_comment)


def _is_content(line: str) -> bool:
    return bool(line.strip()) and not COMMENT.match(line)


def _units(header: Header, below: str, selection: Selection) -> Iterator[str]:
    """The first lines, if they have no number, and words where the next one has numbers."""
    lines = list(itertools.islice(lines_of(below), _MOST_LINES_OF_UNITS + 1))
    try:
        cells = [[cell.strip(" -=") for cell in split(line, header.delimiter)] for line in lines]
    except InputError:
        return  # a bad row, which is named as such when its turn comes
    first = next((at for at, row in enumerate(cells) if any(map(is_number, row))), 0)
    watched = find_fields([*selection.numeric, *selection.raw], header.names).values()
    for line, row in zip(lines[:first], cells, strict=False):
        words = (at for at in watched if at < len(row) and not is_gap(row[at]))
        if len(row) == len(cells[first]) and has_number(cells[first], words):
            yield line
