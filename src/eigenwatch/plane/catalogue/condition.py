"""The grammar of `--where`: comparisons of columns, joined by and, or, not and brackets.

    condition  = all {"or" all}
    all        = one {"and" one}
    one        = "not" one | "(" condition ")" | comparison
    comparison = value sign value {sign value}
    value      = NUMBER | 'text' | COLUMN | `any column name`

As in SQL, a comparison with a missing value is neither true nor false, and selects nothing.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eigenwatch.plane.catalogue.columns import Catalogue
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import as_text, flags

MOST_CHARACTERS = 2_000
_MOST_DEPTH = 40
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.]))"""
    r"""|(?P<text>'[^']*'|"[^"]*")|(?P<column>`[^`]+`|\w[\w.]*(?:\[\d+\])?)"""
    r"""|(?P<sign><=|>=|==|!=|<>|[<>=])|(?P<mark>[()]|&&?|\|\|?|[!~]))"""
)
_SIGNS = {
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    **dict.fromkeys(("=", "=="), "equal"),
    **dict.fromkeys(("!=", "<>"), "not_equal"),
}
_WORDS = {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "~": "not"}
_WORDS |= {word: word for word in ("and", "or", "not", "(", ")")}
_EQUALITIES = ("equal", "not_equal")
_EXACT_DIGITS = 15

_Test = Callable[[Catalogue], pa.Array]


@dataclass(frozen=True, slots=True)
class _Token:
    kind: str
    text: str


class Condition:
    """Parsed at once, so that a slip is refused before any catalogue is read.

    >>> Condition("0 < mtype <= 2 and not (`g-r` < 0.7 or class = 'QSO')", "--where").columns
    ['mtype', 'g-r', 'class']
    """

    def __init__(self, text: str, flag: str) -> None:
        self._flag = flag
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"{flag} takes at most {MOST_CHARACTERS:,} characters")
        tokens = self._split(text.strip())
        self.columns = list(dict.fromkeys(t.text for t in tokens if t.kind == "column"))
        self._ahead = [_Token("end", ""), *reversed(tokens)]
        self._test = self._any(0)
        self._expect("and, or", "end")

    def holds(self, catalogue: Catalogue) -> NDArray[np.bool_]:
        return flags(self._test(catalogue))

    def _split(self, text: str) -> list[_Token]:
        tokens, at = [], 0
        while at < len(text):
            if not (match := _TOKEN.match(text, at)):
                raise InputError(
                    f"{self._flag}: cannot read {text[at:].strip()[:30]!r}; it takes comparisons "
                    "such as mtype < 2, with no arithmetic, and odd column names in `backticks`"
                )
            kind, at = str(match.lastgroup), match.end()
            if word := _WORDS.get(match[kind].lower()):
                tokens.append(_Token(word, match[kind]))
            else:
                quoted = match[kind][0] in "'\"`"
                tokens.append(_Token(kind, match[kind][1:-1] if quoted else match[kind]))
        return tokens

    def _take(self, *kinds: str) -> _Token | None:
        return self._ahead.pop() if self._ahead[-1].kind in kinds else None

    def _expect(self, what: str, *kinds: str) -> _Token:
        if token := self._take(*kinds):
            return token
        found = self._ahead[-1]
        place = "at the end" if found.kind == "end" else f"before {found.text!r}"
        hint = "; a column name with a dash goes in `backticks`" * found.text.startswith("-")
        raise InputError(f"{self._flag}: expected {what} {place}{hint}")

    def _any(self, depth: int) -> _Test:
        tests = [self._all(depth)]
        while self._take("or"):
            tests.append(self._all(depth))
        return _joined(pc.or_kleene, tests)

    def _all(self, depth: int) -> _Test:
        tests = [self._one(depth)]
        while self._take("and"):
            tests.append(self._one(depth))
        return _joined(pc.and_kleene, tests)

    def _one(self, depth: int) -> _Test:
        if depth > _MOST_DEPTH:
            raise InputError(f"{self._flag} nests more than {_MOST_DEPTH} deep")
        if self._take("not"):
            negated = self._one(depth + 1)
            return lambda catalogue: pc.invert(negated(catalogue))
        if self._take("("):
            inner = self._any(depth + 1)
            self._expect("')'", ")")
            return inner
        return self._comparison()

    def _comparison(self) -> _Test:
        tests: list[_Test] = []
        left = self._value()
        while not tests or self._ahead[-1].kind == "sign":
            sign, right = self._expect("a comparison such as < or =", "sign"), self._value()
            if "column" not in (left.kind, right.kind):
                raise InputError(
                    f"{self._flag}: {left.text!r} {sign.text} {right.text!r} names no column; "
                    "quotes make text, and `backticks` a column name"
                )
            tests.append(functools.partial(_compare, left, _SIGNS[sign.text], right))
            left = right
        return _joined(pc.and_kleene, tests)

    def _value(self) -> _Token:
        return self._expect("a column, a number or 'text'", "column", "number", "text")


def _joined(join: Callable[[pa.Array, pa.Array], pa.Array], tests: list[_Test]) -> _Test:
    return lambda catalogue: functools.reduce(join, (test(catalogue) for test in tests))


def _compare(left: _Token, function: str, right: _Token, catalogue: Catalogue) -> pa.Array:
    sides = left, right
    # An SDSS objID has more digits than a float keeps, so it is compared digit for digit.
    long_id = any(s.text.isdigit() and len(s.text) > _EXACT_DIGITS for s in sides)
    if any(side.kind == "text" for side in sides) or (long_id and function in _EQUALITIES):
        return pc.call_function(function, [_texts(side, catalogue) for side in sides])
    # Stored in single precision, 0.1 is a little more than the 0.1 that was typed.
    single = any(s.kind == "column" and catalogue.cells(s.text).type == pa.float32() for s in sides)
    values = [_numbers(side, catalogue) for side in sides]
    return pc.call_function(
        function, [value.cast(pa.float32(), safe=False) for value in values] if single else values
    )


def _texts(token: _Token, catalogue: Catalogue) -> pa.Array | pa.Scalar:
    if token.kind == "column":
        return as_text(catalogue.cells(token.text))
    return pa.scalar(token.text.encode(errors="replace").decode())


def _numbers(token: _Token, catalogue: Catalogue) -> pa.Array | pa.Scalar:
    if token.kind == "column":
        values = catalogue.numbers(token.text)
        return pa.array(values, mask=np.isnan(values))
    return pa.scalar(float(token.text))
