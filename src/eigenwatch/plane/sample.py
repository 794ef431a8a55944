"""From a catalogue to the galaxies that are fitted, with the reason for each row left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.plane import geometry
from eigenwatch.plane.angles import positions
from eigenwatch.plane.catalogue import NINES, Catalogue, among
from eigenwatch.plane.options import MatchOptions, SampleOptions
from eigenwatch.plane.predicate import Predicate
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat

REASONS = {
    "no_position": "without a position",
    "no_redshift": "without a positive redshift",
    "outside_redshift_range": "outside the redshift range",
    "duplicate": "repeating another's position",
    "unmatched": "without a counterpart",
    "not_selected": "not selected by --where",
    "missing_value": "with a blank or a sentinel such as -9999",
    "non_positive": "with a radius or dispersion of zero or less",
    "not_tracer": "not selected by --tracers",
    "boundary": "on the boundary of the tessellation",
}
"""A row is counted under the first that applies. The last two are fitted, though not binned."""
_LARGEST_REDSHIFT = 20
_LARGEST_VARIABLE = 1e9
"""Beyond it a size, a dispersion or a logarithm can only be a fill value."""
_LARGEST_LOG_SIGMA = 6
"""Even in m/s."""
_OUTLIER_SPREADS = 15


@dataclass(frozen=True, slots=True)
class Sample:
    """Every array has an entry for each row of the catalogue, and NaN where it is unknown."""

    catalogue: Catalogue
    names: tuple[str, ...]
    variables: Matrix
    redshift: Vector
    photometric: Mask
    bin_by: str | None
    key: Vector
    """The density, or the column `bin_by`."""
    faults: dict[str, Mask]
    """The rows to which each of the REASONS applies."""

    @property
    def key_name(self) -> str:
        return self.bin_by or "density"

    def first_reasons(self) -> NDArray[np.intp]:
        """Each row's position in REASONS, or one beyond them if it is binned."""
        masks = [self.faults.get(reason, False) for reason in REASONS]
        return np.select(masks, range(len(REASONS)), len(REASONS))

    def fitted(self) -> Mask:
        return self.first_reasons() >= list(REASONS).index("not_tracer")

    def dropped(self) -> dict[str, int]:
        counts = np.bincount(self.first_reasons()).tolist()
        return {reason: count for reason, count in zip(REASONS, counts, strict=False) if count}

    def account(self) -> str:
        counts = [f"{count:,} {REASONS[reason]}" for reason, count in self.dropped().items()]
        return ", ".join([f"{len(self.key):,} rows", *counts])


def read_sample(
    path: str, options: SampleOptions, matching: MatchOptions, table_format: TableFormat
) -> Sample:
    if table_format.pivot:
        raise InputError("--pivot is for metrics: a catalogue has a row for each galaxy")
    if matching.match and not options.ra:
        raise InputError("--match needs --ra and --dec")
    where = None if options.where is None else Predicate(options.where, "--where")
    tracers = None if options.tracers is None else Predicate(options.tracers, "--tracers")
    low, high = options.redshift_limits()
    named = [*options.variables(), options.redshift, options.cz, options.photo_z, options.bin_by]
    named += [name for each in (where, tracers) if each for name in each.columns]

    def read(
        path: str, ra: str | None, dec: str | None, unit: str | None, table: str | None, flag: str
    ) -> tuple[Catalogue, Matrix | None]:
        wanted = list(dict.fromkeys(filter(None, (ra, dec, *named))))
        catalogue = Catalogue.read(path, wanted, table_format, table, f"{flag}table")
        if not (ra and dec):
            return catalogue, None
        angles = positions(catalogue, ra, dec, unit, f"{flag}ra-unit")
        return catalogue, geometry.directions(*angles)

    faults: dict[str, Mask] = {}
    catalogue, ours = read(path, options.ra, options.dec, options.ra_unit, options.table, "--")
    if matching.match:
        ra, dec = matching.match_ra or options.ra, matching.match_dec or options.dec
        unit, table = matching.match_ra_unit, matching.match_table
        other, theirs = read(matching.match, ra, dec, unit, table, "--match-")
        assert ours is not None and theirs is not None
        rows, arcsec = geometry.cross_match(ours, theirs, matching.match_radius)
        if (rows < 0).all():
            raise InputError(
                f"nothing in {other.source} lies within {matching.match_radius:g} arcsec of a row "
                f"of {path}: check --match-radius, --ra-unit and --match-ra-unit"
            )
        catalogue, faults["unmatched"] = catalogue.joined(other, rows, arcsec), rows < 0
    redshift, photometric = _redshifts(catalogue, options)
    names, variables = _variables(catalogue, options, redshift, faults)
    key = catalogue.numbers(options.bin_by) if options.bin_by else np.full(len(catalogue), np.nan)
    if options.bin_by:
        faults["missing_value"] |= np.isnan(key)
    if options.redshift or options.cz:
        faults["no_redshift"] = np.isnan(redshift)
        faults["outside_redshift_range"] = (redshift < low) | (redshift > high)
    if where:
        faults["not_selected"] = ~where.holds(catalogue)
    if tracers:
        faults["not_tracer"] = ~tracers.holds(catalogue)
    sample = Sample(catalogue, names, variables, redshift, photometric, options.bin_by, key, faults)
    _place(sample, ours)
    catalogue.warnings += _warnings(sample, options)
    return sample


