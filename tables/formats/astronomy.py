"""FITS, VOTable, IPAC, ECSV and journals' tables, through astropy. Columns keep their units."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eigenwatch.system.errors import InputError
from eigenwatch.tables.formats.selection import Selection

FITS = re.compile(rb"SIMPLE  =")
VOTABLE = re.compile(rb"(\xef\xbb\xbf)?\s*(<.*?)??<(\w+:)?VOTABLE", re.DOTALL)
TEXT_FORMATS = {
    "ecsv": re.compile(r"\A\s*# %ECSV"),
    "ipac": re.compile(r"\A(?:\\.*\n| *\n)*\|.*\| *\n(?:\|.*\n)* "),
    "cds": re.compile(r"^Byte-by-byte Description", re.I | re.M),
}
_MOST_VECTOR_ELEMENTS = 16

_Tables = Iterator[tuple[str, Any]]
"""The name of each, and its astropy table."""


def chosen_table(kind: str, tables: _Tables, selection: Selection) -> pa.RecordBatch:
    if find_spec("astropy") is None:
        raise InputError(f'reading {kind} needs astropy: run pip install ".[plane]" in your clone')
    try:
        with warnings.catch_warnings():
            # Archives bend their own standards, and astropy remarks on each instance.
            warnings.simplefilter("ignore")
            batches = [(name, _as_batch(table)) for name, table in tables]
    except InputError:
        raise
    except Exception as error:  # astropy's parsers raise a dozen unrelated types on a damaged file
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"it is damaged or cut short, and is not valid {kind}: {cause}") from error
    _, batch = batches[selection.choose([(name, each.schema.names) for name, each in batches])]
    picked = selection.pick(batch.schema.names)
    fields = [batch.schema.field(at).with_name(title) for title, at in picked]
    schema = pa.schema(fields, batch.schema.metadata)
    return pa.RecordBatch.from_arrays([batch.column(at) for _, at in picked], schema=schema)


def fits_tables(data: bytes) -> _Tables:
    from astropy.io import fits
    from astropy.table import MaskedColumn, Table

    with fits.open(io.BytesIO(data)) as units:
        for unit in units:
            if isinstance(unit, fits.BinTableHDU | fits.TableHDU):
                nulls = _take_nulls(unit, is_ascii=isinstance(unit, fits.TableHDU))
                table = Table.read(unit)
                for name in nulls.keys() & table.colnames:
                    mask = np.ma.getmaskarray(table[name]) | nulls[name].reshape(table[name].shape)
                    table[name] = MaskedColumn(table[name], mask=mask)
                yield unit.name, table


def _take_nulls(unit: Any, is_ascii: bool) -> dict[str, NDArray[np.bool_]]:
    """TNULL describes cells as they are stored. astropy would look for it after converting them."""
    nulls, stored = {}, np.asarray(unit.data)
    # From the header, since astropy drops a TNULL whose type is not the one in the standard.
    cards = [str(unit.header.get(f"TNULL{n + 1}", "")).strip() for n in range(len(unit.columns))]
    for column, card in zip(unit.columns, cards, strict=True):
        name, cells, null = column.name, stored[column.name], _number(card)
        column.null = None
        if is_ascii:
            texts = np.char.strip(cells)
            nulls[name] = np.isin(texts, [b"", card.encode()])
            if null is not None:
                nulls[name] |= np.array([_number(text) == null for text in texts.tolist()], bool)
            cells[nulls[name]] = b""
        elif null is not None and cells.dtype.kind in "iuf" and not column.format.p_format:
            nulls[name] = cells == null
            # For an unsigned column, astropy itself writes TNULL as the value after TZERO.
            if column.bzero == 1 << 8 * cells.itemsize - 1 and column.bscale in (None, 1):
                nulls[name] |= cells == null - column.bzero
    return nulls


def _number(text: str | bytes) -> float | None:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return None


def votable_tables(data: bytes) -> _Tables:
    from astropy.io import votable

    if re.search(rb"<(\w+:)?STREAM\b[^>]*\bhref", data):
        raise InputError("its rows are at another address: save the VOTable with its data inline")
    for table in votable.parse(io.BytesIO(data), verify="ignore").iter_tables():
        yield table.name or table.ID or "", table.to_table(use_names_over_ids=True)


def text_tables(text: str, format_name: str) -> _Tables:
    from astropy.io import ascii

    yield "", ascii.read(text.rstrip("\n").split("\n"), format=format_name, guess=False)


def _as_batch(table: Any) -> pa.RecordBatch:
    """A short vector column, such as a value for each band, becomes NAME[0], NAME[1]..."""
    from astropy.table import represent_mixins_as_columns

    fields, columns, left_out = [], [], []
    for title, column in represent_mixins_as_columns(table).columns.items():
        values = np.ma.asarray(column)
        parts = {}
        if values.ndim == 1:
            parts = {title: values}
        elif values.ndim == 2 and values.shape[1] <= _MOST_VECTOR_ELEMENTS:
            parts = {f"{title}[{index}]": part for index, part in enumerate(values.T)}
        else:
            left_out.append(f"the column {title!r} holds large arrays and was left out")
        for name, part in parts.items():
            columns.append(_arrow(np.asarray(part.data), np.ma.getmaskarray(part)))
            fields.append(
                pa.field(name, columns[-1].type, metadata={"unit": str(column.unit or "")})
            )
    schema = pa.schema(fields, {"warnings": "\n".join(left_out)})
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _arrow(values: NDArray[Any], missing: NDArray[np.bool_]) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=missing)
    texts = [
        v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values.tolist()
    ]
    return pa.array([text.strip() for text in texts], pa.string(), mask=missing)
