"""Shapes with a class each, from whatever GDAL reads as vectors, or from a table of points."""

import contextlib
import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from rasterio.crs import CRS

from eigenwatch.maps.background import Warn
from eigenwatch.maps.labels.classes import MAX_EXAMPLES, class_name
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.scene.grid import LONGITUDE_LATITUDE
from eigenwatch.maps.scene.rasters import open_raster
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat, column_names, read_tables
from eigenwatch.tables.names import ENCODING_HINT, UNDECODED, folded
from eigenwatch.tables.reader import read_whole

_USUAL_FIELDS = ("class", "label", "classname", "class_name", "landcover", "class_id", "code")
_REFERENCE_FIELDS = ("reference", "reference_class", "truth")

_DELIMITED = re.compile(r"\.(csv|tsv)(\.\w{2,3})?$", re.IGNORECASE)
_OTHER_TABLES = re.compile(r"\.(txt|parquet|arrow|feather|jsonl|ndjson)(\.\w{2,3})?$", re.I)

_DEGREES = ("lon", "longitude", "long", "lng"), ("lat", "latitude")
_OWN = ("x", "easting", "point_x", "xcoord"), ("y", "northing", "point_y", "ycoord")
_SOUGHT = ("x", "y"), ("lon", "lat"), ("longitude", "latitude")
_NO_CLASS = ("NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL")

_AS_WRITTEN = {"DATE_AS_STRING": "YES"}
"""GDAL would take a GeoJSON class such as 2019/08/01 for a date, and respell it."""
_UNREADABLE = (RuntimeError, UnicodeError)
"""pyogrio's errors are of the first kind."""


@dataclass(frozen=True, slots=True)
class FeatureFile:
    path: str
    field: str | None = None
    layer: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    role: str = "label"
    """`label` or `validation`, as in the flags that choose a field and a layer."""

    def __post_init__(self) -> None:
        self.table_format()

    @classmethod
    def named_in(cls, options: MapOptions, role: str, path: str | None) -> Self | None:
        field, layer = getattr(options, f"{role}_field"), getattr(options, f"{role}_layer")
        return cls(path, field, layer, options.encoding, options.decimal, role) if path else None

    def table_format(self) -> TableFormat:
        return TableFormat(decimal=self.decimal, encoding=self.encoding or "utf-8")

    def is_raster(self) -> bool:
        # A GeoPackage may hold both, and GDAL takes a CSV of points on a lattice for a raster.
        with contextlib.suppress(InputError):
            if not (_DELIMITED.search(self.path) or _layers(self.path)[0]):
                open_raster(self.path).close()
                return True
        return False

    def placing_advice(self) -> str:
        """For shapes that all miss the scene."""
        if _layers(self.path)[0] or self.is_raster():
            return "check the coordinate systems of both"
        return "x and y are in the scene's coordinates, and degrees go in lon and lat"

    def class_field(self, fields: Sequence[str]) -> str:
        if not fields:
            raise InputError(f"the features of {self.path} have no field to name their class")
        if self.field in fields or (self.field is None and len(fields) == 1):
            return self.field or fields[0]
        # In a file of validation points, `class` beside `reference` is the map's own answer.
        usual = (*(_REFERENCE_FIELDS if self.role == "validation" else ()), *_USUAL_FIELDS)
        if found := _find_field(usual if self.field is None else [self.field], fields):
            return found
        listed = ", ".join(fields)
        raise InputError(f"choose a field of {self.path} with --{self.role}-field: {listed}")

    def check_count(self, features: int) -> None:
        if features > MAX_EXAMPLES:
            advice = ": use a label raster" if self.role == "label" else ""
            raise InputError(f"{self.path} has over {MAX_EXAMPLES:,} features{advice}")


class Features(NamedTuple):
    shapes: Any
    names: list[str]
    """Empty for a feature with no class."""
    crs: Any
    others: dict[str, list[str]]
    """The further fields that were asked for and found, as text."""

    @property
    def usable(self) -> Any:
        has_shape = ~(shapely.is_missing(self.shapes) | shapely.is_empty(self.shapes))
        return has_shape & np.array([bool(name) for name in self.names], bool)


def read_features(
    file: FeatureFile, warn: Warn, texts: Sequence[str] = (), numbers: Sequence[str] = ()
) -> Features:
    """`texts` and `numbers` name further fields, which the file need not have."""
    layers, why_none = _layers(file.path)
    if layers:
        features = _read_vectors(file, layers, (*texts, *numbers), warn)
    elif _DELIMITED.search(file.path) or _OTHER_TABLES.search(file.path):
        features = _read_table(file, texts, numbers, warn)
    else:
        what, other = ("labels", " nor a raster") if file.role == "label" else ("points", "")
        cause = why_none or f"it is neither vectors{other} nor a .csv file"
        raise InputError(f"cannot read {what} from {file.path}: {cause}")
    # GeoJSON that names no CRS is said to be in degrees, even when it cannot be.
    beyond = abs(shapely.get_coordinates(features.shapes)) > 360
    impossible = features.crs and features.crs.is_geographic and 2 * beyond.sum() > beyond.size
    return features._replace(crs=None) if impossible else features


def text_of(value: Any) -> str:
    if isinstance(value, float | np.floating):
        # A column of whole numbers with gaps in it arrives as floats.
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else class_name(str(value))


def _find_field(wanted: Sequence[str], fields: Sequence[str]) -> str | None:
    """The first of the wanted that is there, in any case and with spaces for underscores."""
    by_folded = {folded(each.replace("_", " ")): each for each in fields}
    keys = (folded(name.replace("_", " ")) for name in wanted)
    return next((by_folded[key] for key in keys if key in by_folded), None)


