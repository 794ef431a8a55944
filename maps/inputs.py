"""All that a map starts from, opened and checked before any tile is made."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from eigenwatch.maps.assessment.estimates import report_paths
from eigenwatch.maps.classifiers.change import ChangeModel
from eigenwatch.maps.classifiers.training import Trainer
from eigenwatch.maps.labels.features import FeatureFile
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.scene.opening import open_scene
from eigenwatch.maps.scene.pyramid import Pyramid
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import check_writable
from eigenwatch.system.plugins import load_plugin

_PATCHES = 256


class MapInputs:
    def __init__(self, rasters: Sequence[str], options: MapOptions) -> None:
        self.rasters, self.options = rasters, options
        self.warnings: list[str] = []
        """Told only once the input has passed every check, so that a refusal stays one line."""
        self.warn = self.warnings.append
        plugin = load_plugin(options.plugin) if options.plugin else None
        self.trainer = Trainer(options.priors, plugin)
        self.labels = FeatureFile.named_in(options, "label", options.labels)
        self.validation = FeatureFile.named_in(options, "validation", options.validation)
        dates = rasters[0], *(options.before or ())[:1]
        self.stem = ".since.".join(Path(date).stem for date in dates)
        """What default file names begin with."""
        out = options.out or Path(f"{self.stem}.map.tif")
        layers = enumerate((out, options.confidence, options.unlike))
        self.outputs = {layer: path for layer, path in layers if path}
        self.reader = open_scene(rasters, options, self.warn)
        self.scene, self.place = self.reader.scene, self.reader.place
        size = self.scene.width, self.scene.height, options.tile_size
        self.pyramid = Pyramid.whole(*size) if options.serve else Pyramid(*size)
        self.focus = None if options.focus is None else _pixel(options.focus, self.pyramid)
        self._check_outputs()
        self.change = ChangeModel.fit(self.reader.patches(_PATCHES)) if options.before else None

    def close(self) -> None:
        self.reader.close()

    def _check_outputs(self) -> None:
        read = [file for source in self.reader.sources for file in source.raster.files]
        read += *self.rasters, self.scene.mask, self.scene.before_mask, self.options.relevance
        read += self.options.labels, self.options.validation
        taken = {os.path.realpath(path) for path in read if path}
        for path in (*self.outputs.values(), *report_paths(self.outputs[0])):
            check_writable(path)
            if os.path.realpath(path) in taken:
                raise InputError(f"{path} is already an input or another output of this map")
            taken.add(os.path.realpath(path))


def _pixel(focus: str, pyramid: Pyramid) -> tuple[int, int]:
    try:
        x, y = (math.floor(float(part)) for part in focus.split(","))
    except (ValueError, OverflowError):
        raise InputError(f"--focus is COLUMN,ROW in pixels, not {focus!r}") from None
    if not (0 <= x < pyramid.width and 0 <= y < pyramid.height):
        size = f"{pyramid.width:,} by {pyramid.height:,} pixels"
        raise InputError(f"--focus {focus} lies outside the scene, which is {size}")
    return x, y
