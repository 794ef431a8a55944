"""`eigenwatch map`."""

import gc
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from eigenwatch.cli.options.common import JSON
from eigenwatch.cli.serving import complete, serve
from eigenwatch.maps.options import MapOptions
from eigenwatch.protocol.events import Log
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import argument
from eigenwatch.system.plugins import require

_DEMO_FOLDER = Path("eigenwatch-demo")


def map(
    options: MapOptions,
    rasters: list[str] | None = argument("RASTER", "Several rasters are bands."),
    as_json: bool = JSON,
) -> None:
    """Classify a raster from a few examples, nearest to where you are looking first.

    eigenwatch map --demo --serve
    eigenwatch map scene.tif --labels fields.gpkg --out map.tif
    eigenwatch map after.tif --before before.tif --serve
    """
    require("map", "rasterio", "pyogrio", "shapely", "scipy", "PIL")
    if options.serve:
        require("map", "xstatic")
    if options.dask:
        require("dask", "distributed")
    if options.demo == bool(rasters):
        raise InputError("name the rasters to map, or else try --demo")
    if options.demo and options.before:
        raise InputError("--demo has one date, and takes no --before")
    if not (options.serve or options.out or options.demo):
        raise InputError("give --out FILE to write the map, or --serve to draw it in a browser")
    if not (options.serve or options.labels or options.function or options.before or options.demo):
        raise InputError("give the --labels to learn from, or draw them with --serve")
    gc.set_threshold(50_000)  # by default, collecting is a fifth of the time that imports take
    from eigenwatch.cli.commands.map.output import Screen
    from eigenwatch.maps.scene.rasters import configure_gdal

    configure_gdal()
    with closing(Screen(as_json)) as screen:
        if not rasters:
            from eigenwatch.maps.demo import write_demo

            scene, drawn = write_demo(_DEMO_FOLDER)
            screen.show(Log(f"Generated data: a landscape in four bands, {scene}"))
            rasters = [str(scene)]
            labels = None if options.function else options.labels or str(drawn)
            options = replace(options, labels=labels, out=options.out or _DEMO_FOLDER / "map.tif")
        if options.serve:
            from eigenwatch.maps.page.session import serve_map

            serve(serve_map(rasters, options, screen.show), tethered=False)
        else:
            from eigenwatch.maps.headless import make_map

            complete(make_map(rasters, options, screen.show))
