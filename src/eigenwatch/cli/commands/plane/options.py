"""The options of `eigenwatch plane`."""

import math
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from eigenwatch.cli.options.watches import WatchOptions
from eigenwatch.plane.galaxy_stream import COLUMNS
from eigenwatch.protocol import limits
from eigenwatch.replay.cluster import MOST_PROCESSES
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, split_names

_RA_UNITS = ("deg", "hour", "rad")
_WIDEST_MATCH_ARCSEC = 3_600


def _column(help: str) -> object:
    return Option(metavar="COLUMN", help=help)


def _check_ra_unit(flag: str, unit: str | None) -> None:
    if unit not in (None, *_RA_UNITS):
        raise InputError(f"{flag} must be deg, hour or rad, not {unit!r}")


@dataclass(frozen=True, kw_only=True)
class SampleOptions(OptionGroup):
    table: Annotated[
        str | None, Option(metavar="NAME|N", help="Which table, if the file has several.")
    ] = None
    ra: Annotated[str | None, _column("Right ascension, decimal or sexagesimal.")] = None
    ra_unit: Annotated[
        str | None,
        Option(metavar="deg|hour|rad", help="Default: the file's, else deg. rad covers --dec too."),
    ] = None
    dec: Annotated[str | None, _column("Declination.")] = None
    redshift: Annotated[str | None, _column("Redshift.")] = None
    cz: Annotated[str | None, _column("Recession velocity in km/s, in place of redshift.")] = None
    photo_z: Annotated[str | None, _column("The redshift of rows that have no other.")] = None
    redshift_range: Annotated[
        str | None,
        Option(metavar="LOW,HIGH", help="The paper keeps 0.003,0.3. Default: all above zero."),
    ] = None
    columns: Annotated[
        str | None,
        Option(metavar="LOG_R,LOG_SIGMA,LOG_I", help="The plane's variables, used as they are."),
    ] = None
    radius: Annotated[str | None, _column("Angular radius; log(radius * z) is fitted.")] = None
    sigma: Annotated[str | None, _column("Velocity dispersion; its log is fitted.")] = None
    brightness: Annotated[str | None, _column("Surface brightness, in mag or as a log.")] = None
    where: Annotated[
        str | None,
        Option(metavar="CONDITION", help="Fit only these rows: \"mtype < 2 and class = 'E'\"."),
    ] = None
    tracers: Annotated[
        str | None,
        Option(metavar="CONDITION", help="Only these rows make up the density. Default: all."),
    ] = None
    bin_by: Annotated[str | None, _column("Bin by this, not by density.")] = None

    def __post_init__(self) -> None:
        _check_ra_unit("--ra-unit", self.ra_unit)
        if self.redshift and self.cz:
            raise InputError("give --redshift or --cz, not both")
        if bool(self.ra) != bool(self.dec):
            raise InputError("--ra and --dec go together")
        has_redshift = self.redshift or self.cz
        if not self.bin_by and not (self.ra and has_redshift):
            raise InputError(
                "a density needs --ra, --dec and --redshift or --cz; without them, use --bin-by"
            )
        needing = {
            "--radius": self.radius,
            "--photo-z": self.photo_z,
            "--redshift-range": self.redshift_range,
        }
        for flag, value in needing.items():
            if value and not has_redshift:
                raise InputError(f"{flag} needs --redshift or --cz")
        if self.tracers and self.bin_by:
            raise InputError("--tracers shapes the density, which --bin-by replaces: use --where")

    def variables(self) -> tuple[str, ...]:
        observed = tuple(name for name in (self.radius, self.sigma, self.brightness) if name)
        names = split_names(self.columns) if self.columns else observed
        if len(names) != len(COLUMNS) or (self.columns and observed):
            raise InputError(
                "name the plane's three variables, either as --columns LOG_R,LOG_SIGMA,LOG_I "
                "or as --radius, --sigma and --brightness"
            )
        if len(set(names)) < len(names):
            raise InputError(f"the plane needs three different columns, not {', '.join(names)}")
        return names

    def redshift_limits(self) -> tuple[float, float]:
        if self.redshift_range is None:
            return 0.0, math.inf
        try:
            low, high = map(float, self.redshift_range.split(","))
        except ValueError:
            low = high = math.nan
        if not 0 <= low < high:
            raise InputError(
                "--redshift-range takes LOW,HIGH with 0 <= LOW < HIGH, such as 0.003,0.3, "
                f"not {self.redshift_range!r}"
            )
        return low, high


@dataclass(frozen=True, kw_only=True)
class MatchOptions(OptionGroup):
    match: Annotated[
        str | None,
        Option(metavar="CATALOGUE", help="Add the columns of this catalogue, matched by position."),
    ] = None
    match_table: Annotated[str | None, Option(metavar="NAME|N", help="As --table.")] = None
    match_ra: Annotated[str | None, _column("Default: the same name as --ra.")] = None
    match_ra_unit: Annotated[str | None, Option(metavar="deg|hour|rad", help="As --ra-unit.")] = (
        None
    )
    match_dec: Annotated[str | None, _column("Default: the same name as --dec.")] = None
    match_radius: Annotated[
        float, Option(metavar="ARCSEC", help="The farthest that a counterpart may lie.")
    ] = 2.0

    def __post_init__(self) -> None:
        _check_ra_unit("--match-ra-unit", self.match_ra_unit)
        if not self.match and (given := self.arguments()):
            raise InputError(f"{given[0].partition('=')[0]} needs --match CATALOGUE")
        if not 0 < self.match_radius <= _WIDEST_MATCH_ARCSEC:
            raise InputError(f"--match-radius must lie in (0, {_WIDEST_MATCH_ARCSEC}] arcsec")


@dataclass(frozen=True, kw_only=True)
class StreamOptions(OptionGroup):
    stream: Annotated[
        bool, Option("--stream", help="Feed the bins as epochs to a monitored cluster.")
    ] = False
    simulate: Annotated[
        bool, Option("--simulate", help="With --stream: the simulator, not real processes.")
    ] = False
    nodes: Annotated[int, Option(metavar="N", help="With --stream: the cluster's size.")] = 4
    tolerance: Annotated[
        float, Option(metavar="E", help="With --stream: how far the data may stray unreported.")
    ] = 0.1
    check: Annotated[
        str, Option(metavar="covariance|leading", help="With --stream: what the tolerance bounds.")
    ] = "covariance"
    strategy: Annotated[
        str, Option(metavar="NAME", help="With --stream: who speaks, such as escrow or peer.")
    ] = "escrow"

    def __post_init__(self) -> None:
        if self.simulate and not self.stream:
            raise InputError("--simulate needs --stream")
        if not self.stream:
            return
        if not 1 <= self.nodes <= (limits.MAX_NODES if self.simulate else MOST_PROCESSES):
            raise InputError(
                f"--nodes must be 1 to {MOST_PROCESSES}, or to {limits.MAX_NODES:,} with --simulate"
            )
        self.watch(window=len(COLUMNS) + 1).watches()  # refuse now, not after the tessellation

    def watch(self, window: int) -> WatchOptions:
        return WatchOptions(
            columns=",".join(COLUMNS),
            window=window,
            tolerance=self.tolerance,
            check=self.check,
            strategy=self.strategy,
        )
