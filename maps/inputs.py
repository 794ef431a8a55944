"""All that a map starts from, opened and checked before any tile is made."""

import contextlib
import hashlib
import math
import os
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from eigenwatch.maps.assessment.estimates import report_paths
from eigenwatch.maps.background import Warn
from eigenwatch.maps.classifiers.change import ChangeModel
from eigenwatch.maps.classifiers.gaussian import MAX_BANDS
from eigenwatch.maps.classifiers.training import Trainer
from eigenwatch.maps.labels.features import FeatureFile
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.queue.messages import RasterBands, Scene
from eigenwatch.maps.scene.grid import Dataset, both_placed, check_overlap, in_other
from eigenwatch.maps.scene.pyramid import Box, Pyramid
from eigenwatch.maps.scene.rasters import Aligned, open_raster
from eigenwatch.maps.scene.reader import SceneReader
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import check_writable, stamp_of
from eigenwatch.system.plugins import load_plugin

_PATCHES = 256
_LIST = r"\d{1,6}(-\d{1,6})?(,\s*\d{1,6}(-\d{1,6})?)*"
_FINER_AREA = 2
"""A raster is finer than the grid if this many of its pixels fit in one of the grid's."""


class MapInputs:
    def __init__(self, rasters: Sequence[str], options: MapOptions) -> None:
        self.rasters, self.options = rasters, options
        self.warnings: list[str] = []
        """Told only once the input has passed every check, so that a refusal stays one line."""
        self.warn = self.warnings.append
        plugin = load_plugin(options.plugin) if options.plugin else None
        self.trainer = Trainer(options.priors, plugin, bool(options.before))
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


def open_scene(rasters: Sequence[str], options: MapOptions, warn: Warn) -> SceneReader:
    """With `--before`, the earlier date's bands follow the later date's."""
    masks = _split_mask(options.mask), _split_mask(options.before_mask)
    masking = [mask for mask, _ in masks if mask]
    # A wildcard over a download also catches its cloud band.
    dates = [
        [path for path in map(_absolute, named) if path not in masking]
        for named in (rasters, options.before)
        if named
    ]
    if not all(dates):
        raise InputError("there is no raster to map besides the mask")
    with contextlib.ExitStack() as stack:
        opened = {p: stack.enter_context(_open_checked(p)) for p in chain(*dates, masking)}
        grid = opened[dates[0][0]]
        by_date = [_sources([(p, opened[p]) for p in paths], options.bands) for paths in dates]
        sources = tuple(chain(*by_date))
        used = [opened[path] for path in dict.fromkeys(source.path for source in sources)]
        for raster in used:
            check_overlap(raster, grid, warn)
        _check_resolution(used, grid, warn)
        for mask, bits in masks:
            if mask:
                check_overlap(opened[mask], grid, warn)
                _check_bits(opened[mask], bits)
        if not masking:
            _check_collars(used, options.nodata is not None, warn)
        stamps = [stamp_of(f) for path, raster in opened.items() for f in (path, *raster.files)]
    # NaN and infinity are never data in any case.
    nodata = options.nodata if math.isfinite(options.nodata or 0) else None
    size = grid.width, grid.height
    reader = SceneReader(Scene(dates[0][0], *size, sources, "", nodata, *masks[0], None, *masks[1]))
    if options.before:
        _check_dates(reader.sources[: len(by_date[0])], reader.sources[len(by_date[0]) :], warn)
    if reader.bands > MAX_BANDS:
        raise InputError(
            f"{reader.bands} bands are too many: choose up to {MAX_BANDS} with --bands"
        )
    # Tiles that an earlier release made from the stored values must not be resumed.
    stamps += ["decoded" for source in reader.sources if source.is_encoded]
    stamp = hashlib.sha256(os.fsencode("\n".join(stamps))).hexdigest()
    reader.scene = reader.scene.replace(stamp=stamp)
    return reader


def _absolute(path: str) -> str:
    """Workers run in other folders. A URL or one of GDAL's own names stays as it is."""
    return os.path.abspath(path) if os.path.exists(path) else path


def _open_checked(path: str) -> Dataset:
    raster = open_raster(path)
    if not raster.count:
        example = f", such as {raster.subdatasets[0]}" if raster.subdatasets else ""
        raise InputError(f"{path} has no bands of its own: name one of its parts{example}")
    if raster.transform.is_degenerate:
        raise InputError(f"{path} has pixels of no size: correct its georeferencing")
    if any("complex" in kind for kind in raster.dtypes):
        raise InputError(f"{path} holds complex numbers: map their amplitude")
    return raster


def _check_dates(after: list[Aligned], before: list[Aligned], warn: Warn) -> None:
    counts = [sum(len(source.channels) for source in date) for date in (after, before)]
    if counts[0] != counts[1]:
        raise InputError(
            f"the later date has {counts[0]} bands and the earlier has {counts[1]}: "
            "choose as many of each with --bands, or repeat --before for each file"
        )
    if not 1 / _FINER_AREA < _pixels_in_one(before[0].raster, after[0].raster) < _FINER_AREA:
        warn("the dates' pixels differ in size, so edges may show as change: average the finer")


