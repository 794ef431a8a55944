"""A table of galaxies, whose columns can be had as numbers or text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eigenwatch.models.arrays import LARGEST_VALUE, Mask, Vector
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat
from eigenwatch.tables.cells.numbers import Numbers
from eigenwatch.tables.cells.spelling import shown_mark
from eigenwatch.tables.names import folded, require_fields
from eigenwatch.tables.reader import explained, read_whole

NINES = np.array(
    [99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999]
)
"""What surveys write for 'not measured'. Negative, they are taken as that in any column."""
_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_SENTINELS = np.concatenate((-NINES, [1e30, -1e30, _LARGEST_SINGLE, -_LARGEST_SINGLE]))
_ROWS_SHOWING_MARK = 200
_SPLIT_ANGLES = {"RA": ("RAh", "RAm", "RAs"), "DE": ("DE-", "DEd", "DEm", "DEs")}


def among(values: Vector, sentinels: Vector) -> Mask:
    """Compared in single precision, in which many catalogues store them."""
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), sentinels.astype(np.float32))


@dataclass(slots=True)
class Catalogue:
    source: str
    table: pa.Table
    formats: dict[str, TableFormat]
    """How each column's numbers are spelled, which may differ between two matched files."""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls, path: str, wanted: Sequence[str], spelling: TableFormat, choice: str | None, flag: str
    ) -> Self:
        """The `wanted` columns identify the header, and the table too unless `choice` does."""
        table, warnings = read_whole(path, wanted, spelling, choice, flag)
        decimal = spelling.decimal or shown_mark(table.slice(0, _ROWS_SHOWING_MARK).columns)
        table, spelling = _with_whole_angles(table), replace(spelling, decimal=decimal)
        return cls(path, table, dict.fromkeys(table.column_names, spelling), warnings)

    def __len__(self) -> int:
        return len(self.table)

    def cells(self, name: str) -> pa.Array:
        return self.table[self._field(name).name].combine_chunks()

    def stated_unit(self, name: str) -> str:
        return str((self._field(name).metadata or {}).get(b"unit", b"").decode())

    def numbers(self, name: str) -> Vector:
        """NaN stands for a blank, an infinity or a sentinel."""
        return self.parse(name, self.cells(name))[0]

    def parse(self, name: str, cells: pa.Array) -> tuple[Vector, str]:
        """Some cells of a column as numbers, and the unit that is beside them or asked for."""

        def refuse(row: int, _: str, complaint: str) -> None:
            raise self.fault(row, name, complaint)

        spelling = self.formats.get(self._field(name).name, TableFormat())
        numbers = Numbers(replace(spelling, units_found={}))
        values = numbers.convert({name: cells}, refuse)[name]
        unmeasured = among(values, _SENTINELS) | (np.abs(values) > LARGEST_VALUE)
        unit = spelling.units.get(name) or numbers.units.get(name, "")
        return np.where(unmeasured, np.nan, values), unit

    def fault(self, row: int | np.intp, name: str, complaint: str) -> InputError:
        return InputError(f"{self.source}: row {row + 1:,}: in column {name!r}, {complaint}")

    def joined(self, other: Self, rows: NDArray[np.intp], arcsec: Vector) -> Self:
        """With each row's counterpart. A column whose name is taken becomes match_NAME."""
        theirs = other.table.take(pa.array(rows, mask=rows < 0))
        theirs = theirs.append_column("match_arcsec", pa.array(arcsec, mask=rows < 0))
        fields, formats = [*self.table.schema], dict(self.formats)
        taken = set(map(folded, self.table.column_names))
        for their in theirs.schema:
            title = their.name
            while folded(title) in taken:
                title = f"match_{title}"
            taken.add(folded(title))
            fields.append(their.with_name(title).with_nullable(True))
            formats[title] = other.formats.get(their.name, TableFormat())
        table = pa.table([*self.table.columns, *theirs.columns], schema=pa.schema(fields))
        source = f"{self.source} matched with {other.source}"
        return type(self)(source, table, formats, self.warnings + other.warnings)

    def _field(self, name: str) -> pa.Field:
        with explained(self.source):
            return self.table.field(require_fields([name], self.table.column_names)[name])


def _with_whole_angles(table: pa.Table) -> pa.Table:
    """Journals' tables spread a position over seven columns. This adds RA and DE in one each."""
    for title, names in reversed(_SPLIT_ANGLES.items()):
        if title not in table.column_names and all(table.column_names.count(n) == 1 for n in names):
            *sign, whole, minutes, seconds = (table[name].cast(pa.string()) for name in names)
            digits = pc.binary_join_element_wise(whole, minutes, seconds, ":")
            angle = pc.binary_join_element_wise(*(s.fill_null("") for s in sign), digits, "")
            table = table.add_column(0, title, angle)
    return table
