"""What cells of text mean: a gap, the tokens of a document, or the members of a label."""

import json
import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

GAP_SPELLINGS = (
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN",
    "N/A", "NA", "NULL", "NaN", "n/a", "nan", "null", "None", "<NA>", "NaT", "nil", "missing",
    "-", "--", "–", "—", "?", ".", "\\N", "n.a.", "[N/A]", "[Not Supported]",
)  # fmt: skip
"""How programs write a missing value where a number should be, or in a file that has no nulls."""
SHEET_ERROR = r"#(?:¡?[A-ZÀ-ÞĀ-ŽЁ-Я][A-ZÀ-ÞĀ-ŽЁ-Я/0_. ]*!|¿?[A-ZÀ-ÞĀ-ŽЁ-Я]+\?|N/?[ABDV]|I/T|Н/Д|"
SHEET_ERROR += r"SAKNAS|PUUTTUU|HIÁNYZIK|YOK|NEDOSTUPNÝ|####+)|Err:5\d\d"
"""A spreadsheet's error values, in its many languages. They are gaps too."""
DOUBTFUL = "\0"
"""Stands before a raw cell of a text file that may be a gap or a word, such as NA."""
Cells = tuple[str | None, ...]
"""One field of some rows. None is a missing value."""

_ASCII_TOKEN = re.compile(r"[a-z]+")
_PLANES_WITH_MARKS = (range(0x300, 0x20000), range(0xE0100, 0xE01F0))
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,'"][^,]*)""")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def cells_of(column: Iterable[object]) -> Cells:
    """A field that another watch reads as numbers arrives as floats, with NaN for missing."""
    return tuple(None if cell is None or cell != cell else str(cell) for cell in column)


def tokens(text: str) -> list[str]:
    """Lower-cased runs of letters. Accents and vowel signs belong to the letter that they follow.

    >>> tokens("Café prices rose 3%in Q4")
    ['café', 'prices', 'rose', 'in', 'q']
    """
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    return list(
        map(_plain_letters, _any_token().findall(unicodedata.normalize("NFC", text.lower())))
    )


def _plain_letters(token: str) -> str:
    """Ligatures and full-width forms. Token by token, or a sign such as ™ would join a word."""
    plain = unicodedata.normalize("NFKC", token).lower()
    return plain if plain.isalpha() else token


@lru_cache(maxsize=2)
def vocabularies(texts: Cells) -> list[frozenset[str] | None]:
    """Each document's tokens. Remembered, so that the watches of many terms share one pass."""
    return [None if text is None else frozenset(tokens(text)) for text in texts]


def plain_value(value: str) -> str:
    """One spelling for a value that programs save in several: 1 and 1.0, true and TRUE."""
    value = unicodedata.normalize("NFKC", value).strip()
    if whole := _WHOLE_NUMBER.fullmatch(value):
        return whole[1]
    return value.lower() if value.lower() in ("true", "false") else value


@lru_cache(maxsize=2)
def memberships(labels: Cells) -> list[frozenset[str] | None]:
    """Each cell's value and, if it is a list in brackets, its members."""
    members = {cell: _members(cell) for cell in set(labels) if cell is not None}
    return [None if cell is None else members[cell] for cell in labels]


def _members(cell: str) -> frozenset[str]:
    listed = []
    if cell.startswith("[") and cell.endswith("]"):
        try:
            listed = [str(member) for member in json.loads(cell)]
        except (ValueError, RecursionError):  # as pandas and numpy write a list into CSV
            listed = ["".join(groups) for groups in _QUOTED.findall(cell[1:-1])]
    return frozenset(map(plain_value, (cell, *listed)))


@cache
def _any_token() -> re.Pattern[str]:
    characters = (chr(code) for plane in _PLANES_WITH_MARKS for code in plane)
    marks = "".join(c for c in characters if unicodedata.category(c).startswith("M"))
    return re.compile(rf"[^\W\d_]+(?:[{marks}]+[^\W\d_]*)*")


def is_gap(cell: str) -> bool:
    """
    >>> [is_gap(cell) for cell in ("na", "#¡VALOR!", "#Н/Д", "#1", "#FF0000")]
    [True, True, True, False, False]
    """
    return cell.lower() in map(str.lower, GAP_SPELLINGS) or bool(re.fullmatch(SHEET_ERROR, cell))
