"""What `--out` writes: the catalogue with each row's density and bin, the bins, and figures."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eigenwatch.plane.analysis import Members, PlaneMeasured
from eigenwatch.plane.galaxy_stream import COLUMNS
from eigenwatch.plane.sample import REASONS, Sample
from eigenwatch.protocol.events import to_json
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import make_folder, replacing
from eigenwatch.tables.cells.arrays import as_text

_GALAXIES, _BINS = "galaxies.csv", "bins.csv"
_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_SIGNED_VALUE = r"^\s*[+-]([\d.,]+([eE][+-]?\d+)?|[\d.][\d.: dhms°]*|[iI]nf)\s*$"


def check_folder(folder: Path, inputs: list[str | None]) -> None:
    """Before the work starts, and without making anything."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write to {folder}: {nearest} is not a folder open to writing")
    sources = {os.path.realpath(path) for path in inputs if path}
    for name in (_GALAXIES, _BINS):
        if os.path.realpath(folder / name) in sources:
            raise InputError(f"--out would replace the input {folder / name}: name another folder")


def save(folder: Path, sample: Sample, members: Members, plane: PlaneMeasured) -> list[str]:
    """An earlier run's files are replaced only once all the new ones are complete."""
    from eigenwatch.plane.figures import FIGURES, draw_figures

    make_folder(folder)
    paths = [folder / name for name in (_GALAXIES, _BINS, *FIGURES)]
    with contextlib.ExitStack() as stack:
        galaxies, bins, *figures = (stack.enter_context(replacing(path)) for path in paths)
        _write(galaxies, _galaxies(sample, members))
        _write(bins, _bins(plane))
        draw_figures(figures, plane)
    return [*map(str, paths)]


def _galaxies(sample: Sample, members: Members) -> pa.Table:
    """Every row and column of the input, in its order. A row that was not binned says why."""
    table, bins = sample.catalogue.table, np.zeros(len(sample.key), np.int64)
    for number, rows in enumerate(members, 1):
        bins[rows] = number
    measured = dict(zip(COLUMNS, sample.variables.T, strict=True)) | {"redshift": sample.redshift}
    if not sample.bin_by:
        measured["density"] = sample.key
    added = {name: pa.array(values, mask=np.isnan(values)) for name, values in measured.items()}
    added["bin"] = pa.array(bins, mask=bins == 0)
    added["dropped"] = pa.array([*REASONS, None]).take(sample.first_reasons())
    for name, column in added.items():
        title = f"plane_{name}"
        while title in table.column_names:  # the input is an earlier run's table
            title += "_new"
        table = table.append_column(title, column)
    return table


def _bins(plane: PlaneMeasured) -> pa.Table:
    rows = []
    for number, each in enumerate(map(to_json, plane.bins), 1):
        row = {"bin": number} | {k: v for k, v in each.items() if not isinstance(v, list | dict)}
        for name in ("variance", "normal"):
            row |= {f"{name}_{axis}": value for axis, value in enumerate(each[name], 1)}
        row |= {f"{name}_error": error for name, error in each["errors"].items()}
        for method, fit in each["fits"].items():
            row |= {f"{method}_{name}": value for name, value in fit.items()}
        rows.append(row)
    return pa.Table.from_pylist(rows)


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
