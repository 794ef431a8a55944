"""`eigenwatch worker`."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from eigenwatch.cli.extras import require
from eigenwatch.cli.options.common import (
    DEFAULT_ADDRESS,
    CoordinatorAddress,
    Json,
    KeyOptions,
    Tethered,
)
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.output.wording import words
from eigenwatch.cli.serving import serve
from eigenwatch.maps.events import WorkerReady


@words.register
def _ready(event: WorkerReady) -> Iterator[str]:
    yield event.text


def worker(
    keys: KeyOptions,
    coordinator: CoordinatorAddress = DEFAULT_ADDRESS,
    plugin: Annotated[
        list[str] | None,
        Option(metavar="MODULE:NAME", help="A classifier or function that maps may use. Repeats."),
    ] = None,
    raster_folder: Annotated[
        list[Path] | None,
        Option(metavar="FOLDER", help="Open only rasters in this folder. Repeats."),
    ] = None,
    identity: Annotated[int | None, Option(hidden=True, min=0)] = None,
    as_json: Json = False,
    tethered: Tethered = False,
) -> None:
    """Pull tiles from the coordinator's queue, and classify them."""
    require("map", "rasterio")
    from eigenwatch.maps.scene.rasters import configure_gdal
    from eigenwatch.maps.worker.daemon import run_worker
    from eigenwatch.maps.worker.mapper import Mapper
    from eigenwatch.system.plugins import load_plugin

    configure_gdal()
    plugins = {path: load_plugin(path) for path in plugin or ()}
    name = secrets.randbits(62) if identity is None else identity
    show, security = daemon_output(as_json), keys.security()
    serve(
        run_worker(name, coordinator, lambda: Mapper(plugins, raster_folder or ()), show, security),
        tethered,
    )


COMMANDS = (worker,)