def _place(sample: Sample, directions: Matrix | None) -> None:
    """Density comes from every galaxy with a place, since unfitted ones are neighbours too."""
    faults, repeat = sample.faults, list(REASONS).index("duplicate")
    if directions is not None:
        faults["no_position"] = np.isnan(directions.sum(axis=1))
        reasons = sample.first_reasons()
        placed, faults["duplicate"] = reasons > repeat, np.zeros(len(reasons), bool)
        usable = reasons[placed] == len(REASONS)
        faults["duplicate"][placed] = geometry.repeats(directions[placed], usable)
    if not sample.fitted().any():
        raise InputError(f"no galaxy is left: {sample.account()}")
    if directions is not None and not sample.bin_by:
        tracers = (sample.first_reasons() > repeat) & ~faults.get("not_tracer", np.False_)
        places = directions[tracers] * geometry.distance(sample.redshift[tracers])[:, None]
        sample.key[tracers] = geometry.delaunay_density(places)
        faults["boundary"] = np.isnan(sample.key)


def _redshifts(catalogue: Catalogue, options: SampleOptions) -> tuple[Vector, Mask]:
    """Each row's redshift, and whether it came from the fallback column."""
    measured = fallback = np.full(len(catalogue), np.nan)
    if name := options.redshift or options.cz:
        measured = _redshift_column(catalogue, name, is_velocity=bool(options.cz))
    if options.photo_z:
        fallback = _redshift_column(catalogue, options.photo_z, is_velocity=False)
    # Surveys write 0 or -1 for 'no spectrum'. A slight blueshift is a measurement.
    unmeasured = np.isnan(measured) | (measured == 0) | (measured <= -1)
    photometric = unmeasured & (fallback > 0)
    redshift = np.where(photometric, fallback, measured)
    return np.where(redshift > 0, redshift, np.nan), photometric


def _redshift_column(catalogue: Catalogue, name: str, is_velocity: bool) -> Vector:
    values = catalogue.numbers(name)
    if is_velocity:
        if (values > 0).any() and (typical := np.median(values[values > 0])) < _LARGEST_REDSHIFT:
            raise InputError(f"{name!r} is about {typical:g}, too small for km/s: use --redshift")
        return np.where(values == -1, np.nan, values) / geometry.LIGHT_KM_S
    values = np.where(among(values, np.append(NINES, [9.99, 9.999, 9.9999])), np.nan, values)
    if (values > _LARGEST_REDSHIFT).any():
        raise InputError(
            f"{name!r} reaches {np.nanmax(values):g}, too large for a redshift: "
            "if it is in km/s, use --cz"
        )
    return values


def _variables(
    catalogue: Catalogue, options: SampleOptions, redshift: Vector, faults: dict[str, Mask]
) -> tuple[tuple[str, ...], Matrix]:
    """Their names and values. It adds to `faults`."""
    radius, sigma, brightness = names = options.variables()
    values = np.column_stack([catalogue.numbers(name) for name in names])
    # A dispersion may well be 99 km/s, but no logarithm or magnitude is 99.
    unmeasured = among(values, NINES) | (np.abs(values) > _LARGEST_VARIABLE)
    if not options.columns:
        unmeasured[:, :2] &= values[:, :2] > 900
    values[unmeasured] = np.nan
    for name, column in zip(names, values.T, strict=True):
        if np.isnan(column).all():
            raise InputError(f"{catalogue.source}: {name!r} holds only blanks and sentinels")
    faults["missing_value"] = np.isnan(values.sum(axis=1))
    if options.columns:
        return names, values
    faults["non_positive"] = (values[:, 0] <= 0) | (values[:, 1] <= 0)
    values[:, :2] = np.log10(np.where(values[:, :2] > 0, values[:, :2], np.nan))
    values[:, 0] += np.log10(redshift)
    return (f"log({radius} × z)", f"log({sigma})", brightness), values


def _warnings(sample: Sample, options: SampleOptions) -> Iterator[str]:
    fitted = sample.fitted()
    # One wild value is enough to turn a principal component.
    for name, values in zip(sample.names, sample.variables[fitted].T, strict=True):
        low, middle, high = np.percentile(values, [16, 50, 84])
        strays = values[np.abs(values - middle) > _OUTLIER_SPREADS * (high - low) / 2]
        if strays.size and high > low:
            yield (
                f"{name} lies far from its median of {middle:.3g} in {strays.size:,} of the rows "
                f"(such as {strays[0]:g}), which will pull the fit; --where can leave them out"
            )
    # Galaxies have dispersions of tens to hundreds of km/s, and so logarithms of about 2.
    typical = float(np.median(sample.variables[fitted, 1]))
    if options.sigma and 0 < typical < np.log10(_LARGEST_LOG_SIGMA):
        yield (
            f"{options.sigma} is about {10**typical:.3g}, and --sigma takes its logarithm; "
            "if it is one already, use --columns"
        )
    if options.columns and typical > _LARGEST_LOG_SIGMA:
        yield (
            f"{sample.names[1]} is about {typical:.3g}, too large for log σ; --columns takes "
            "LOG_R,LOG_SIGMA,LOG_I in that order and as they are, and --sigma takes km/s"
        )
    negative = sample.key[fitted & (sample.key < 0)]
    if negative.size and (negative == -1).all():
        yield (
            f"{sample.bin_by} is -1 in {negative.size:,} of the rows and negative in no other; "
            "if -1 means 'missing', leave them out with --where"
        )
