"""Finished tiles as Cloud-Optimised GeoTIFFs."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

import rasterio
import rasterio.shutil

from eigenwatch.maps.assessment.estimates import report_paths
from eigenwatch.maps.background import Track
from eigenwatch.maps.events import MapWritten
from eigenwatch.maps.labels.classes import MapClass, coloured
from eigenwatch.maps.output.job import FinishedMap
from eigenwatch.maps.scene.areas import Areas
from eigenwatch.maps.scene.grid import Dataset, Georeference
from eigenwatch.maps.scene.rasters import window_of
from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.files import replacing

_DRAFT = {"driver": "GTiff", "count": 1, "nodata": 0, "tiled": True, "sparse_ok": True}
_DRAFT |= {"compress": "packbits", "bigtiff": "if_safer"}
_COG = {"compress": "deflate", "level": 4, "bigtiff": "if_safer", "num_threads": "all_cpus"}
_DESCRIPTIONS = ("class", "confidence (%)", "distance to the nearest class (over 100 is unlike)")


def export(
    finished: FinishedMap,
    classes: Sequence[MapClass],
    paths: dict[int, Path],
    tags: Json,
    track: Track,
) -> MapWritten:
    """`paths` are by the number of the layer. The classes' file gets the `tags`."""
    place, areas, out = finished.place, Areas(finished.place), paths[0]
    kinds = "uint16" if any(each.code > 255 for each in classes) else "uint8", "uint8", "uint8"
    with contextlib.ExitStack() as stack:
        drafts = {
            layer: stack.enter_context(_writing(path, place, kinds[layer], layer, track))
            for layer, path in paths.items()
        }
        for box, layers in finished.tiles("Writing", track):
            areas.add(box, layers.classes)
            for layer, draft in drafts.items():
                draft.write(layers[layer], 1, window=window_of(box))
        measured = areas.by_class(classes)
        classes = classes or coloured((each.code, each.name) for each in measured)
        colours = {each.code: (*bytes.fromhex(each.colour[1:]), 255) for each in classes}
        drafts[0].write_colormap(1, {0: (0, 0, 0, 0), **colours})
        drafts[0].update_tags(1, **{f"CLASS_{each.code}": each.name for each in classes})
        drafts[0].update_tags(**tags)
    _write_category_names(out, {each.code: each.name for each in classes})
    for stale in report_paths(out):
        stale.unlink(missing_ok=True)
    return MapWritten(str(out), measured, finished.failed)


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
            resampling = "average" if layer else "nearest"
            try:
                with rasterio.Env(COG_TMP_COMPRESSION="PACKBITS"):  # far quicker than GDAL's choice
                    rasterio.shutil.copy(
                        draft, finished, "COG", overview_resampling=resampling, **_COG
                    )
            except Exception as error:  # GDAL's own error classes are private
                raise EigenwatchError(f"cannot write {path.name}: {error}") from error
        # GDAL keeps statistics and overviews beside a file, and those of the old one would lie.
        for ending in (".aux.xml", ".ovr"):
            Path(f"{path}{ending}").unlink(missing_ok=True)
        if Path(f"{finished}.aux.xml").exists():  # for a CRS that GeoTIFF cannot hold
            Path(f"{finished}.aux.xml").replace(f"{path}.aux.xml")


def _write_category_names(path: Path, names: dict[int, str]) -> None:
    """GeoTIFF has no place for the names in a legend, so a GIS looks for them in this file."""
    beside = Path(f"{path}.aux.xml")
    root = ElementTree.fromstring(beside.read_bytes() if beside.exists() else "<PAMDataset/>")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    for code in range(max(names, default=0) + 1):
        ElementTree.SubElement(categories, "Category").text = names.get(code, "")
    with replacing(beside) as draft:
        ElementTree.ElementTree(root).write(draft, "utf-8")
