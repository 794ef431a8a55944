"""Points from a CSV, or from any other table with two columns of coordinates."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np
import shapely

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.features import Features, LabelChoice, find_field, text_of
from eigenwatch.maps.scene.georeference import LONGITUDE_LATITUDE
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat, column_names, read_tables
from eigenwatch.tables.files import read_whole
from eigenwatch.tables.names import ENCODING_HINT, UNDECODED

_DEGREES = ("lon", "longitude", "long", "lng"), ("lat", "latitude")
_OWN = ("x", "easting", "point_x", "xcoord"), ("y", "northing", "point_y", "ycoord")
_SOUGHT = ("x", "y"), ("lon", "lat"), ("longitude", "latitude")
_NO_CLASS = ("NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL")


def read_point_table(
    choice: LabelChoice, texts: Sequence[str], numbers: Sequence[str], warn: Warn
) -> Features:
    """`x` and `y` are in the scene's own coordinates. Longitude and latitude go before them."""
    table_format = TableFormat(decimal=choice.decimal, encoding=choice.encoding or "utf-8")
    fields = _header(choice.path, table_format)
    degrees, own = _pair(_DEGREES, fields), _pair(_OWN, fields)
    if not (axes := degrees or own):
        listed = ", ".join(repr(field[:40]) for field in fields[:12])
        raise InputError(
            f"{choice.path} needs the columns x and y, or lon and lat: it has {listed}"
        )
    found = {name: field for name in (*texts, *numbers) if (field := find_field([name], fields))}
    taken = {*degrees, *own, *found.values()}
    field = choice.class_field(
        fields if choice.field else [f for f in fields if f and f not in taken]
    )
    as_numbers = [*axes, *(found[name] for name in numbers if name in found)]
    as_texts = list(dict.fromkeys([field, *(found[name] for name in texts if name in found)]))
    tables, rows = [], 0
    for table in read_tables(choice.path, as_numbers, table_format, None, as_texts, (), warn):
        tables.append(table)
        choice.check_count(rows := rows + len(table[field]))
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    if garbled := next((cell for cell in columns[field] if UNDECODED in (cell or "")), None):
        raise InputError(f"{choice.path} has the class {garbled[:40]!r}: {ENCODING_HINT}")
    points = np.column_stack([columns[axis] for axis in axes])
    return Features(
        np.where(np.isfinite(points).all(axis=1), shapely.points(np.nan_to_num(points)), None),
        [_class_of(text_of(cell)) for cell in columns[field]],
        LONGITUDE_LATITUDE if degrees else None,
        {name: list(map(text_of, columns[each])) for name, each in found.items()},
    )


def _header(path: str, table_format: TableFormat) -> list[str]:
    """Beneath a title, the header is the line that names the coordinates."""
    first = column_names(path, table_format)
    if not (_pair(_DEGREES, first) or _pair(_OWN, first)):
        for axes in _SOUGHT:
            with contextlib.suppress(InputError):
                names: list[str] = read_whole(path, axes, table_format)[0].schema.names
                return names
    return first


def _pair(names: tuple[Sequence[str], Sequence[str]], fields: list[str]) -> list[str]:
    pair = [field for axis in names if (field := find_field(axis, fields))]
    return pair if len(pair) == 2 else []


def _class_of(cell: str) -> str:
    """A column of codes with gaps in it is often written as floats."""
    return "" if cell in _NO_CLASS else re.sub(r"^(\d+)[.,]0+$", r"\1", cell)
