"""From a catalogue to the galaxies that are fitted, with the reason for each row left out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.plane.catalogue.columns import NINES, Catalogue, among
from eigenwatch.plane.catalogue.condition import Condition
from eigenwatch.plane.sample import sky
from eigenwatch.plane.sample.density import delaunay_density
from eigenwatch.system.errors import InputError

Mask = NDArray[np.bool_]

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
"""A row is counted under the first that applies."""
_NEED_ONLY_DENSITY = ("not_tracer", "boundary")
_LARGEST_REDSHIFT = 20
_LARGEST_VARIABLE = 1e9
"""Beyond it a size, a dispersion or a logarithm can only be a fill value."""
_LARGEST_LOG_SIGMA = 6
"""Even in m/s."""
_OUTLIER_SPREADS = 15


@dataclass(frozen=True, slots=True, kw_only=True)
class SampleDefinition:
    """Which columns hold what, and which rows to keep."""

    variables: tuple[str, ...]
    derive_logarithms: bool = False
    """The first two variables are an angular radius and a dispersion, not yet logarithms."""
    redshift: str | None = None
    redshift_is_velocity: bool = False
    photo_z: str | None = None
    redshift_range: tuple[float, float] = (0.0, np.inf)
    where: Condition | None = None
    tracers: Condition | None = None
    bin_by: str | None = None

    @property
    def columns(self) -> list[str]:
        named = [*self.variables, self.redshift, self.photo_z, self.bin_by]
        conditions = [each.columns for each in (self.where, self.tracers) if each]
        return [name for name in named if name] + [name for each in conditions for name in each]


@dataclass(frozen=True, slots=True)
class GalaxySample:
    """Every array has an entry for each row of the catalogue, and NaN where it is unknown."""

    names: tuple[str, ...]
    variables: Matrix
    redshift: Vector
    photometric: Mask
    bin_by: str | None
    key: Vector
    """The density, or the column `bin_by`."""
    selected: Mask
    dropped: dict[str, Mask]
    warnings: list[str]

    def account(self) -> str:
        return _account(self.dropped, len(self.key))


def prepare(
    catalogue: Catalogue,
    definition: SampleDefinition,
    directions: Matrix | None,
    matched: Mask | None,
) -> GalaxySample:
    """Density comes from every galaxy with a place, since unfitted ones are neighbours too."""
    redshift, photometric = _redshifts(catalogue, definition)
    names, variables, faults = _variables(catalogue, definition, redshift)
    key = (
        catalogue.numbers(definition.bin_by)
        if definition.bin_by
        else np.full(len(catalogue), np.nan)
    )
    if definition.bin_by:
        faults["missing_value"] |= np.isnan(key)
    if matched is not None:
        faults["unmatched"] = ~matched
    if definition.where:
        faults["not_selected"] = ~definition.where.holds(catalogue)
    misplaced = _misplaced(definition, redshift, directions)
    if definition.tracers:
        faults["not_tracer"] = ~definition.tracers.holds(catalogue)
    placed = ~_any(misplaced, len(key))
    if directions is not None:
        usable = ~_any(faults, len(key))
        misplaced["duplicate"] = np.zeros(len(key), bool)
        misplaced["duplicate"][placed] = sky.repeats(directions[placed], usable[placed])
        placed &= ~misplaced["duplicate"]

    dropped = _first_reasons(misplaced | faults)
    selected = ~_any({r: m for r, m in dropped.items() if r not in _NEED_ONLY_DENSITY}, len(key))
    if not selected.any():
        raise InputError(f"no galaxy is left: {_account(dropped, len(key))}")
    if directions is not None and not definition.bin_by:
        tracers = placed & ~faults["not_tracer"] if definition.tracers else placed
        places = directions[tracers] * sky.distance(redshift[tracers])[:, None]
        key[tracers] = delaunay_density(places)
        dropped = _first_reasons(dropped | {"boundary": np.isnan(key)})
    warnings = catalogue.warnings + _outliers(names, variables, selected)
    warnings += _mistaken_logarithm(definition, variables[selected, 1])
    if definition.bin_by:
        warnings += _minus_ones(definition.bin_by, key[selected])
    return GalaxySample(
        names, variables, redshift, photometric, definition.bin_by, key, selected, dropped, warnings
    )


def _redshifts(catalogue: Catalogue, definition: SampleDefinition) -> tuple[Vector, Mask]:
    """Each row's redshift, and whether it came from the fallback column."""
    measured = fallback = np.full(len(catalogue), np.nan)
    if definition.redshift:
        measured = _redshift_column(catalogue, definition.redshift, definition.redshift_is_velocity)
    if definition.photo_z:
        fallback = _redshift_column(catalogue, definition.photo_z, is_velocity=False)
    # Surveys write 0 or -1 for 'no spectrum'. A slight blueshift is a measurement.
    unmeasured = np.isnan(measured) | (measured == 0) | (measured <= -1)
    photometric = unmeasured & (fallback > 0)
    redshift = np.where(photometric, fallback, measured)
    return np.where(redshift > 0, redshift, np.nan), photometric


