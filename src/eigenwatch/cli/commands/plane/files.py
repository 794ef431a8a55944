"""What `eigenwatch plane` reads and writes."""

import os
import tempfile
from pathlib import Path

from eigenwatch.cli.commands.plane.options import MatchOptions, SampleOptions
from eigenwatch.models.arrays import Matrix
from eigenwatch.plane.catalogue.angles import positions
from eigenwatch.plane.catalogue.columns import Catalogue, read_catalogue
from eigenwatch.plane.catalogue.condition import Condition
from eigenwatch.plane.fit.analysis import Analysis
from eigenwatch.plane.output.events import PlaneMeasured
from eigenwatch.plane.output.export import write_bins, write_galaxies
from eigenwatch.plane.sample.galaxies import GalaxySample, Mask, SampleDefinition, prepare
from eigenwatch.plane.sample.sky import cross_match, directions
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat

_GALAXIES, _BINS = "galaxies.csv", "bins.csv"


def load(
    path: str, options: SampleOptions, matching: MatchOptions, table_format: TableFormat
) -> tuple[Catalogue, GalaxySample]:
    definition = _definition(options)
    if table_format.pivot:
        raise InputError("--pivot is for metrics: a catalogue has a row for each galaxy")
    if matching.match and not options.ra:
        raise InputError("--match needs --ra and --dec")
    position = [name for name in (options.ra, options.dec) if name]
    wanted = list(dict.fromkeys(position + definition.columns))
    catalogue = read_catalogue(path, wanted, table_format, options.table, "--table")
    ours = matched = None
    if options.ra and options.dec:
        ours = directions(
            *positions(catalogue, options.ra, options.dec, options.ra_unit, "--ra-unit")
        )
        if matching.match:
            position = [matching.match_ra or options.ra, matching.match_dec or options.dec]
            wanted = list(dict.fromkeys(position + definition.columns))
            other = read_catalogue(
                matching.match, wanted, table_format, matching.match_table, "--match-table"
            )
            ra, dec = position
            theirs = directions(
                *positions(other, ra, dec, matching.match_ra_unit, "--match-ra-unit")
            )
            catalogue, matched = _match(catalogue, ours, other, theirs, matching.match_radius)
    return catalogue, prepare(catalogue, definition, ours, matched)


def _definition(options: SampleOptions) -> SampleDefinition:
    return SampleDefinition(
        variables=options.variables(),
        derive_logarithms=not options.columns,
        redshift=options.redshift or options.cz,
        redshift_is_velocity=bool(options.cz),
        photo_z=options.photo_z,
        redshift_range=options.redshift_limits(),
        where=None if options.where is None else Condition(options.where, "--where"),
        tracers=None if options.tracers is None else Condition(options.tracers, "--tracers"),
        bin_by=options.bin_by,
    )


def _match(
    catalogue: Catalogue, ours: Matrix, other: Catalogue, theirs: Matrix, radius_arcsec: float
) -> tuple[Catalogue, Mask]:
    rows, arcsec = cross_match(ours, theirs, radius_arcsec)
    if (rows < 0).all():
        raise InputError(
            f"nothing in {other.source} lies within {radius_arcsec:g} arcsec of a row of "
            f"{catalogue.source}: check --match-radius, --ra-unit and --match-ra-unit"
        )
    return catalogue.joined(other, rows, arcsec), rows >= 0


def check_folder(folder: Path, inputs: list[str | None]) -> None:
    """Before the work starts, and without making anything."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write to {folder}: {nearest} is not a folder open to writing")
    sources = {os.path.realpath(path) for path in inputs if path}
    for name in (_GALAXIES, _BINS):
        if os.path.realpath(folder / name) in sources:
            raise InputError(f"--out would replace the input {folder / name}: name another folder")


def save(folder: Path, catalogue: Catalogue, analysis: Analysis, event: PlaneMeasured) -> list[str]:
    """An earlier run's files are replaced only once all the new ones are complete."""
    from eigenwatch.plane.output.figures import FILES, draw_figures

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".eigenwatch-", dir=folder) as scratch:
            write_galaxies(Path(scratch, _GALAXIES), catalogue, analysis)
            write_bins(Path(scratch, _BINS), event)
            draw_figures(Path(scratch), analysis)
            names = (_GALAXIES, _BINS, *FILES)
            return [str(Path(scratch, name).replace(folder / name)) for name in names]
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}") from error
