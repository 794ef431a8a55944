"""Finding the header of delimited text, and with it the delimiter and the wanted columns."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from eigenwatch.models.table import GAP_SPELLINGS
from eigenwatch.system.errors import InputError
from eigenwatch.tables.formats.lines import MAX_CELLS, MAX_LINE_CHARACTERS, lines_of
from eigenwatch.tables.formats.selection import Selection
from eigenwatch.tables.names import find_fields, folded, require_fields

DELIMITERS = ",;\t|"
SPACES = " "
"""As a delimiter, any run of white space."""
MAX_LINES_ABOVE_HEADER = 2_000
COMMENT = re.compile(r"[ \ufeff]*#(?!N/A|[A-Z/0]+[!?])")
"""But not a spreadsheet's error, such as #N/A, in the first column."""
_NUMBER = re.compile(r"[\s#]*[-+−.,$€£¥]*\d")
_QUOTED = re.compile(r'"[^"]*"')
_MOST_CANDIDATES = 8
_MOST_LINES_OF_UNITS = 2

csv.field_size_limit(MAX_LINE_CHARACTERS)  # a cell may hold a whole document


class TooManyCells(InputError):
    def __init__(self) -> None:
        super().__init__(f"it has a line of over {MAX_CELLS:,} cells")


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The lines around the header, which come again where it does."""

    above: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()
    """Their first cells, for `Date,2024-03-01` comes again with another date."""
    units: frozenset[str] = frozenset()
    """Lines of words alone, between the header and the first row."""


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    names: list[str]
    fields: Sequence[str]
    """Those of the selection that it was made for."""
    columns: Sequence[tuple[str, int]]
    """The title and position of each that is wanted."""
    numeric: Sequence[int]
    """The positions that hold numbers."""
    surroundings: Surroundings

    @classmethod
    def of(
        cls,
        delimiter: str,
        names: list[str],
        selection: Selection,
        surroundings: Surroundings = Surroundings(),
    ) -> "Layout":
        numeric = list(find_fields(selection.numeric, names).values())
        columns = selection.pick(_filled(names))
        return cls(delimiter, names, selection.fields, columns, numeric, surroundings)

    def fits(self, cells: list[str]) -> bool:
        return len(cells) == len(self.names) or _fits(self.names, cells)

    def has_number(self, cells: list[str]) -> bool:
        return any(is_number(cells[at]) for at in self.numeric if at < len(cells))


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
            raise TooManyCells
    return line


def _filled(cells: Sequence[str]) -> Sequence[str]:
    """Less the empty ones that a delimiter at the end of the line leaves."""
    return cells[: next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)]


def _fits(names: Sequence[str], cells: Sequence[str]) -> bool:
    return len(_filled(names)) <= len(cells) and len(_filled(cells)) <= len(names)


def numbered_layout(blocks: Iterator[str], selection: Selection) -> tuple[Layout, Iterator[str]]:
    """For text without a header. Returns its blocks too."""
    seen: list[str] = []
    first = ""
    for block in itertools.islice(blocks, MAX_LINES_ABOVE_HEADER):
        seen.append(block)
        if first := next((x for x in lines_of(block) if x.strip() and not COMMENT.match(x)), ""):
            break
    # A comma beside another mark is a decimal comma.
    marks = (mark for mark in ";\t|," if len(split(first, mark)) > 1)
    mark = next(marks, "," if list(selection.fields) == ["1"] else SPACES)
    names = [str(position + 1) for position in range(len(split(first, mark)))]
    return Layout.of(mark, names, selection), itertools.chain(iter(seen), blocks)


@dataclass(frozen=True, slots=True)
class _Candidate:
    line: int
    delimiter: str
    names: list[str]
    wanted: list[int]
    """The positions of the names that are wanted."""
    found: int
    is_comment: bool

    @property
    def plain(self) -> bool:
        """Neither a comment nor, possibly, a sentence."""
        return not self.is_comment and self.delimiter != SPACES and len(self.names) > 1


class _HeaderSearch:
    """Of the lines that name the most fields, the header is the last that the first row fits."""

    def __init__(self, selection: Selection) -> None:
        self.lines: list[str] = []
        self.candidates: list[_Candidate] = []
        self.header: _Candidate | None = None
        self._fields = [folded(field) for field in selection.fields]
        self.needs_number = bool(selection.numeric)

    @property
    def complete(self) -> bool:
        return bool(self.candidates) and self.candidates[0].found == len(self._fields)

    @property
    def likeliest(self) -> _Candidate:
        def rank(each: _Candidate) -> tuple[bool, bool, int]:
            return each.plain, not each.is_comment, 0 if each.found else len(each.names)

        return self.header or max(self.candidates, key=rank)

    def see(self, line: str) -> None:
        self.lines.append(line)
        if not line.strip():
            return
        if not self.header and not COMMENT.match(line):
            fitted = (each for each in reversed(self.candidates) if self._is_row_of(each, line))
            self.header = next(fitted, None)
        if self.header and self.complete:
            return
        for candidate in self._readings(line):
            if not self.candidates or candidate.found > self.candidates[0].found:
                self.candidates, self.header = [candidate], None
            elif candidate.found == self.candidates[0].found and not self._is_known(candidate):
                self.candidates.append(candidate)
                del self.candidates[_MOST_CANDIDATES // 2 : -_MOST_CANDIDATES // 2]

    def _is_known(self, new: _Candidate) -> bool:
        return any((c.names, c.delimiter) == (new.names, new.delimiter) for c in self.candidates)

    def _is_row_of(self, candidate: _Candidate, line: str) -> bool:
        if self._fields and not candidate.found:
            return False
        cells = split(line, candidate.delimiter)
        return _fits(candidate.names, cells) and (
            not self.needs_number
            or any(is_number(cells[at]) for at in candidate.wanted if at < len(cells))
        )

    def _readings(self, line: str) -> list[_Candidate]:
        """As parted by spaces, and by the delimiter that suits it best, which is tried first."""
        text = folded(line.replace('"', ""))
        named = [field for field in self._fields if field.replace('"', "") in text]
        if self.header and len(named) <= self.header.found:
            return []
        marks = [mark for mark in DELIMITERS if mark in line] or [","]
        readings = [self._reading(line, mark, named) for mark in marks]
        best = max(readings, key=lambda each: (each.found, len(each.names)))
        if (named or len(best.names) == 1) and 1 < len(line.split(None, MAX_CELLS)) <= MAX_CELLS:
            return [self._reading(line, SPACES, named), best]
        return [best]

    def _reading(self, line: str, mark: str, named: list[str]) -> _Candidate:
        names = header_names(line, mark)
        if names and folded(f"#{names[0]}") in named and COMMENT.match(line):
            names[0] = f"#{names[0]}"
        keys, sought = [folded(name) for name in names] if named else [], set(named)
        wanted = [at for at, key in enumerate(keys) if key in sought]
        present = {keys[at] for at in wanted}
        found = sum(field in present for field in named)
        return _Candidate(len(self.lines), mark, names, wanted, found, bool(COMMENT.match(line)))


def find_layout(
    blocks: Iterator[str], selection: Selection, live: bool
) -> tuple[Layout, Iterator[str]]:
    """Returns the blocks below the header too."""
    search, size, rest = _HeaderSearch(selection), 0, ""
    for block in blocks:
        used = 0
        for line in lines_of(block):
            search.see(line)
            used, size = used + len(line), size + len(line)
            found = search.header is not None and search.complete
            spent = len(search.lines) > MAX_LINES_ABOVE_HEADER or size > MAX_LINE_CHARACTERS
            if found or spent:
                break
        rest = block[used:]
        # A live source may never send more, so a line that looks like a header is its header.
        if found or spent or (live and search.candidates and _will_do_live(search)):
            break
    if not search.candidates:
        raise InputError("it is empty")
    header = search.likeliest
    if not header.found:
        _refuse(selection.fields, header.names)
    above, below = search.lines[: header.line - 1], "".join(search.lines[header.line :]) + rest
    labels = frozenset(line.partition(header.delimiter)[0] for line in above) - {""}
    around = Surroundings(frozenset(above), labels, frozenset(_units(header, below, selection)))
    layout = Layout.of(header.delimiter, header.names, selection, around)
    return layout, itertools.chain(iter([below]), blocks)


def _units(header: _Candidate, below: str, selection: Selection) -> Iterator[str]:
    """The first lines, if they have no number, and words where the next one has numbers."""
    lines = list(itertools.islice(lines_of(below), _MOST_LINES_OF_UNITS + 1))
    try:
        cells = [[cell.strip(" -=") for cell in split(line, header.delimiter)] for line in lines]
    except TooManyCells:
        return  # a bad row, which is named as such when its turn comes
    first = next((at for at, row in enumerate(cells) if any(map(is_number, row))), 0)
    watched = find_fields([*selection.numeric, *selection.raw], header.names).values()
    for line, row in zip(lines[:first], cells, strict=False):
        words = (at for at in watched if at < len(row) and row[at] not in GAP_SPELLINGS)
        if len(row) == len(cells[first]) and any(is_number(cells[first][at]) for at in words):
            yield line


def _will_do_live(search: _HeaderSearch) -> bool:
    """A line that names no field may be a title, until a row stands under it."""
    header = search.likeliest
    below = [x for x in search.lines[header.line :] if x.strip() and not COMMENT.match(x)]
    if header.found:
        return header.plain or bool(below)
    cells = split(below[-1], header.delimiter) if below else []
    return _fits(header.names, cells) and (not search.needs_number or any(map(is_number, cells)))


def _refuse(fields: Sequence[str], names: list[str]) -> None:
    try:
        require_fields(fields, names)
    except InputError as error:
        hint = "; if it has no header, pass --no-header and name columns 1, 2, 3..."
        raise InputError(f"{error}{hint if all_numbers(names) else ''}") from None
