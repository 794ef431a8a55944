"""A sheet of a workbook, as delimited text, so that titles, units and totals are read alike."""

import csv
import io
from datetime import timedelta
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from eigenwatch.system.errors import InputError
from eigenwatch.tables.formats.selection import Selection

_LINES_SEARCHED = 20
"""For the names that tell which sheet is meant."""
_SHOWN = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible


def sheet_text(data: bytes, selection: Selection, decimal: str) -> str:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = (each.name for each in book.sheets_metadata if (each.typ, each.visible) == _SHOWN)
        every = (book.get_sheet_by_name(name, load_merged_cells=False) for name in shown)
        sheets = [sheet for sheet in every if sheet.height]
    except CalamineError as error:
        raise InputError(
            f"it is a spreadsheet or archive that cannot be read ({error}): save it as CSV"
        ) from None
    sheets.sort(key=lambda sheet: -sheet.height)  # if no name tells, it is not the cover sheet
    tops = (islice(sheet.iter_rows(), _LINES_SEARCHED) for sheet in sheets)
    names = [[*{str(cell).strip().lower() for row in top for cell in row}] for top in tops]
    sheet = sheets[selection.choose([(s.name, n) for s, n in zip(sheets, names, strict=True)])]
    rows = ([_spelt(cell, decimal) for cell in row] for row in sheet.iter_rows())
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()


def _spelt(cell: Any, decimal: str) -> str:
    cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return " ".join(str(cell).splitlines())
