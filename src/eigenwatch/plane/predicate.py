"""`--where`: comparisons of columns, numbers and 'text', joined by and, or, not and brackets.

As in SQL, a comparison with a missing value is neither true nor false, and selects nothing.
"""

import ast
import functools
import re
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from eigenwatch.models.arrays import Mask
from eigenwatch.plane.catalogue import Catalogue
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import as_text, flags

MOST_CHARACTERS = 2_000
_MOST_DEPTH = 40
_TOKEN = re.compile(
    r"""(?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.]))|(?P<text>'[^']*'|"[^"]*")"""
    r"""|(?P<column>`[^`]+`|\w[\w.]*(?:\[\d+\])?)|(?P<sign>[<>=!]=|<>|&&|\|\||\S)"""
)
_PYTHON = {word: word for word in ("and", "or", "not", "(", ")", "<", "<=", ">", ">=", "==", "!=")}
_PYTHON |= {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "~": "not"}
_PYTHON |= {"=": "==", "<>": "!="}
_ORDERS = {ast.Lt: pc.less, ast.LtE: pc.less_equal, ast.Gt: pc.greater, ast.GtE: pc.greater_equal}
_SIGNS: dict[Any, pc.Function] = {**_ORDERS, ast.Eq: pc.equal, ast.NotEq: pc.not_equal}
_EXACT_DIGITS = 15


class _Token(NamedTuple):
    kind: str
    text: str


class Predicate:
    """Parsed at once, so that a slip is refused before any catalogue is read.

    >>> Predicate("0 < mtype <= 2 and not (`g-r` < 0.7 or class = 'QSO')", "--where").columns
    ['mtype', 'g-r', 'class']
    """

    def __init__(self, text: str, flag: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"{flag} takes at most {MOST_CHARACTERS:,} characters")
        self._flag, self._tokens, words = flag, list[_Token](), list[str]()
        for found in _TOKEN.finditer(text):
            kind = "sign" if found[0].lower() in _PYTHON else str(found.lastgroup)
            quoted = kind == "text" or (kind == "column" and found[0].startswith("`"))
            self._tokens.append(_Token(kind, found[0][1:-1] if quoted else found[0]))
            words.append(_PYTHON.get(found[0].lower(), "?") if kind == "sign" else "value")
        self.columns = list(dict.fromkeys(t.text for t in self._tokens if t.kind == "column"))
        try:  # Python's grammar is ours. With a word to a line, a line's number is its token's.
            self._tree = ast.parse(" \\\n".join(words), mode="eval").body
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise self._unreadable(getattr(error, "lineno", 0) or len(words)) from None
        self._truth(self._tree, None)

    def holds(self, catalogue: Catalogue) -> Mask:
        return flags(self._truth(self._tree, catalogue))

    def _truth(self, node: ast.expr, catalogue: Catalogue | None, depth: int = 0) -> pa.Array:
        """Without a catalogue, it only checks the grammar."""
        if depth > _MOST_DEPTH:
            raise InputError(f"{self._flag} nests more than {_MOST_DEPTH} deep")
        match node:
            case ast.BoolOp(word, parts):
                join = pc.and_kleene if isinstance(word, ast.And) else pc.or_kleene
                return functools.reduce(join, (self._truth(p, catalogue, depth + 1) for p in parts))
            case ast.UnaryOp(_, part):
                return pc.invert(self._truth(part, catalogue, depth + 1))
            case ast.Compare(first, signs, rest) if {*map(type, (first, *rest))} == {ast.Name}:
                sides, truth = [self._tokens[v.lineno - 1] for v in (first, *rest)], pa.scalar(True)
                for sign, left, right in zip(map(type, signs), sides, sides[1:], strict=False):
                    if "column" not in (left.kind, right.kind):
                        raise InputError(
                            f"{self._flag}: {left.text!r} against {right.text!r} names no column; "
                            "quotes make text, and `backticks` a column name"
                        )
                    if catalogue is not None:
                        truth = pc.and_kleene(truth, _compare(catalogue, sign, left, right))
                return truth
        raise self._unreadable(node.lineno)

    def _unreadable(self, number: int) -> InputError:
        rest = " ".join(token.text for token in self._tokens[number - 1 :])
        return InputError(
            f"{self._flag}: cannot read {rest[:30]!r}; it takes comparisons such as mtype < 2, "
            "in brackets that pair up, with no arithmetic, and odd column names in `backticks`"
        )


def _compare(catalogue: Catalogue, sign: type, *sides: _Token) -> pa.Array:
    # An SDSS objID has more digits than a float keeps, so it is compared digit for digit.
    long_id = any(side.text.isdigit() and len(side.text) > _EXACT_DIGITS for side in sides)
    as_texts = any(side.kind == "text" for side in sides) or (long_id and sign not in _ORDERS)
    # Stored in single precision, 0.1 is a little more than the 0.1 that was typed.
    single = any(s.kind == "column" and catalogue.cells(s.text).type == pa.float32() for s in sides)

    def value(kind: str, text: str) -> pa.Array | pa.Scalar:
        if as_texts:
            literal = text.encode(errors="replace").decode()
            return as_text(catalogue.cells(text)) if kind == "column" else pa.scalar(literal)
        if kind == "column":
            numbers = pa.array(catalogue.numbers(text), from_pandas=True)  # so NaN is null
        else:
            numbers = pa.scalar(float(text))
        return numbers.cast(pa.float32(), safe=False) if single else numbers

    return _SIGNS[sign](*(value(*side) for side in sides))