def _redshift_column(catalogue: Catalogue, name: str, is_velocity: bool) -> Vector:
    values = catalogue.numbers(name)
    if is_velocity:
        values = np.where(values == -1, np.nan, values)
    positive = values[values > 0]
    typical = float(np.median(positive)) if positive.size else None
    if is_velocity:
        if typical and typical < _LARGEST_REDSHIFT:
            raise InputError(f"{name!r} is about {typical:g}, too small for km/s: use --redshift")
        return values / sky.LIGHT_KM_S
    values = np.where(among(values, np.append(NINES, [9.99, 9.999, 9.9999])), np.nan, values)
    if (values > _LARGEST_REDSHIFT).any():
        raise InputError(
            f"{name!r} reaches {np.nanmax(values):g}, too large for a redshift: "
            "if it is in km/s, use --cz"
        )
    return values


def _variables(
    catalogue: Catalogue, definition: SampleDefinition, redshift: Vector
) -> tuple[tuple[str, ...], Matrix, dict[str, Mask]]:
    values = np.column_stack([catalogue.numbers(name) for name in definition.variables])
    # A dispersion may well be 99 km/s, but no logarithm or magnitude is 99.
    unmeasured = among(values, NINES) | (np.abs(values) > _LARGEST_VARIABLE)
    if definition.derive_logarithms:
        unmeasured[:, :2] &= values[:, :2] > 900
    values[unmeasured] = np.nan
    for name, column in zip(definition.variables, values.T, strict=True):
        if np.isnan(column).all():
            raise InputError(f"{catalogue.source}: {name!r} holds only blanks and sentinels")
    faults: dict[str, Mask] = {"missing_value": np.isnan(values.sum(axis=1))}
    if not definition.derive_logarithms:
        return definition.variables, values, faults
    faults["non_positive"] = (values[:, 0] <= 0) | (values[:, 1] <= 0)
    values[:, :2] = np.log10(np.where(values[:, :2] > 0, values[:, :2], np.nan))
    values[:, 0] += np.log10(redshift)
    radius, sigma, brightness = definition.variables
    return (f"log({radius} × z)", f"log({sigma})", brightness), values, faults


def _misplaced(
    definition: SampleDefinition, redshift: Vector, directions: Matrix | None
) -> dict[str, Mask]:
    faults: dict[str, Mask] = {}
    if directions is not None:
        faults["no_position"] = np.isnan(directions.sum(axis=1))
    if definition.redshift:
        low, high = definition.redshift_range
        faults["no_redshift"] = np.isnan(redshift)
        faults["outside_redshift_range"] = (redshift < low) | (redshift > high)
    return faults


def _any(masks: dict[str, Mask], rows: int) -> Mask:
    return np.asarray(np.any([np.zeros(rows, bool), *masks.values()], axis=0))


def _first_reasons(faults: dict[str, Mask]) -> dict[str, Mask]:
    dropped: dict[str, Mask] = {}
    for reason in REASONS:
        if reason in faults:
            mask = faults[reason] & ~_any(dropped, len(faults[reason]))
            if mask.any():
                dropped[reason] = mask
    return dropped


def _account(dropped: dict[str, Mask], rows: int) -> str:
    counts = [f"{mask.sum():,} {REASONS[reason]}" for reason, mask in dropped.items()]
    return ", ".join([f"{rows:,} rows", *counts])


def _minus_ones(name: str, values: Vector) -> list[str]:
    negative = values[values < 0]
    if not negative.size or (negative != -1).any():
        return []
    return [
        f"{name} is -1 in {negative.size:,} of the rows and negative in no other; "
        "if -1 means 'missing', leave them out with --where"
    ]


def _mistaken_logarithm(definition: SampleDefinition, log_sigma: Vector) -> list[str]:
    """Galaxies have dispersions of tens to hundreds of km/s, and so logarithms of about 2."""
    name, typical = definition.variables[1], float(np.median(log_sigma))
    if definition.derive_logarithms and 0 < typical < np.log10(_LARGEST_LOG_SIGMA):
        return [
            f"{name} is about {10**typical:.3g}, and --sigma takes its logarithm; "
            "if it is one already, use --columns"
        ]
    if not definition.derive_logarithms and typical > _LARGEST_LOG_SIGMA:
        return [
            f"{name} is about {typical:.3g}, too large for log σ; --columns takes LOG_R,LOG_SIGMA,"
            "LOG_I in that order and as they are, and --sigma takes km/s"
        ]
    return []


def _outliers(names: tuple[str, ...], variables: Matrix, selected: Mask) -> list[str]:
    """One wild value is enough to turn a principal component."""
    warnings = []
    for name, values in zip(names, variables[selected].T, strict=True):
        low, middle, high = np.percentile(values, [16, 50, 84])
        strays = values[np.abs(values - middle) > _OUTLIER_SPREADS * (high - low) / 2]
        if strays.size and high > low:
            warnings.append(
                f"{name} lies far from its median of {middle:.3g} in {strays.size:,} of the rows "
                f"(such as {strays[0]:g}), which will pull the fit; --where can leave them out"
            )
    return warnings
