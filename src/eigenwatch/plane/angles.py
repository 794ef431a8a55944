"""Positions on the sky: decimal or sexagesimal, and in degrees, hours or radians."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenwatch.models.arrays import Vector
from eigenwatch.plane.catalogue import NINES, Catalogue, among
from eigenwatch.tables.cells.arrays import as_text, flags, floats
from eigenwatch.tables.cells.spelling import matches

_SEXAGESIMAL = (
    r"^(?P<sign>[+\-−]?)\s*(?P<whole>\d{1,3})(?P<mark>[hd°: ])\s*(?P<minutes>[0-5]?\d(?:\.\d*)?)"
    r"(?:[m'′: ]\s*(?P<seconds>(?:[0-5]?\d|60)(?:\.\d*)?)[s\"″]?|[m'′])?$"
)
_DEGREE, _HOUR, _RADIAN = 1.0, 15.0, 180 / np.pi
_UNITS = {
    **dict.fromkeys(("deg", "degree", "degrees", "d:m:s", "d", "°"), _DEGREE),
    **dict.fromkeys(("hour", "hours", "hourangle", "h", "hr", "h:m:s"), _HOUR),
    **dict.fromkeys(("rad", "radian", "radians"), _RADIAN),
    "arcmin": 1 / 60,
    "arcsec": 1 / 3_600,
    "mas": 1 / 3.6e6,
}
_ROUNDING = 1e-3
"""A right angle may be written as 1.571."""


def positions(
    catalogue: Catalogue, ra: str, dec: str, given: str | None, flag: str
) -> tuple[Vector, Vector]:
    """In degrees, with NaN for a missing one. `given` is the unit that the user gave by `flag`."""
    ras, ra_stated, ra_is_decimal = _angle(catalogue, ra, NINES[NINES > 360])
    decs, dec_stated, dec_is_decimal = _angle(catalogue, dec, NINES)
    may_be_radians = dec_is_decimal and not dec_stated and not _beyond(decs, 90, _RADIAN).size
    ra_unit = _UNITS[given] if given and (given != "rad" or ra_is_decimal) else ra_stated or _DEGREE
    in_radians = given == "rad" or dec_stated == _RADIAN or (ra_unit == _RADIAN and may_be_radians)
    dec_unit = (_RADIAN if in_radians else dec_stated or _DEGREE) if dec_is_decimal else _DEGREE
    for row in _beyond(ras, 360, ra_unit):
        what = f"a right ascension in this unit ({flag})"
        raise catalogue.fault(row, ra, f"{ras[row]:g} cannot be {what}")
    for row in _beyond(decs, 90, dec_unit):
        what = f"a declination{' in radians' * (dec_unit == _RADIAN)}"
        raise catalogue.fault(row, dec, f"{decs[row]:g} cannot be {what}")
    if (known := ras[np.isfinite(ras)]).size and not (given or ra_stated):
        doubt = f"every right ascension in {catalogue.source} was read as degrees, but lies within"
        if (may_be_radians or dec_unit == _RADIAN) and not _beyond(known, 360, _RADIAN).size:
            catalogue.warnings.append(f"{doubt} 2π; if they are radians, pass {flag} rad")
        elif known.min() >= 0 and known.max() <= 24:
            catalogue.warnings.append(f"{doubt} 24; if they are hours, pass {flag} hour")
    return ras * ra_unit, decs * dec_unit


def _beyond(values: Vector, degrees: float, unit: float) -> np.typing.NDArray[np.intp]:
    return np.flatnonzero(np.abs(values) > degrees / unit + _ROUNDING * (unit == _RADIAN))


def _angle(catalogue: Catalogue, name: str, sentinels: Vector) -> tuple[Vector, float | None, bool]:
    """The values, their unit if the file or the notation shows it, and whether they are decimal."""
    cells, stated = catalogue.cells(name), catalogue.stated_unit(name).strip(' "').lower()
    texts = as_text(cells) if pa.types.is_string(cells.type) else pa.nulls(len(cells), pa.string())
    parts = pc.extract_regex(texts, _SEXAGESIMAL)
    values, written = catalogue.parse(name, pc.if_else(parts.is_valid(), None, cells))
    if written and written.lower() not in _UNITS:
        raise catalogue.fault(0, name, f"{written} is not degrees, hours or radians")
    unit, is_decimal = _UNITS.get(written.lower() or stated), parts.null_count == len(parts)
    if not is_decimal:
        for row in np.flatnonzero(np.isfinite(values) & ~among(values, NINES)):
            raise catalogue.fault(
                row, name, f"{texts[row].as_py()!r} is not sexagesimal like the rest"
            )
        sign, whole, mark, *rest = parts.flatten()
        minutes, seconds = (floats(pc.utf8_lpad(digits, 1, "0")) for digits in rest)
        # The sign is read apart from the digits, or -00 30 would come out north of the equator.
        signs = np.where(flags(matches(sign, "[-−]")), -1, 1)
        values = signs * (floats(whole) + minutes / 60 + seconds / 3_600)
        unit = _DEGREE if stated == "d:m:s" or flags(matches(mark, "[d°]")).any() else _HOUR
    return np.where(among(values, sentinels), np.nan, values), unit, is_decimal
