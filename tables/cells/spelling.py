"""Numbers as people and spreadsheets spell them, and cells that may be no numbers at all."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eigenwatch.models.text import DOUBTFUL, GAP_SPELLINGS, SHEET_ERROR
from eigenwatch.tables.cells.arrays import as_text, distinct, flags, floats, single, unencoded
from eigenwatch.tables.cells.units import KNOWN

_MISSING_FOLDED = pa.array(sorted({spelling.lower() for spelling in GAP_SPELLINGS}))
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_GROUPED_BY_SPACE = r"^[+-]?\d{1,3}([ '’\x{a0}\x{202f}\x{2009}]\d{3})+([.,]\d*)?$"
_LONG_INTEGER, _LONGEST_INTEGER = r"^[+-]?\d{16,}$", 1e15
_OPEN = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""1,234 and 1.234 may each be a thousand times what they seem."""
_SPELLED = {
    ".": r"^[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?(e[+-]?\d+)?$",
    ",": r"^[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?(e[+-]?\d+)?$",
}
_WITH_UNIT = (
    r"^(?P<sign>[+-]?)(?P<currency>[$€£¥]?)[\s\pZ]*"
    r"(?P<digits>[+-]?[.,]?\d(?:[\d.,'’\pZ]*\d)?\.?(?:[eE][+-]?\d+)?)"
    r"(?P<gap>[\s\pZ]*)(?P<unit>(?:[\pL%‰°℃℉$€£¥/][\pL%°/·²³]*[23]?(?:[/ ]\pL+)?)?)$"
)


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern, ignore_case=True)


def tidy(column: pa.Array) -> pa.Array:
    """As text, with null for every spelling of a missing value."""
    cells = as_text(column)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # Only full-width digits are normalized, or 10² would become 102.
        wide = matches(cells, "^[０-９＋－−，．-]+$")
        cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)
        cells = pc.replace_substring(cells, "−", "-")
    ungrouped = pc.replace_substring_regex(cells, r"[^\d.,+-]", "")
    cells = pc.if_else(matches(cells, _GROUPED_BY_SPACE), ungrouped, cells)
    errors = pc.match_substring_regex(cells, f"^(?:{SHEET_ERROR})$")
    return pc.if_else(pc.or_(pc.is_in(pc.utf8_lower(cells), _MISSING_FOLDED), errors), None, cells)


def split_units(cells: pa.Array, named: Iterable[str]) -> tuple[pa.Array, pa.Array]:
    """Each tidy cell less its unit, and that unit or "".

    Letters right after digits may be a slip or an identifier, so they must be known or named.
    """
    if not pc.any(matches(cells, r"[^\d.,]$|[$€£¥\pL][23]?$|^[+-]?[$€£¥]")).as_py():
        return cells, pa.repeat("", len(cells))
    sign, currency, digits, gap, letters = pc.extract_regex(cells, _WITH_UNIT).flatten()
    units = pc.utf8_normalize(_joined(currency, letters), "NFKC")
    apart = pc.invert(matches(_joined(gap, currency, letters), r"^\pL"))
    has_unit = pc.or_(apart, pc.is_in(units, pa.array([*KNOWN, *named]))).fill_null(False)
    return pc.if_else(has_unit, tidy(_joined(sign, digits)), cells), pc.if_else(has_unit, units, "")


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def shown_mark(columns: Iterable[pa.Array], units: Iterable[str] = ()) -> str | None:
    """One column may leave 2,164 in doubt, where the others beside it do not."""
    texts = pa.chunked_array([single(c) for c in columns if c.type == pa.string()], pa.string())
    marked = single(texts.filter(matches(texts, r"^\PL*[.,，．]")))
    return _decimal_mark(split_units(tidy(marked), units)[0])


def _decimal_mark(cells: pa.Array) -> str | None:
    """The one that most of these tidy cells allow no doubt about."""
    point, comma = (flags(matches(cells, _SPELLED[mark])) for mark in ".,")
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return None if points == commas == 0 else "." if points >= commas else ","


def plainly(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Tidy cells as a program spells numbers, with null for those that are none."""
    plain = cells
    if decimal:
        grouping = "," if decimal == "." else "."
        bare = pc.replace_substring(pc.replace_substring(cells, grouping, ""), ",", ".")
        plain = pc.if_else(matches(cells, _SPELLED[decimal]), bare, cells)
    good = matches(plain, _NUMBER)
    if decimal == ",":
        good = pc.and_not(good, pc.and_not(matches(cells, r"\."), matches(cells, _SPELLED[","])))
    return pc.if_else(good, plain, None)


def complaint(cell: pa.Scalar, decimal: str | None) -> str:
    quoted = repr(cell.as_py()[:40])
    if decimal is None and matches(cell, _OPEN).as_py():
        return f"{quoted} can be read two ways: pass --decimal , or --decimal ."
    if matches(cell, r"^[+-]?\d*[.,]\d+$").as_py():
        return f"{quoted} is not a number where the decimal mark is {decimal!r} (--decimal)"
    if matches(cell, r"^[+-]?\d[\d.,]*\pL+$").as_py():
        return f"{quoted} is not a number; if it ends in a unit, pass --unit COLUMN=UNIT"
    return f"{quoted} is not a number"


def raw_values(
    column: pa.Array | pa.ChunkedArray,
    decimal: str | None = None,
    shown: str | None = None,
    typed: bool = True,
) -> NDArray[Any]:
    """Floats, if every cell is a number or missing. Else each is None, a float, text or a vector.

    `shown` is the source's decimal mark, for a column whose own cells leave it open.
    A `typed` source has nulls of its own, so its words are only words.

    >>> raw_values(pa.array(["1,5", "", "NA"]))
    array([1.5, None, 'NA'], dtype=object)
    """
    column = unencoded(column)
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return floats(column)
    is_text = pa.types.is_string(column.type)
    if pa.types.is_integer(column.type) or (is_text and "," not in (decimal, shown)):
        with contextlib.suppress(pa.ArrowInvalid):
            values = floats(column)
            if (np.abs(values) < _LONGEST_INTEGER).sum() == len(column) - column.null_count:
                return values
    inner = getattr(column.type, "value_type", pa.string())
    if pa.types.is_floating(inner) or pa.types.is_integer(inner):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    texts, picks = distinct(column)
    plain = plainly(cells := tidy(texts), decimal or _decimal_mark(cells) or shown)
    # An identifier has more digits than a float keeps.
    plain = pc.if_else(matches(plain, _LONG_INTEGER), None, plain)
    values, words = floats(plain), flags(pc.not_equal(texts, "")) & flags(plain.is_null())
    if words.any():
        texts = texts if typed else pc.if_else(cells.is_valid(), texts, _joined(DOUBTFUL, texts))
        values = np.where(words, texts.to_numpy(zero_copy_only=False), values.astype(object))
        values[~words & flags(plain.is_null())] = None
    return np.asarray(values[picks])
