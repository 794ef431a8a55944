"""FITS, VOTable, IPAC, ECSV and journals' tables, by astropy, and VizieR's. Units are kept."""

import contextlib
import io
import itertools
import re
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eigenwatch.models.arrays import Mask
from eigenwatch.system.errors import InputError
from eigenwatch.tables.formats.delimited import DelimitedReader
from eigenwatch.tables.formats.header import Header, header_names
from eigenwatch.tables.formats.lines import lines_of
from eigenwatch.tables.formats.selection import Selection

SIGNS = {rb"\ASIMPLE  =": "FITS", rb"(?s)\A(\xef\xbb\xbf)?\s*(<.*?)??<(\w+:)?VOTABLE": "VOTable"}
TEXT_SIGNS = {
    r"\A\s*# %ECSV": "ECSV",
    r"\A(?:\\.*\n| *\n)*\|.*\| *\n(?:\|.*\n)* ": "IPAC",
    r"(?im)^Byte-by-byte Description": "CDS",
    r"(?m)^#(RESOURCE|Column)": "VizieR",
}
"""Only a catalogue needs their units, so for others they are delimited text."""
_RULE = re.compile(r"-+(?:([\t|;,])-+)+\s*$")
_MOST_VECTOR_ELEMENTS = 16


def chosen_table(kind: str, data: Any, selection: Selection) -> pa.RecordBatch:
    if find_spec("astropy") is None:
        raise InputError(f'reading {kind} needs astropy: run pip install ".[plane]" in your clone')
    try:
        with warnings.catch_warnings():
            # Archives bend their own standards, and astropy remarks on each instance.
            warnings.simplefilter("ignore")
            batches = [(name, *_as_batch(table)) for name, table in _tables(kind, data)]
    except InputError:
        raise
    except Exception as error:  # astropy's parsers raise a dozen unrelated types on a damaged file
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"it is damaged or cut short, and is not valid {kind}: {cause}") from error
    chosen = selection.choose([(name, batch.schema.names) for name, batch, _ in batches])
    _, batch, left_out = batches[chosen]
    if selection.every_column:
        for name in left_out:
            selection.faults.doubts[name] = (
                f"the column {name!r} holds large arrays and was left out"
            )
    titles, positions = zip(*selection.pick(batch.schema.names), strict=True)
    return batch.select(positions).rename_columns(titles)


def _tables(kind: str, data: Any) -> Iterator[tuple[str, Any]]:
    """The name of each, and its astropy table."""
    from astropy.io import ascii, fits, votable
    from astropy.table import MaskedColumn, Table

    if isinstance(data, str):
        yield "", ascii.read(data.rstrip("\n").split("\n"), format=kind.lower(), guess=False)
    elif kind == "VOTable":
        if re.search(rb"<(\w+:)?STREAM\b[^>]*\bhref", data):
            raise InputError("its rows are at another address: save it with its data inline")
        for table in votable.parse(io.BytesIO(data), verify="ignore").iter_tables():
            yield table.name or table.ID or "", table.to_table(use_names_over_ids=True)
    else:
        for unit in fits.open(io.BytesIO(data)):
            if isinstance(unit, fits.BinTableHDU | fits.TableHDU):
                nulls = _take_nulls(unit, is_ascii=isinstance(unit, fits.TableHDU))
                table = Table.read(unit)
                for name in nulls.keys() & table.colnames:
                    mask = np.ma.getmaskarray(table[name]) | nulls[name].reshape(table[name].shape)
                    table[name] = MaskedColumn(table[name], mask=mask)
                yield unit.name, table


def _take_nulls(unit: Any, is_ascii: bool) -> dict[str, Mask]:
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


def _as_batch(table: Any) -> tuple[pa.RecordBatch, list[str]]:
    """A short vector column, such as a value for each band, becomes NAME[0], NAME[1]...

    Returns too the names of the longer ones, which are left out.
    """
    from astropy.table import represent_mixins_as_columns

    fields, columns, left_out = [], [], []
    for title, column in represent_mixins_as_columns(table).columns.items():
        values, unit = np.ma.asarray(column), {"unit": str(column.unit or "")}
        if values.ndim > 2 or values.shape[1:] > (_MOST_VECTOR_ELEMENTS,):
            left_out.append(title)
            continue
        for index, part in enumerate(np.ma.atleast_2d(values.T)):
            columns.append(_arrow(np.asarray(part.data), np.ma.getmaskarray(part)))
            name = title if values.ndim == 1 else f"{title}[{index}]"
            fields.append(pa.field(name, columns[-1].type, metadata=unit))
    return pa.record_batch(columns, schema=pa.schema(fields)), left_out


def _arrow(values: NDArray[Any], missing: Mask) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=missing)
    texts = [
        v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values.tolist()
    ]
    return pa.array([text.strip() for text in texts], pa.string(), mask=missing)


def vizier_batches(text: str, selection: Selection) -> list[pa.RecordBatch] | None:
    """Its tables have a line of names, one of units and a rule of dashes. None if none does."""
    name, tables = "", []
    for is_comment, group in itertools.groupby(lines_of(text), lambda line: line.startswith("#")):
        lines = [line for line in group if line != "\n"]
        if is_comment:
            name = next((x[6:].strip() for x in reversed(lines) if x.startswith("#Name:")), name)
        elif rules := [(at, m[1]) for at, x in enumerate(lines[1:3], 1) if (m := _RULE.match(x))]:
            at, mark = rules[0]
            names, *below = (header_names(line, mark) for line in lines[:at])
            tables.append((name, Header(mark, names), below[0] if below else [], lines[at + 1 :]))
    if not tables:
        return None
    _, header, units, rows = tables[selection.choose([(t[0], t[1].names) for t in tables])]
    batches = DelimitedReader(header, selection).batches(iter(["".join(rows)]))
    stated = ({"unit": unit} for unit in itertools.chain(units, itertools.repeat("")))
    return [b.cast(pa.schema(map(pa.Field.with_metadata, b.schema, stated))) for b in batches]
