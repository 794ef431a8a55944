"""The catalogue with each row's density and bin, and the table of bins, as CSV."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eigenwatch.plane.catalogue.columns import Catalogue
from eigenwatch.plane.fit.analysis import Analysis
from eigenwatch.plane.galaxy_stream import COLUMNS
from eigenwatch.plane.output.events import PlaneMeasured
from eigenwatch.protocol.events import to_json
from eigenwatch.tables.cells.arrays import as_text

_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_SIGNED_VALUE = r"^\s*[+-]([\d.,]+([eE][+-]?\d+)?|[\d.][\d.: dhms°]*|[iI]nf)\s*$"


def write_galaxies(path: Path, catalogue: Catalogue, analysis: Analysis) -> None:
    """Every row and column of the input, in its order. A row that was not binned says why."""
    sample = analysis.sample
    bins = np.zeros(len(catalogue), np.int64)
    for number, rows in enumerate(analysis.members, 1):
        bins[rows] = number
    reasons = np.zeros(len(catalogue), np.int8)
    for number, mask in enumerate(sample.dropped.values(), 1):
        reasons[mask] = number
    measured = dict(zip(COLUMNS, sample.variables.T, strict=True)) | {"redshift": sample.redshift}
    if not sample.bin_by:
        measured["density"] = sample.key
    added = {name: pa.array(values, mask=np.isnan(values)) for name, values in measured.items()}
    added["bin"] = pa.array(bins, mask=bins == 0)
    added["dropped"] = pa.array([None, *sample.dropped], pa.string()).take(reasons)

    table = catalogue.table
    for name, column in added.items():
        title = f"plane_{name}"
        while title in table.column_names:  # the input is an earlier run's table
            title += "_new"
        table = table.append_column(title, column)
    _write(path, table)


def write_bins(path: Path, event: PlaneMeasured) -> None:
    rows = []
    for number, each in enumerate(map(to_json, event.bins), 1):
        row = {"bin": number} | {k: v for k, v in each.items() if not isinstance(v, list | dict)}
        for name in ("variance", "normal"):
            row |= {f"{name}_{axis}": value for axis, value in enumerate(each[name], 1)}
        row |= {f"{name}_error": error for name, error in each["errors"].items()}
        for method, fit in each["fits"].items():
            row |= {f"{method}_{name}": value for name, value in fit.items()}
        rows.append(row)
    _write(path, pa.Table.from_pylist(rows))


def _write(path: Path, table: pa.Table) -> None:
    columns = [
        as_text(c.combine_chunks()) if pa.types.is_nested(c.type) else c for c in table.columns
    ]
    columns = [_defused(c) if pa.types.is_string(c.type) else c for c in columns]
    table = pa.table(columns, _defused(pa.array(table.column_names)).to_pylist())
    try:
        # Arrow quotes all text or none, and numbers read from a text file are still text here.
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    except pa.ArrowInvalid:
        pyarrow.csv.write_csv(table, path)


def _defused(cells: pa.Array) -> pa.Array:
    """An apostrophe before each cell that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(risky).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _SIGNED_VALUE))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
