"""Which columns of a catalogue hold what, and which of its rows to keep."""

import math
from enum import StrEnum

from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, flag_of, option, split_names

_WIDEST_MATCH_ARCSEC = 3_600


class RaUnit(StrEnum):
    DEG, HOUR, RAD = "deg", "hour", "rad"


class SampleOptions(OptionGroup):
    heading = "The galaxies"
    ra: str | None = option("COLUMN", "Right ascension, decimal or sexagesimal.")
    ra_unit: RaUnit | None = option(
        "deg|hour|rad", "Default: the file's, or deg. rad covers --dec."
    )
    dec: str | None = option("COLUMN", "Declination.")
    redshift: str | None = option("COLUMN", "Redshift.")
    cz: str | None = option("COLUMN", "Recession velocity in km/s, in place of redshift.")
    photo_z: str | None = option("COLUMN", "The redshift of rows that have no other.")
    redshift_range: str | None = option("LOW,HIGH", "The paper keeps 0.003,0.3. Default: above 0.")
    columns: str | None = option("LOG_R,LOG_SIGMA,LOG_I", "The plane's variables, as they are.")
    radius: str | None = option("COLUMN", "Angular radius; log(radius * z) is fitted.")
    sigma: str | None = option("COLUMN", "Velocity dispersion; its log is fitted.")
    brightness: str | None = option("COLUMN", "Surface brightness, in mag or as a log.")
    where: str | None = option("CONDITION", "Fit only these rows: \"mtype < 2 and class = 'E'\".")
    tracers: str | None = option("CONDITION", "Only these rows make up the density. Default: all.")
    bin_by: str | None = option("COLUMN", "Bin by this, not by density.")
    table: str | None = option("NAME|N", "Which table, if the file has several.")

    def __post_init__(self) -> None:
        if self.redshift and self.cz:
            raise InputError("give --redshift or --cz, not both")
        if bool(self.ra) != bool(self.dec):
            raise InputError("--ra and --dec go together")
        has_redshift = self.redshift or self.cz
        if not self.bin_by and not (self.ra and has_redshift):
            raise InputError(
                "a density needs --ra, --dec and --redshift or --cz; without them, use --bin-by"
            )
        for name in ("radius", "photo_z", "redshift_range"):
            if getattr(self, name) and not has_redshift:
                raise InputError(f"{flag_of(name)} needs --redshift or --cz")
        if self.tracers and self.bin_by:
            raise InputError("--tracers shapes the density, which --bin-by replaces: use --where")

    def variables(self) -> tuple[str, ...]:
        observed = tuple(name for name in (self.radius, self.sigma, self.brightness) if name)
        names = split_names(self.columns) if self.columns else observed
        if len(names) != 3 or (self.columns and observed):
            raise InputError(
                "name the plane's three variables, either as --columns LOG_R,LOG_SIGMA,LOG_I "
                "or as --radius, --sigma and --brightness"
            )
        if len(set(names)) < len(names):
            raise InputError(f"the plane needs three different columns, not {', '.join(names)}")
        return names

    def redshift_limits(self) -> tuple[float, float]:
        try:
            low, high = map(float, (self.redshift_range or "0,inf").split(","))
        except ValueError:
            low = high = math.nan
        if not 0 <= low < high:
            raise InputError(
                "--redshift-range takes LOW,HIGH with 0 <= LOW < HIGH, such as 0.003,0.3, "
                f"not {self.redshift_range!r}"
            )
        return low, high


class MatchOptions(OptionGroup):
    heading = "A second catalogue"
    match: str | None = option("CATALOGUE", "Add its columns, matched by position.")
    match_radius: float = option("ARCSEC", "The farthest that a counterpart may lie.", 2.0)
    match_ra: str | None = option("COLUMN", "Default: the same name as --ra.")
    match_dec: str | None = option("COLUMN", "Default: the same name as --dec.")
    match_ra_unit: RaUnit | None = option("deg|hour|rad", "As --ra-unit.")
    match_table: str | None = option("NAME|N", "As --table.")

    def __post_init__(self) -> None:
        given = [name for name, value in vars(self).items() if value != getattr(type(self), name)]
        if given and not self.match:
            raise InputError(f"{flag_of(given[0])} needs --match CATALOGUE")
        if not 0 < self.match_radius <= _WIDEST_MATCH_ARCSEC:
            raise InputError(f"--match-radius must lie in (0, {_WIDEST_MATCH_ARCSEC}] arcsec")
