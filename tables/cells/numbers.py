"""Columns as float64. Cells that are not plain numbers go through `spelling` and `units`."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from eigenwatch.models.arrays import Vector
from eigenwatch.models.table import Table
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import flags, floats
from eigenwatch.tables.cells.units import factor, unit_in
from eigenwatch.tables.format import TableFormat

OnBadCell = Callable[[int, str, str], None]
"""Takes the row's position in the batch, its field, and what is wrong."""


class Numbers:
    """Converts the batches of one source, and remembers its decimal mark and its units."""

    def __init__(self, table_format: TableFormat) -> None:
        self.decimal = table_format.decimal
        self.units: dict[str, str] = {}
        """What stands beside each field's values, which may be nothing."""
        self._format = table_format
        self._raw_decimal: str | None = None
        """Apart from `decimal`, for a category such as "1,5" says nothing of the numbers."""

    def convert(self, columns: Mapping[str, pa.Array], on_bad: OnBadCell) -> dict[str, Vector]:
        plain = {field: self._plain(field, column) for field, column in columns.items()}
        converted = {field: values for field, values in plain.items() if values is not None}
        if len(converted) < len(columns):
            converted |= self._spelled(columns, converted, on_bad)
        return converted

    def raw(self, columns: Mapping[str, pa.Array], typed: bool) -> Table:
        """For fields that may hold categories and vectors too."""
        from eigenwatch.tables.cells import spelling

        shown = self._raw_decimal or self.decimal or spelling.shown_mark(columns.values())
        self._raw_decimal = shown
        return {f: spelling.raw_values(c, self.decimal, shown, typed) for f, c in columns.items()}

    def _plain(self, field: str, column: pa.Array) -> Vector | None:
        if self.units.get(field):
            return None
        if pa.types.is_string(column.type) and self.decimal == ",":
            import pyarrow.compute as pc

            # A point groups thousands here, so it must fail the cast.
            column = pc.replace_substring(pc.replace_substring(column, ".", "'"), ",", ".")
        try:
            if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
                raise pa.ArrowNotImplementedError
            values = floats(column)
        except pa.ArrowInvalid:
            return None
        except pa.ArrowNotImplementedError:
            raise InputError(f"column {field!r} holds {column.type}, not numbers") from None
        if field not in self.units and (np.abs(values) > 0).any():
            self.units[field] = ""
        return values

    def _spelled(
        self, columns: Mapping[str, pa.Array], done: Mapping[str, Vector], on_bad: OnBadCell
    ) -> dict[str, Vector]:
        from eigenwatch.tables.cells import spelling

        cells, scales = {}, {}
        for field, column in columns.items():
            if field not in done or (self.decimal is None and pa.types.is_string(column.type)):
                cells[field], scales[field] = self._less_units(field, column, on_bad)
        self.decimal = self.decimal or spelling.decimal_mark(cells.values())
        converted = {}
        for field, texts in cells.items():
            is_text = pa.types.is_string(columns[field].type)
            plain = spelling.plainly(texts, self.decimal if is_text else ".")
            for row in np.flatnonzero(flags(texts.is_valid()) & flags(plain.is_null())).tolist():
                on_bad(row, field, spelling.complaint(texts[row], self.decimal))
            with np.errstate(over="ignore"):
                converted[field] = floats(plain) * scales[field]
        return converted

    def _less_units(
        self, field: str, column: pa.Array, on_bad: OnBadCell
    ) -> tuple[pa.Array, Vector | float]:
        """The cells' numbers, and what brings each to the field's unit: NaN if nothing does."""
        import pyarrow.compute as pc

        from eigenwatch.tables.cells import spelling

        cells = spelling.tidy(column)
        numbers, suffixes = spelling.split_units(cells)
        distinct = suffixes.dictionary_encode()
        codes = distinct.indices.fill_null(len(distinct.dictionary)).to_numpy()
        target = self._format.units.get(field)
        written = (unit_in(suffix, target) for suffix in distinct.dictionary.to_pylist())
        units = np.array([*written, None], object)
        is_number = np.array([unit is not None for unit in units])[codes]
        cells = pc.if_else(pa.array(is_number), numbers, cells)
        # Zero is the same in any unit, and is often written without one.
        telling = is_number & ~((units == "")[codes] & ~flags(spelling.matches(cells, "[1-9]")))
        if target is None and field not in self.units and telling.any():
            usual = units[np.bincount(codes[telling]).argmax()]
            self.units[field] = usual and self._format.units_found.setdefault(field, usual)
        scales = np.array([self._scale(field, unit, target) for unit in units], float)[codes]
        scales[~telling] = 1
        for row in np.flatnonzero(np.isnan(scales)).tolist():
            on_bad(row, field, self._mixed(field, column[row], units[codes[row]], target))
        return cells, scales

    def _scale(self, field: str, unit: str | None, target: str | None) -> float | None:
        if target is None:
            return 1.0 if unit == self.units.get(field) else None
        return factor(unit, target) if unit else 1.0

    def _mixed(self, field: str, cell: pa.Scalar, unit: str, target: str | None) -> str:
        quoted, usual = repr(str(cell).strip()[:40]), self.units.get(field, "")
        if target is not None:
            return f"{quoted} cannot be converted to {target}"
        others = f"in {usual}" if usual else "plain numbers"
        if unit and usual and factor(unit, usual) is None:
            return f"{quoted} is in another unit than other values, which are {others}"
        flag = f"--unit {shlex.quote(f'{field}={usual or unit}')}"
        return f"{quoted} stands among values that are {others}: to read all alike, pass {flag}"


def holds_numbers(name: str, column: pa.Array, table_format: TableFormat) -> bool:
    """More of them than other text, so that a slip in a column is refused and does not hide it."""
    from eigenwatch.tables.cells.spelling import shown_mark

    decimal, bad = table_format.decimal or shown_mark([column]) or ".", []
    numbers = Numbers(replace(table_format, decimal=decimal, units_found={}))
    try:
        values = numbers.convert({name: column}, lambda row, *_: bad.append(row))[name]
    except InputError:
        return False
    return not pa.types.is_boolean(column.type) and bool(np.isfinite(values).sum() > len(bad))
