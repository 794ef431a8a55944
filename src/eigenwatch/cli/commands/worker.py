"""`eigenwatch worker`."""

import secrets
from pathlib import Path

from eigenwatch.cli.options.common import DEFAULT_ADDRESS, DaemonOptions, KeyOptions
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.system.options import option
from eigenwatch.system.plugins import require


def worker(
    *,
    coordinator: str = option("ADDRESS", "The coordinator, or a pair as A,B.", DEFAULT_ADDRESS),
    plugin: list[str] | None = option(
        "MODULE:NAME", "A classifier or function that maps may use. Repeats."
    ),
    raster_folder: list[Path] | None = option("FOLDER", "Open only rasters in here. Repeats."),
    identity: int | None = option("N", "Its number.", hidden=True, min=0),
    keys: KeyOptions,
    daemon: DaemonOptions,
) -> None:
    """Classify tiles for the maps of a coordinator.

        eigenwatch worker --coordinator tcp://mapper:7400 --key worker-1.key

    `eigenwatch map --coordinator` then shares its tiles among the workers.
    """
    require("map", "rasterio")
    from eigenwatch.maps.scene.rasters import configure_gdal
    from eigenwatch.maps.worker.daemon import run_worker
    from eigenwatch.maps.worker.mapper import Mapper
    from eigenwatch.system.plugins import load_plugin

    configure_gdal()
    plugins = {path: load_plugin(path) for path in plugin or ()}
    name = secrets.randbits(62) if identity is None else identity
    show, security = daemon_output(daemon.as_json), keys.security()
    serve(
        run_worker(name, coordinator, lambda: Mapper(plugins, raster_folder or ()), show, security),
        daemon.tethered,
    )
