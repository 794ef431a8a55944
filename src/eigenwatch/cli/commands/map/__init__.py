"""`eigenwatch map`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from eigenwatch.cli.commands.map.options import (
    MethodOptions,
    OutputOptions,
    PageOptions,
    PointOptions,
    QueueOptions,
    SceneOptions,
)
from eigenwatch.cli.extras import require
from eigenwatch.cli.options.common import Json, KeyOptions
from eigenwatch.cli.serving import complete, serve
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import Log
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat

if TYPE_CHECKING:
    from eigenwatch.maps.request import MapRequest

_DEMO_FOLDER = Path("eigenwatch-demo")


def map(
    output: OutputOptions,
    page: PageOptions,
    method: MethodOptions,
    points: PointOptions,
    scene: SceneOptions,
    queue: QueueOptions,
    keys: KeyOptions,
    rasters: Annotated[
        list[str] | None, Argument(metavar="RASTER...", help="Several rasters are bands.")
    ] = None,
    demo: Annotated[
        bool, Option("--demo", help="Map a generated scene, kept in ./eigenwatch-demo.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Classify a raster from a few examples, nearest to where you are looking first."""
    require("map", "rasterio", "pyogrio", "shapely", "scipy", "PIL")
    if page.serve:
        require("map", "xstatic")
    if queue.dask:
        require("dask", "distributed")
    if demo == bool(rasters):
        raise InputError("name the rasters to map, or else try --demo")
    if not (page.serve or output.out or demo):
        raise InputError("give --out FILE to write the map, or --serve to draw it in a browser")
    if not (page.serve or method.labels or method.function or demo):
        raise InputError("give the --labels to learn from, or draw them with --serve")
    from eigenwatch.cli.commands.map.output import map_output
    from eigenwatch.maps.worker.rasters import configure_gdal

    configure_gdal()
    with map_output(as_json) as show:
        if not rasters:
            rasters, method, output = _demo(method, output, show)
        request = _request(rasters, output, method, points, scene, queue, keys)
        if page.serve:
            from eigenwatch.coordinator.web.server import HttpConfig
            from eigenwatch.maps.page.server import serve_map

            http = HttpConfig(page.http, page.token, keys.insecure)
            serve(serve_map(request, http, page.cache, show), tethered=False)
        else:
            from eigenwatch.maps.headless import make_map

            complete(make_map(request, show))


def _demo(
    method: MethodOptions, output: OutputOptions, show: OnEvent
) -> tuple[list[str], MethodOptions, OutputOptions]:
    from eigenwatch.maps.demo import write_demo

    scene, labels = write_demo(_DEMO_FOLDER)
    show(Log(f"Generated data: a landscape in four bands, {scene}"))
    if not (method.labels or method.function):
        method = replace(method, labels=str(labels))
    return [str(scene)], method, replace(output, out=output.out or _DEMO_FOLDER / "map.tif")


def _request(
    rasters: list[str],
    output: OutputOptions,
    method: MethodOptions,
    points: PointOptions,
    scene: SceneOptions,
    queue: QueueOptions,
    keys: KeyOptions,
) -> "MapRequest":
    from eigenwatch.maps.job.export import Outputs
    from eigenwatch.maps.job.pool import PoolChoice
    from eigenwatch.maps.labels.features import LabelChoice
    from eigenwatch.maps.request import MapRequest
    from eigenwatch.maps.scene.opening import SceneChoice
    from eigenwatch.maps.training import Priors

    if method.classifier and method.function:
        raise InputError("give --classifier or --function, not both")
    plugin = method.classifier or method.function
    written = points.encoding, points.decimal
    TableFormat(encoding=points.encoding or "utf-8", decimal=points.decimal)  # checks both
    labels = LabelChoice(method.labels or "", method.label_field, method.label_layer, *written)
    chosen = points.validation_field, points.validation_layer
    validation = LabelChoice(points.validation or "", *chosen, *written, role="validation")
    out = output.out or Path(f"{Path(rasters[0]).stem}.map.tif")
    return MapRequest(
        scene=SceneChoice(rasters, scene.bands, scene.nodata, scene.mask),
        labels=labels if labels.path else None,
        validation=validation if validation.path else None,
        out_is_default=output.out is None,
        outputs=Outputs(out, output.confidence, output.unlike),
        pool=PoolChoice(
            queue.workers, queue.coordinator, queue.dask, queue.queue_bind, keys.key, plugin
        ),
        is_function=bool(method.function),
        priors=Priors(method.priors),
        smooth=method.smooth,
        tile_size=queue.tile_size,
        tile_timeout_s=queue.tile_timeout,
        order=queue.order,
        focus=queue.focus,
        relevance=queue.relevance,
    )


COMMANDS = (map,)
