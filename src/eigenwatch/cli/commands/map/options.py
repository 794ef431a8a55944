"""The options of `eigenwatch map`, by subject."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from eigenwatch.cli.options.common import Token
from eigenwatch.maps.queue.order import Order
from eigenwatch.system.options import OptionGroup

_Text = str | None


@dataclass(frozen=True, kw_only=True)
class SceneOptions(OptionGroup):
    bands: Annotated[
        _Text, Option(metavar="1,2,4-6", help="Counted through all the rasters. Default: all.")
    ] = None
    nodata: Annotated[
        float | None, Option(metavar="VALUE", help="Also means no data, in any band.")
    ] = None
    mask: Annotated[
        _Text,
        Option(
            metavar="FILE[:BITS]", help="Leave out pixels where it is not 0, or has these bits."
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class MethodOptions(OptionGroup):
    labels: Annotated[
        _Text, Option(metavar="FILE", help="GeoJSON, shapefile, GeoPackage, CSV or a raster.")
    ] = None
    label_field: Annotated[_Text, Option(metavar="NAME", help="The field of the class.")] = None
    label_layer: Annotated[_Text, Option(metavar="NAME", help="In a file with several.")] = None
    priors: Annotated[
        str, Option(metavar="RULE", help="counts, equal, or weights like forest=3,water=1.")
    ] = "counts"
    smooth: Annotated[
        int | None,
        Option(metavar="N", help="The majority of each N by N pixels. Default: 1, or as saved."),
    ] = None
    classifier: Annotated[
        _Text, Option(metavar="MODULE:NAME", help="Makes an object with fit and predict.")
    ] = None
    function: Annotated[
        _Text, Option(metavar="MODULE:NAME", help="Turns a tile's bands into classes.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class PointOptions(OptionGroup):
    validation: Annotated[
        _Text,
        Option(metavar="FILE", help="Random points and their true class, for accuracy."),
    ] = None
    validation_field: Annotated[_Text, Option(metavar="NAME", help="Their class's field.")] = None
    validation_layer: Annotated[_Text, Option(metavar="NAME", help="If there are several.")] = None
    encoding: Annotated[
        _Text, Option(metavar="NAME", help="Of a CSV or shapefile that is not in UTF-8.")
    ] = None
    decimal: Annotated[
        _Text, Option(metavar="MARK", help="A CSV's decimal mark, if 1,234 could be either.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class OutputOptions(OptionGroup):
    out: Annotated[Path | None, Option(metavar="FILE", help="The map, as a GeoTIFF.")] = None
    confidence: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each pixel's confidence.")
    ] = None
    unlike: Annotated[
        Path | None, Option(metavar="FILE", help="Also write how unlike any class each pixel is.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class QueueOptions(OptionGroup):
    focus: Annotated[_Text, Option(metavar="COLUMN,ROW", help="Start at this pixel.")] = None
    relevance: Annotated[
        _Text, Option(metavar="FILE", help="A raster: higher goes sooner, and 0 is skipped.")
    ] = None
    order: Annotated[Order | None, Option(help="Default: rings about the view.")] = None
    tile_size: Annotated[int, Option(metavar="PIXELS", help="The side of a tile.")] = 256
    tile_timeout: Annotated[
        float, Option(metavar="SECONDS", help="A tile that takes longer has failed.")
    ] = 600
    workers: Annotated[
        int | None, Option(metavar="N", min=0, max=256, help="Default: one per core, up to 8.")
    ] = None
    coordinator: Annotated[
        _Text, Option(metavar="ADDRESS", help="Use a running cluster's workers.")
    ] = None
    dask: Annotated[_Text, Option(metavar="ADDRESS", help="Start the workers on Dask.")] = None
    queue_bind: Annotated[
        _Text, Option(metavar="ADDRESS", help="The address of this host that Dask's hosts dial.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class PageOptions(OptionGroup):
    serve: Annotated[bool, Option("--serve", help="Draw and correct the map in a browser.")] = False
    http: Annotated[str, Option(metavar="HOST:PORT", help="Where the page is served.")] = (
        "127.0.0.1:7481"
    )
    token: Token = None
    cache: Annotated[
        Path | None, Option(metavar="FOLDER", help="For the page's tiles and overviews.")
    ] = None
