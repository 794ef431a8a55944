"""`eigenwatch plane`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from eigenwatch.cli.commands.plane.options import MatchOptions, SampleOptions, StreamOptions
from eigenwatch.cli.extras import require
from eigenwatch.cli.options.common import Json
from eigenwatch.cli.options.tables import TableOptions


def plane(
    catalogue: Annotated[
        str, Argument(metavar="CATALOGUE", help="FITS, VOTable, IPAC, VizieR, CSV or plain text.")
    ],
    sample: SampleOptions,
    matching: MatchOptions,
    text: TableOptions,
    streaming: StreamOptions,
    bins: Annotated[int, Option(metavar="N", help="How many bins of equal count.")] = 30,
    standardize: Annotated[
        bool, Option("--standardize", help="Give each variable unit variance in each bin.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", min=0, help="Decides every random draw.")] = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the tables and figures here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure the Fundamental Plane of galaxies in bins of local density."""
    require("plane", "astropy", "matplotlib", "scipy")
    from eigenwatch.cli.commands.plane import files as plane_files
    from eigenwatch.cli.commands.plane import wording as plane_wording
    from eigenwatch.cli.commands.plane.stream import stream_bins
    from eigenwatch.plane.epochs import Epochs
    from eigenwatch.plane.fit.analysis import analyse, check_bins
    from eigenwatch.plane.output.events import plane_event

    check_bins(bins)
    if out:
        plane_files.check_folder(out, inputs=[catalogue, matching.match])
    table, galaxies = plane_files.load(catalogue, sample, matching, text.table_format())
    analysis = analyse(galaxies, bins, standardize, seed)
    epochs = Epochs.deal(analysis, streaming.nodes, seed) if streaming.stream else None
    event = plane_event(analysis)
    if out:
        event = event.replace(files=plane_files.save(out, table, analysis, event))
    plane_wording.show(event, as_json)
    if epochs:
        plane_wording.show(stream_bins(epochs, streaming, standardize, seed), as_json)
