"""Finished tiles as Cloud-Optimised GeoTIFFs."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio
import rasterio.shutil

from eigenwatch.maps.assessment.report import report_paths
from eigenwatch.maps.background import Track
from eigenwatch.maps.events import MapWritten
from eigenwatch.maps.job.finished import FinishedMap
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.scene.areas import Areas
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.maps.worker.rasters import Dataset, window_of
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.files import replacing

_DRAFT = {"driver": "GTiff", "count": 1, "nodata": 0, "tiled": True, "sparse_ok": True}
_DRAFT |= {"compress": "packbits", "bigtiff": "if_safer"}
_DESCRIPTIONS = ("class", "confidence (%)", "distance to the nearest class (over 100 is unlike)")


@dataclass(frozen=True, slots=True)
class Outputs:
    classes: Path
    confidence: Path | None = None
    unlike: Path | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    def by_layer(self) -> dict[int, Path]:
        paths = (self.classes, self.confidence, self.unlike)
        return {layer: path for layer, path in enumerate(paths) if path is not None}


def export(
    finished: FinishedMap, classes: Sequence[MapClass], outputs: Outputs, track: Track
) -> MapWritten:
    place, areas = finished.place, Areas(finished.place)
    wide = any(each.code > 255 for each in classes)
    with contextlib.ExitStack() as stack:
        drafts = {
            layer: stack.enter_context(
                _writing(path, place, "uint16" if wide and not layer else "uint8", layer, track)
            )
            for layer, path in outputs.by_layer().items()
        }
        for box, layers in finished.tiles("Writing", track):
            areas.add(box, layers.classes)
            for layer, draft in drafts.items():
                draft.write(layers[layer], 1, window=window_of(box))
        classes = areas.named(classes)
        _add_legend(drafts[0], classes)
        drafts[0].update_tags(**outputs.tags)
    _write_category_names(outputs.classes, classes)
    for stale in report_paths(outputs.classes):
        stale.unlink(missing_ok=True)
    return MapWritten(str(outputs.classes), areas.by_class(classes), finished.failed)


@contextlib.contextmanager
def _writing(
    path: Path, place: Georeference, dtype: str, layer: int, track: Track
) -> Iterator[Dataset]:
    """A COG can only be made as a copy of something whole."""
    with replacing(path) as finished:
        draft = finished.with_name(f"draft-{finished.name[:40]}")
        with rasterio.open(draft, "w", dtype=dtype, **_DRAFT, **place.profile) as raster:
            raster.set_band_description(1, _DESCRIPTIONS[layer])
            yield raster
        for _ in track("Compressing", [draft]):
            _copy_as_cog(draft, finished, "average" if layer else "nearest")
        # GDAL keeps statistics and overviews beside a file, and those of the old one would lie.
        for ending in (".aux.xml", ".ovr"):
            Path(f"{path}{ending}").unlink(missing_ok=True)
        if Path(f"{finished}.aux.xml").exists():  # for a CRS that GeoTIFF cannot hold
            Path(f"{finished}.aux.xml").replace(f"{path}.aux.xml")


def _copy_as_cog(draft: Path, finished: Path, resampling: str) -> None:
    options: dict[str, Any] = {"compress": "deflate", "level": 4, "bigtiff": "if_safer"}
    try:
        rasterio.shutil.copy(draft, finished, "COG", overview_resampling=resampling, **options)
    except Exception as error:  # GDAL's own error classes are private
        raise EigenwatchError(f"cannot write {finished.name}: {error}") from error


def _add_legend(raster: Dataset, classes: Sequence[MapClass]) -> None:
    colours = {each.code: (*bytes.fromhex(each.colour[1:]), 255) for each in classes}
    raster.write_colormap(1, {0: (0, 0, 0, 0), **colours})
    raster.update_tags(1, **{f"CLASS_{each.code}": each.name for each in classes})


def _write_category_names(path: Path, classes: Sequence[MapClass]) -> None:
    """GeoTIFF has no place for the names in a legend, so a GIS looks for them in this file."""
    beside = Path(f"{path}.aux.xml")
    root = ElementTree.parse(beside).getroot() if beside.exists() else None
    root = ElementTree.Element("PAMDataset") if root is None else root
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    names = {each.code: each.name for each in classes}
    for code in range(max(names, default=0) + 1):
        ElementTree.SubElement(categories, "Category").text = names.get(code, "")
    with replacing(beside) as draft:
        ElementTree.ElementTree(root).write(draft, "utf-8")
