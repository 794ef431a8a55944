"""The options of `eigenwatch map`."""

import math
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from eigenwatch.maps.classifiers.layers import SMOOTH_SIZES, check_threshold
from eigenwatch.maps.queue.order import Order
from eigenwatch.protocol.transport.address import coordinators_in
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option, switch

_labels = partial(option, heading="Labels and classifiers")
_scene = partial(option, heading="The scene")
_change = partial(option, heading="Change between two dates")
_accuracy = partial(option, heading="Accuracy")
_page = partial(option, heading="The page")
_tiles = partial(option, heading="Tiles and workers")


class MapOptions(OptionGroup):
    heading: ClassVar[str] = "What to make"

    serve: bool = switch("Draw and correct the map in a browser.")
    out: Path | None = option("FILE", "Write the map, as a GeoTIFF.")
    confidence: Path | None = option("FILE", "Also write each pixel's confidence.")
    unlike: Path | None = option("FILE", "Also write how unlike any class each pixel is.")
    demo: bool = switch("Map a generated scene, kept in ./eigenwatch-demo.")

    labels: str | None = _labels("FILE", "GeoJSON, shapefile, GeoPackage, CSV or a raster.")
    label_field: str | None = _labels("NAME", "The field of the class.")
    label_layer: str | None = _labels("NAME", "In a file with several.")
    encoding: str | None = _labels("NAME", "Of a CSV or shapefile that is not in UTF-8.")
    decimal: str | None = _labels("MARK", "A CSV's decimal mark, if 1,234 could be either.")
    priors: str = _labels("RULE", "counts, equal, or weights like forest=3,water=1.", "counts")
    smooth: int | None = _labels("N", "The majority of N by N pixels. Default: 1, or as saved.")
    classifier: str | None = _labels("MODULE:NAME", "Makes an object with fit and predict.")
    function: str | None = _labels("MODULE:NAME", "Turns a tile's bands into classes.")

    bands: str | None = _scene("1,2,4-6", "Counted through all the rasters. Default: all.")
    nodata: float | None = _scene("VALUE", "A stored value that also means no data, in any band.")
    mask: str | None = _scene("FILE[:BITS]", "Leave out pixels where it is not 0, or has the bits.")

    before: list[str] | None = _change("FILE", "The earlier date. Repeats, for a file to a band.")
    before_mask: str | None = _change("FILE[:BITS]", "Like --mask, for that date.")
    threshold: float | None = _change("FACTOR", "Above 1 finds less. Default: 1, or as saved.")

    validation: str | None = _accuracy("FILE", "Random points and their true class.")
    validation_field: str | None = _accuracy("NAME", "Their class's field.")
    validation_layer: str | None = _accuracy("NAME", "In a file with several.")

    http: str = _page("HOST:PORT", "Where the page is served.", "127.0.0.1:7481")
    token: str | None = _page("TEXT", "The secret that HTTP requests carry.")
    insecure: bool = switch("Listen beyond loopback with no token.", heading="The page")
    cache: Path | None = _page("FOLDER", "For the page's tiles and overviews.")

    focus: str | None = _tiles("COLUMN,ROW", "Start at this pixel.")
    relevance: str | None = _tiles("FILE", "A raster: higher goes sooner, and 0 is skipped.")
    order: Order | None = _tiles("view|hilbert|rows", "Default: rings about the view.")
    tile_size: int = _tiles("PIXELS", "The side of a tile.", 256)
    tile_timeout: float = _tiles("SECONDS", "A tile that takes longer has failed.", 600)
    workers: int | None = _tiles("N", "Default: one per core, up to 8.", min=0, max=256)
    coordinator: str | None = _tiles("ADDRESS", "Use a running cluster's workers.")
    key: Path | None = _tiles("FILE", "This host's key to that cluster, from `eigenwatch init`.")
    dask: str | None = _tiles("ADDRESS", "Start the workers on Dask.")
    queue_bind: str | None = _tiles("ADDRESS", "The address of this host that Dask's hosts dial.")

    def __post_init__(self) -> None:
        if self.classifier and self.function:
            raise InputError("give --classifier or --function, not both")
        if self.function and (self.labels or self.confidence or self.unlike):
            raise InputError("--function takes no --labels, and makes no --confidence or --unlike")
        if self.before and (self.function or self.confidence):
            raise InputError("--before takes no --function, and makes no --confidence")
        if not self.before and (self.before_mask or self.threshold is not None):
            raise InputError("--before-mask and --threshold need the earlier date, in --before")
        if self.threshold is not None:
            check_threshold(self.threshold)
        if self.smooth not in (None, *SMOOTH_SIZES):
            raise InputError(f"--smooth is an odd number up to {SMOOTH_SIZES[-1]}, such as 3")
        if not 0 < self.tile_timeout < math.inf:
            raise InputError("--tile-timeout is a positive number of seconds")
        if self.coordinator is not None:
            coordinators_in(self.coordinator)
        elif self.workers == 0:
            raise InputError("with --workers 0, give the --coordinator of a running cluster")

    @property
    def plugin(self) -> str | None:
        return self.classifier or self.function

    @property
    def settings(self) -> dict[str, Any]:
        """The options that saved labels also hold."""
        return {name: value for name in ("smooth", "threshold") if (value := getattr(self, name))}
