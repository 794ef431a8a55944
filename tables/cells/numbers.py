"""Columns as float64. Cells that are not plain numbers go through `spelling` and `units`."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from eigenwatch.models.arrays import Table, Vector
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import distinct, flags, floats
from eigenwatch.tables.cells.units import factor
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
        if self.decimal is None and any(values is None for values in plain.values()):
            from eigenwatch.tables.cells.spelling import shown_mark

            self.decimal = shown_mark(columns.values(), self._format.units.values())
            if self.decimal == ",":  # so 1.234 was not what it seemed
                return self.convert(columns, on_bad)
        return {
            field: self._spelled(field, columns[field], on_bad) if values is None else values
            for field, values in plain.items()
        }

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

    def _spelled(self, field: str, column: pa.Array, on_bad: OnBadCell) -> Vector:
        from eigenwatch.tables.cells import spelling

        target = self._format.units.get(field)
        cells, written = spelling.split_units(spelling.tidy(column), [target or ""])
        plain = spelling.plainly(cells, self.decimal if pa.types.is_string(column.type) else ".")
        for row in np.flatnonzero(flags(cells.is_valid()) & flags(plain.is_null())).tolist():
            on_bad(row, field, spelling.complaint(cells[row], self.decimal))
        values, (found, picks) = floats(plain), distinct(written)
        units = np.array(found.to_pylist(), object)
        # Zero is the same in any unit, and is often written without one.
        telling = np.isfinite(values) & ((values != 0) | (units != "")[picks])
        if target is None and field not in self.units and telling.any():
            usual = units[np.bincount(picks[telling]).argmax()]
            self.units[field] = usual and self._format.units_found.setdefault(field, usual)
        usual = self.units.get(field, "")
        sizes = [_scale(unit, usual, target) for unit in units]
        scales = np.where(telling, np.array(sizes, float)[picks], 1)
        for row in np.flatnonzero(np.isnan(scales)).tolist():
            mixed = _mixed(field, units[picks[row]], usual, target)
            on_bad(row, field, f"{str(column[row]).strip()[:40]!r} {mixed}")
        with np.errstate(over="ignore"):
            return values * scales


def _scale(unit: str, usual: str, target: str | None) -> float | None:
    if target is None:
        return 1.0 if unit == usual else None
    return factor(unit, target) if unit else 1.0


def _mixed(field: str, unit: str, usual: str, target: str | None) -> str:
    if target:
        return f"cannot be converted to {target}"
    others = f"in {usual}" if usual else "plain numbers"
    if unit and usual and factor(unit, usual) is None:
        return f"is in another unit than other values, which are {others}"
    flag = f"--unit {shlex.quote(f'{field}={usual or unit}')}"
    return f"stands among values that are {others}: to read all alike, pass {flag}"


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
