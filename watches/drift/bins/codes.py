"""Any cell as one float, so that a window of mixed features is a matrix.

A number stands for itself. Text becomes a hash beyond every number, and a gap has a code too.
A word that a text file may have meant for a gap, such as NA, lies beyond the gap's code.
"""

import hashlib
import math
import re
from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Mask, Vector
from eigenwatch.models.text import DOUBTFUL, plain_value

Column = NDArray[Any]
"""Floats with NaN for a gap, or objects: None, numbers, text and vectors."""

LARGEST_NUMBER = 1e50
FIRST_TEXT, LIST, MISSING = 1e52, 3e52, 4e52
FALSE, TRUE = 2.0**-1000, 1 + 2.0**-40
"""Near enough to 0 and 1 to fall into a number's bins for those, yet known by name."""

DOUBT = MISSING / FIRST_TEXT
"""Times a word's code, the code of the same word in doubt. A power of two, so nothing is lost."""

_NAMED = {"false": FALSE, "true": TRUE, "": MISSING}
_SPELT = {FALSE: "false", TRUE: "true", LIST: "a list"}
_SPELT |= {LARGEST_NUMBER: "inf", -LARGEST_NUMBER: "-inf"}
_NUMERAL = re.compile(r"[-+]?(\d{1,15}(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
EXACT_INTEGERS = 10**15
_LONGEST_NAME = 64
_NAMED_PER_COLUMN = 256
_REMEMBERED = 1 << 15

# The texts that this process met lately, in two generations. Only they can be spelt.
_young: dict[str, float] = {}
_old: dict[str, float] = {}


def encode(column: Column) -> Vector:
    """The code of each cell.

    >>> encode(np.array([2, "2.0", None, " "], object)).tolist() == [2, 2, MISSING, MISSING]
    True
    """
    is_code: Mask | np.bool_ = np.False_
    if column.dtype == object:
        column = np.array([c if type(c) is float else _code(c) for c in column.ravel().tolist()])
        is_code = (column >= FIRST_TEXT) & (column <= 2 * MISSING)
    codes: Vector = np.where(is_code, column, column.clip(-LARGEST_NUMBER, LARGEST_NUMBER))
    codes[np.isnan(codes)] = MISSING
    return codes


def is_text(codes: Vector | float) -> Mask:
    return np.asarray((codes >= FIRST_TEXT) & (codes < LIST))


def as_words(codes: Vector) -> Vector:
    """With each doubt settled in favour of the word."""
    return np.where(codes > MISSING, codes / DOUBT, codes)


def recent_names(among: Container[float]) -> dict[float, str]:
    """For those of these codes whose texts this process has encoded lately."""
    lately = *_old.items(), *_young.copy().items()
    return {code: name_of(text) for text, code in lately if code in among}


def commonest_names(column: Column, codes: Vector) -> dict[float, str]:
    """For the texts of a column that might earn a bin. `codes` are those of its cells."""
    rows = np.flatnonzero(is_text(codes := as_words(codes)))
    _, first, counts = np.unique(codes[rows], return_index=True, return_counts=True)
    commonest = rows[first[np.argsort(-counts)[:_NAMED_PER_COLUMN]]]
    return {codes[row]: name_of(str(column[row])) for row in commonest}


def name_of(text: str) -> str:
    """Printable, and of a bounded length."""
    name = plain_value(text[: 4 * _LONGEST_NAME].removeprefix(DOUBTFUL))
    if not name.isprintable():
        name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def spell(code: float) -> str:
    """The name of a code that is not text."""
    if name := _SPELT.get(code):
        return name
    whole = code == round(code) and abs(code) < EXACT_INTEGERS
    return str(round(code)) if whole else f"{code:.7g}"


def rounding_of(value: float) -> float:
    """How far it may move and be the same, with two decimals and two digits left of it.

    >>> rounding_of(1 / 7), rounding_of(1 / 700), rounding_of(0.25), rounding_of(1234)
    (0.005, 5e-05, 0, 0)
    """
    decimals = max(2, 1 - math.floor(math.log10(max(abs(value), 1e-290))))
    return 0 if math.isclose(round(value, decimals), value, abs_tol=1e-290) else 0.5 / 10**decimals


def _code(cell: Any) -> float:
    if isinstance(cell, str):
        return _young.get(cell) or _remember(cell)
    if cell is None:
        return MISSING
    if isinstance(cell, bool | np.bool_):
        return TRUE if cell else FALSE
    if isinstance(cell, np.ndarray):
        return LIST if cell.size != 1 else float(cell.item())
    if isinstance(cell, int) and abs(cell) >= EXACT_INTEGERS:
        return _remember(str(cell))
    return float(cell)


def _remember(text: str) -> float:
    global _young, _old
    plain = plain_value(text)
    if _NUMERAL.fullmatch(plain):
        return float(plain)
    word = plain.removeprefix(DOUBTFUL)
    code = _NAMED.get(plain.lower()) or _hashed(word) * (1 if word == plain else DOUBT)
    if len(_young) >= _REMEMBERED:
        _young, _old = {}, _young
    if len(text) <= 4 * _LONGEST_NAME:
        _young[text] = code
    return code


def _hashed(text: str) -> float:
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()
    return FIRST_TEXT * (1 + math.ldexp(int.from_bytes(digest), -48))