def _check_resolution(rasters: list[Dataset], grid: Dataset, warn: Warn) -> None:
    """A wildcard over a Sentinel-2 download puts a 60 m band first."""
    finer = {raster.name: _pixels_in_one(raster, grid) for raster in rasters}
    if sum(pixels >= _FINER_AREA for pixels in finer.values()) > len(finer) / 2:
        warn(
            f"the map takes the grid of {grid.name}, which is coarser than most of its bands: "
            f"for the finest grid, name {max(finer, key=finer.__getitem__)} first"
        )


def _pixels_in_one(raster: Dataset, grid: Dataset) -> float:
    """How many of the raster's pixels fit in the grid's middle one."""
    if not both_placed(raster, grid):
        return 1
    corners = np.array([(0, 0), (1, 0), (0, 1)]) + np.array([grid.width, grid.height]) / 2
    origin, *ends = in_other(corners, grid, raster)
    (a, b), (c, d) = ends - origin
    return round(float(np.nan_to_num(abs(a * d - b * c))), 3)


def _check_collars(rasters: list[Dataset], has_nodata: bool, warn: Warn) -> None:
    """Lossy compression shifts values, so pixels near the edge of the data lose their mark."""
    for raster in rasters:
        masked = MaskFlags.per_dataset in raster.mask_flag_enums[0]
        if (has_nodata or raster.nodata is not None) and not masked and _is_lossy(raster):
            warn(
                f"{raster.name} has lossy compression, which blurs its nodata value: pixels just "
                "outside the data may be mapped as the darkest class. Leave them out with --mask"
            )
            return


def _is_lossy(raster: Dataset) -> bool:
    if raster.driver == "VRT" and len(raster.files) > 1:
        with contextlib.suppress(InputError), open_raster(raster.files[1]) as first_source:
            return first_source.driver != "VRT" and _is_lossy(first_source)
    structure = raster.tags(ns="IMAGE_STRUCTURE")
    if reversibility := structure.get("COMPRESSION_REVERSIBILITY"):
        return bool(reversibility.startswith("LOSSY"))
    return any(kind in structure.get("COMPRESSION", "") for kind in ("JPEG", "WEBP"))


def _sources(rasters: list[tuple[str, Dataset]], listed: str | None) -> tuple[RasterBands, ...]:
    alphas = {path: _alpha_band(raster) for path, raster in rasters}
    every = [(path, band) for path, raster in rasters for band in raster.indexes]
    if listed is None:
        chosen = [(path, band) for path, band in every if band != alphas[path]]
    elif (numbers := _numbers(listed)) and min(numbers) >= 1 and max(numbers) <= len(every):
        chosen = [every[number - 1] for number in dict.fromkeys(numbers)]
    else:
        raise InputError(f"--bands takes numbers from 1 to {len(every)}, not {listed!r}")
    sources: list[RasterBands] = []
    for path, band in chosen:
        earlier = sources.pop().bands if sources and sources[-1].path == path else ()
        alpha = 0 if (path, alphas[path]) in chosen else alphas[path]
        sources.append(RasterBands(path, (*earlier, band), alpha))
    return tuple(sources)


def _alpha_band(raster: Dataset) -> int:
    """GDAL tags the fourth of four byte bands as alpha, even when it is near infrared."""
    if ColorInterp.alpha not in raster.colorinterp or raster.count == 1:
        return 0
    band: int = raster.colorinterp.index(ColorInterp.alpha) + 1
    x, y = raster.width // 2, raster.height // 2
    middle = Box(x, y, x, y).grown(256).within(Box(0, 0, raster.width, raster.height))
    with contextlib.closing(Aligned(raster.name, raster, (band,))) as alpha:
        (values,), _ = alpha.read(middle)
    partly_clear = (values > 0) & (values < values.max())
    return 0 if partly_clear.sum() > np.count_nonzero(values) / 2 else band


def _split_mask(mask: str | None) -> tuple[str | None, int]:
    if mask is None:
        return None, 0
    path, _, listed = mask.rpartition(":")
    if os.path.exists(mask) or not path or not (_numbers(listed) or os.path.exists(path)):
        return _absolute(mask), 0
    if not (bits := _numbers(listed)) or max(bits) > 62:
        raise InputError(f"the bits of --mask are a list like 0,3-5, not {listed!r}")
    return _absolute(path), sum(1 << bit for bit in set(bits))


def _check_bits(mask: Dataset, bits: int) -> None:
    kind = np.dtype(mask.dtypes[0])
    if bits and (kind.kind == "f" or bits.bit_length() > 8 * kind.itemsize):
        raise InputError(f"{mask.name} holds {kind}, which has no bit {bits.bit_length() - 1}")


def _numbers(listed: str) -> list[int]:
    """Those of `1,4-6`, or none if it is not such a list."""
    if not re.fullmatch(_LIST, listed.strip()):
        return []
    spans = [[int(end) for end in part.split("-")] for part in listed.split(",")]
    if any(span[0] > span[-1] for span in spans):
        return []
    return [number for span in spans for number in range(span[0], span[-1] + 1)]