def _layers(path: str) -> tuple[list[str], str | None]:
    """Those that hold vectors, and why there are none if GDAL knows the format."""
    import pyogrio  # slow to load, with its own GDAL and any pandas

    try:
        with warnings.catch_warnings(action="ignore"):
            layers = pyogrio.list_layers(path)
    except _UNREADABLE as error:
        return [], None if "not recognized" in str(error) else str(error).split(f"{path}: ")[-1]
    return [name for name, geometry in layers if geometry], "it holds no shapes"


def _read_vectors(
    file: FeatureFile, layers: list[str], others: Sequence[str], warn: Warn
) -> Features:
    import pyogrio

    layer = file.layer or (layers[0] if len(layers) == 1 else None)
    if layer not in layers:
        flag = f"--{file.role}-layer"
        raise InputError(f"choose a layer of {file.path} with {flag}: {', '.join(layers)}")

    def read(encoding: str | None) -> Features:
        options: dict[str, Any] = {"layer": layer, "encoding": encoding, **_AS_WRITTEN}
        fields = list(pyogrio.read_info(file.path, **options)["fields"])
        found = {name: field for name in others if (field := _find_field([name], fields))}
        field = file.class_field([f for f in fields if f not in found.values()] or fields)
        options |= {"columns": [field, *found.values()], "max_features": MAX_EXAMPLES + 1}
        about, _, wkb, values = pyogrio.raw.read(file.path, **options)
        file.check_count(len(wkb))
        cells = {f: list(map(text_of, v)) for f, v in zip(about["fields"], values, strict=True)}
        shapes, crs = shapely.from_wkb(wkb, on_invalid="fix"), about["crs"]
        further = {name: cells[each] for name, each in found.items()}
        return Features(shapes, cells[field], crs and CRS.from_user_input(crs), further)

    try:
        with warnings.catch_warnings(action="ignore"):
            driver = pyogrio.read_info(file.path, layer)["driver"]
            if driver in ("ESRI Shapefile", "CSV"):
                # With no .cpg file GDAL takes UTF-8 for Latin-1, which is seldom valid UTF-8.
                with contextlib.suppress(UnicodeError):
                    return read(file.encoding or "utf-8")
                return read(file.encoding)
            features = read(None)
    except _UNREADABLE as error:
        raise InputError(f"cannot read {file.path}: {error}") from error
    if driver in ("GeoJSON", "GeoJSONSeq"):
        _check_nothing_skipped(file.path, driver, features.shapes, warn)
    return features


def _check_nothing_skipped(path: str, driver: str, shapes: Any, warn: Warn) -> None:
    """GDAL passes over a feature, a part or a hole that is malformed, and tells nobody."""
    # What only GDAL can open, such as a URL or a file in an archive, goes unchecked.
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        text = Path(path).read_bytes()
        if driver == "GeoJSON":
            listed = json.loads(text)["features"]
        else:
            records = text.split(b"\x1e" if text.startswith(b"\x1e") else b"\n")
            listed = [record for record in records if record.strip()]
        if (skipped := len(listed) - len(shapes)) > 0:
            warn(f'{path}: left out {skipped:,} malformed features, with no "type": "Feature"')
            return
        read = shapely.get_num_coordinates(shapes)
        for number, (feature, count) in enumerate(zip(listed, read, strict=True), 1):
            feature = json.loads(feature) if isinstance(feature, bytes) else feature
            if count and count < _positions(feature["geometry"].get("coordinates", [])):
                warn(f"{path}: left out malformed parts of shapes, first in feature {number:,}")
                return


def _positions(coordinates: list[Any]) -> int:
    inner = [each for each in coordinates if isinstance(each, list)]
    return sum(map(_positions, inner)) if inner else int(bool(coordinates))


def _read_table(
    file: FeatureFile, texts: Sequence[str], numbers: Sequence[str], warn: Warn
) -> Features:
    """`x` and `y` are in the scene's own coordinates. Longitude and latitude go before them."""
    table_format = file.table_format()
    fields = _header(file.path, table_format)
    degrees, own = _pair(_DEGREES, fields), _pair(_OWN, fields)
    if not (axes := degrees or own):
        listed = ", ".join(repr(field[:40]) for field in fields[:12])
        raise InputError(f"{file.path} needs the columns x and y, or lon and lat: it has {listed}")
    found = {name: field for name in (*texts, *numbers) if (field := _find_field([name], fields))}
    taken = {*degrees, *own, *found.values()}
    field = file.class_field(fields if file.field else [f for f in fields if f and f not in taken])
    as_numbers = [*axes, *(found[name] for name in numbers if name in found)]
    as_texts = list(dict.fromkeys([field, *(found[name] for name in texts if name in found)]))
    tables, rows = [], 0
    for table in read_tables(file.path, as_numbers, table_format, None, as_texts, (), warn):
        tables.append(table)
        file.check_count(rows := rows + len(table[field]))
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    if garbled := next((cell for cell in columns[field] if UNDECODED in (cell or "")), None):
        raise InputError(f"{file.path} has the class {garbled[:40]!r}: {ENCODING_HINT}")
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
    pair = [field for axis in names if (field := _find_field(axis, fields))]
    return pair if len(pair) == 2 else []


def _class_of(cell: str) -> str:
    """A column of codes with gaps in it is often written as floats."""
    return "" if cell in _NO_CLASS else re.sub(r"^(\d+)[.,]0+$", r"\1", cell)
