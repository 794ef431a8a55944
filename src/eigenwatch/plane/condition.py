"""The grammar of `--where`: comparisons of columns, joined by and, or, not and brackets.

    condition  = all {"or" all}
    all        = one {"and" one}
    one        = "not" one | "(" condition ")" | comparison
    comparison = value sign value {sign value}
    value      = NUMBER | 'text' | COLUMN | `any column name`

As in SQL, a comparison with a missing value is neither true nor false, and selects nothing.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eigenwatch.plane.catalogue import Catalogue
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import as_text, flags

MOST_CHARACTERS = 2_000
_MOST_DEPTH = 40
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.]))"""
    r"""|(?P<text>'[^']*'|"[^"]*")|(?P<column>`[^`]+`|\w[\w.]*(?:\[\d+\])?)"""
    r"""|(?P<sign><=|>=|==|!=|<>|[<>=])|(?P<mark>[()]|&&?|\|\|?|[!~])|(?P<odd>\S.*))""",
    re.DOTALL,
)
_SIGNS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
_EQUALITIES = {"=": pc.equal, "==": pc.equal, "!=": pc.not_equal, "<>": pc.not_equal}
_WORDS = {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "~": "not"}
_WORDS |= {word: word for word in ("and", "or", "not", "(", ")")}
_EXACT_DIGITS = 15


class _Token(NamedTuple):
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
        self._tokens = [self._token(match) for match in _TOKEN.finditer(text.strip())]
        self.columns = list(dict.fromkeys(t.text for t in self._tokens if t.kind == "column"))
        self._evaluate(None)

    def holds(self, catalogue: Catalogue) -> NDArray[np.bool_]:
        return flags(self._evaluate(catalogue))

    def _token(self, match: re.Match[str]) -> _Token:
        text = match[kind := str(match.lastgroup)]
        if kind == "odd":
            raise InputError(
                f"{self._flag}: cannot read {text[:30]!r}; it takes comparisons such as "
                "mtype < 2, with no arithmetic, and odd column names in `backticks`"
            )
        return _Token(_WORDS.get(text.lower(), kind), text[1:-1] if text[0] in "'\"`" else text)

    def _evaluate(self, catalogue: Catalogue | None) -> pa.Array:
        """Without a catalogue, it only checks the grammar."""
        self._catalogue, self._ahead = catalogue, [_Token("end", ""), *reversed(self._tokens)]
        truth = self._any(0)
        self._expect("and, or", "end")
        return truth

    def _take(self, *kinds: str) -> _Token | None:
        return self._ahead.pop() if self._ahead[-1].kind in kinds else None

    def _expect(self, what: str, *kinds: str) -> _Token:
        if token := self._take(*kinds):
            return token
        found = self._ahead[-1]
        place = "at the end" if found.kind == "end" else f"before {found.text!r}"
        hint = "; a column name with a dash goes in `backticks`" * found.text.startswith("-")
        raise InputError(f"{self._flag}: expected {what} {place}{hint}")

    def _any(self, depth: int) -> pa.Array:
        truth = self._all(depth)
        while self._take("or"):
            truth = pc.or_kleene(truth, self._all(depth))
        return truth

    def _all(self, depth: int) -> pa.Array:
        truth = self._one(depth)
        while self._take("and"):
            truth = pc.and_kleene(truth, self._one(depth))
        return truth

    def _one(self, depth: int) -> pa.Array:
        if depth > _MOST_DEPTH:
            raise InputError(f"{self._flag} nests more than {_MOST_DEPTH} deep")
        if self._take("not"):
            return pc.invert(self._one(depth + 1))
        if self._take("("):
            truth = self._any(depth + 1)
            self._expect("')'", ")")
            return truth
        left, truth = self._value(), pa.scalar(True)
        while True:
            sign, right = self._expect("a comparison such as < or =", "sign").text, self._value()
            if "column" not in (left.kind, right.kind):
                raise InputError(
                    f"{self._flag}: {left.text!r} {sign} {right.text!r} names no column; "
                    "quotes make text, and `backticks` a column name"
                )
            if self._catalogue is not None:
                truth = pc.and_kleene(truth, _compare(self._catalogue, sign, left, right))
            if self._ahead[-1].kind != "sign":
                return truth
            left = right

    def _value(self) -> _Token:
        return self._expect("a column, a number or 'text'", "column", "number", "text")


def _compare(catalogue: Catalogue, sign: str, *sides: _Token) -> pa.Array:
    # An SDSS objID has more digits than a float keeps, so it is compared digit for digit.
    long_id = any(side.text.isdigit() and len(side.text) > _EXACT_DIGITS for side in sides)
    as_texts = any(side.kind == "text" for side in sides) or (long_id and sign in _EQUALITIES)
    # Stored in single precision, 0.1 is a little more than the 0.1 that was typed.
    single = any(s.kind == "column" and catalogue.cells(s.text).type == pa.float32() for s in sides)

    def value(kind: str, text: str) -> pa.Array | pa.Scalar:
        if as_texts:
            literal = text.encode(errors="replace").decode()
            return as_text(catalogue.cells(text)) if kind == "column" else pa.scalar(literal)
        if kind == "column":
            numbers = pa.array(values := catalogue.numbers(text), mask=np.isnan(values))
        else:
            numbers = pa.scalar(float(text))
        return numbers.cast(pa.float32(), safe=False) if single else numbers

    return (_SIGNS | _EQUALITIES)[sign](*(value(*side) for side in sides))
