"""What the user asked for, checked before any work starts."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from eigenwatch.maps.assessment.report import report_paths
from eigenwatch.maps.classifiers.smoothing import SMOOTH_SIZES
from eigenwatch.maps.job.export import Outputs
from eigenwatch.maps.job.pool import PoolChoice
from eigenwatch.maps.labels.features import LabelChoice
from eigenwatch.maps.queue.messages import MapModel, Scene, TileRecipe, View
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.queue.pyramid import Pyramid
from eigenwatch.maps.scene.opening import SceneChoice
from eigenwatch.maps.training import Priors
from eigenwatch.maps.worker.scene import SceneReader
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import check_writable
from eigenwatch.system.plugins import Plugin, load_plugin


@dataclass(frozen=True, slots=True, kw_only=True)
class MapRequest:
    scene: SceneChoice
    labels: LabelChoice | None
    outputs: Outputs
    pool: PoolChoice
    is_function: bool = False
    """Whether the pool's plug-in makes whole tiles, and needs no labels."""
    priors: Priors = Priors()
    smooth: int | None = None
    """Without it, the labels say."""
    validation: LabelChoice | None = None
    out_is_default: bool = False
    tile_size: int = 256
    tile_timeout_s: float = 600
    order: Order | None = None
    focus: str | None = None
    relevance: str | None = None

    def __post_init__(self) -> None:
        if self.smooth not in (None, *SMOOTH_SIZES):
            raise InputError(f"--smooth is an odd number up to {SMOOTH_SIZES[-1]}, such as 3")
        if not 0 < self.tile_timeout_s < math.inf:
            raise InputError("--tile-timeout is a positive number of seconds")
        if self.is_function and (self.labels or len(self.outputs.by_layer()) > 1):
            raise InputError("--function takes no --labels, and makes no --confidence or --unlike")

    def check_outputs(self, reader: SceneReader) -> None:
        read = [file for source in reader.sources for file in source.raster.files]
        read += [*self.scene.rasters, reader.scene.mask, self.relevance]
        read += [each.path for each in (self.labels, self.validation) if each]
        taken = {os.path.realpath(path) for path in read if path}
        for path in (*self.outputs.by_layer().values(), *report_paths(self.outputs.classes)):
            check_writable(path)
            if os.path.realpath(path) in taken:
                raise InputError(f"{path} is already an input or another output of this map")
            taken.add(os.path.realpath(path))

    def load_plugin(self) -> Plugin | None:
        return load_plugin(self.pool.plugin) if self.pool.plugin else None

    def recipe(
        self, scene: Scene, pyramid: Pyramid, model: MapModel | None, smooth: int, extras: bool
    ) -> TileRecipe:
        method = self.pool.plugin, smooth, extras, self.tile_timeout_s
        return TileRecipe(scene, pyramid.tile_size, pyramid.levels, model, *method)

    def focus_pixel(self, pyramid: Pyramid) -> tuple[int, int] | None:
        if self.focus is None:
            return None
        try:
            x, y = (math.floor(float(part)) for part in self.focus.split(","))
        except (ValueError, OverflowError):
            raise InputError(f"--focus is COLUMN,ROW in pixels, not {self.focus!r}") from None
        if not (0 <= x < pyramid.width and 0 <= y < pyramid.height):
            size = f"{pyramid.width:,} by {pyramid.height:,} pixels"
            raise InputError(f"--focus {self.focus} lies outside the scene, which is {size}")
        return x, y

    def view(self, pyramid: Pyramid) -> View | None:
        """The nine tiles about the focus."""
        if (focus := self.focus_pixel(pyramid)) is None:
            return None
        (x, y), reach = focus, pyramid.tile_size
        return View(0, max(x - reach, 0), max(y - reach, 0), x + reach + 1, y + reach + 1)

    @property
    def name(self) -> str:
        return Path(self.scene.rasters[0]).name
