"""Positions on the sky: decimal or sexagesimal, and in degrees, hours or radians."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenwatch.models.arrays import Vector
from eigenwatch.plane.catalogue import NINES, Catalogue, among

_SEXAGESIMAL = (
    r"^(?P<sign>[+\-−]?)\s*(?P<whole>\d{1,3})(?P<mark>[hd°: ])\s*(?P<minutes>[0-5]?\d(?:\.\d*)?)"
    r"(?:[m'′: ]\s*(?P<seconds>(?:[0-5]?\d|60)(?:\.\d*)?)[s\"″]?|[m'′])?$"
)
_UNITS = {
    **dict.fromkeys(("deg", "degree", "degrees", "d:m:s", "d", "°"), "deg"),
    **dict.fromkeys(("hour", "hours", "hourangle", "h", "hr", "h:m:s"), "hour"),
    **dict.fromkeys(("rad", "radian", "radians"), "rad"),
    **{unit: unit for unit in ("arcmin", "arcsec", "mas")},
}
_DEGREES_PER = {"deg": 1.0, "hour": 15.0, "rad": 180 / np.pi}
_DEGREES_PER |= {"arcmin": 1 / 60, "arcsec": 1 / 3_600, "mas": 1 / 3.6e6}
_ROUNDING = 1e-3
"""A right angle may be written as 1.571."""


def positions(
    catalogue: Catalogue, ra: str, dec: str, given: str | None, flag: str
) -> tuple[Vector, Vector]:
    """In degrees, with NaN for a missing one. `given` is the unit that the user gave by `flag`."""
    ras, ra_stated, ra_is_decimal = _angle(catalogue, ra, NINES[NINES > 360])
    decs, dec_stated, dec_is_decimal = _angle(catalogue, dec, NINES)
    may_be_radians = dec_is_decimal and not dec_stated and not _beyond(decs, 90, "rad").size
    ra_unit = (None if given == "rad" and not ra_is_decimal else given) or ra_stated or "deg"
    in_radians = "rad" in (given, dec_stated) or (ra_unit == "rad" and may_be_radians)
    dec_unit = ("rad" if in_radians else dec_stated or "deg") if dec_is_decimal else "deg"
    for name, values, limit, unit, what in (
        (ra, ras, 360, ra_unit, f"a right ascension in this unit ({flag})"),
        (dec, decs, 90, dec_unit, f"a declination{' in radians' * (dec_unit == 'rad')}"),
    ):
        for row in _beyond(values, limit, unit)[:1]:
            raise catalogue.fault(row, name, f"{values[row]:g} cannot be {what}")
    known = ras[np.isfinite(ras)]
    if known.size and not (given or ra_stated):
        if (may_be_radians or dec_unit == "rad") and not _beyond(known, 360, "rad").size:
            doubt = f"lies within 2π and was read as degrees; if they are radians, pass {flag} rad"
            catalogue.warnings.append(f"every right ascension in {catalogue.source} {doubt}")
        elif known.min() >= 0 and known.max() <= 24:
            doubt = f"is under 24 and was read as degrees; if they are hours, pass {flag} hour"
            catalogue.warnings.append(f"every right ascension in {catalogue.source} {doubt}")
    return ras * _DEGREES_PER[ra_unit], decs * _DEGREES_PER[dec_unit]


def _beyond(values: Vector, degrees: float, unit: str) -> np.typing.NDArray[np.intp]:
    limit = degrees / _DEGREES_PER[unit] + _ROUNDING * (unit == "rad")
    return np.flatnonzero(np.abs(values) > limit)


def _angle(catalogue: Catalogue, name: str, sentinels: Vector) -> tuple[Vector, str | None, bool]:
    """The values, their unit if the file or the notation shows it, and whether they are decimal."""
    cells, stated = catalogue.cells(name), catalogue.stated_unit(name).strip(' "').lower()
    if pa.types.is_string(cells.type):
        parts = pc.extract_regex(pc.utf8_trim_whitespace(cells), _SEXAGESIMAL)
        if parts.null_count < len(parts):
            decimal, _ = catalogue.parse(name, pc.if_else(parts.is_valid(), None, cells))
            for row in np.flatnonzero(np.isfinite(decimal) & ~among(decimal, NINES))[:1]:
                cell = cells[row].as_py()
                raise catalogue.fault(row, name, f"{cell!r} is not sexagesimal like the rest")
            values, in_degrees = _sexagesimal(parts)
            values = np.where(among(values, sentinels), np.nan, values)
            return values, "deg" if in_degrees or stated == "d:m:s" else "hour", False
    values, written = catalogue.parse(name, cells)
    if written and written.lower() not in _UNITS:
        raise catalogue.fault(0, name, f"{written} is not degrees, hours or radians")
    values = np.where(among(values, sentinels), np.nan, values)
    return values, _UNITS.get(written.lower() or stated), True


def _sexagesimal(parts: pa.StructArray) -> tuple[Vector, bool]:
    """The values, and whether any is marked as degrees."""
    sign, whole, mark, minutes, seconds = parts.flatten()
    total = np.zeros(len(parts))
    for digits, per_whole in ((whole, 1), (minutes, 60), (seconds, 3600)):
        number = pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64())
        total += number.to_numpy(zero_copy_only=False) / per_whole
    # The sign is read apart from the digits, or -00 30 would come out north of the equator.
    negative = pc.is_in(sign, pa.array(["-", "−"])).to_numpy(zero_copy_only=False)
    in_degrees = pc.any(pc.is_in(mark, pa.array(["d", "°"]))).as_py()
    return np.where(negative, -total, total), bool(in_degrees)
