"""The files that a page starts from, and those in which it saves its labels, check and map."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import shapely

from eigenwatch.maps.assessment.check import is_saved_check, load_check, origin_of_check
from eigenwatch.maps.assessment.points import read_points
from eigenwatch.maps.background import Track, Warn
from eigenwatch.maps.job.export import Outputs
from eigenwatch.maps.labels.classes import Labels
from eigenwatch.maps.labels.files import is_label_raster, read_label_shapes
from eigenwatch.maps.labels.geojson import SavedFile
from eigenwatch.maps.labels.rasters import sample_label_raster, trace_label_raster
from eigenwatch.maps.labels.saved import is_saved_labels, load_labels, origin_of_labels
from eigenwatch.maps.page.checking import Checker
from eigenwatch.maps.page.editing import MAX_EDITABLE, Editor
from eigenwatch.maps.page.ownership import Owner, seen_from
from eigenwatch.maps.request import MapRequest
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.maps.worker.rasters import open_raster, shares_grid
from eigenwatch.maps.worker.scene import SceneReader
from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import check_writable

_GEOJSON = (".geojson", ".json")
_ORIGIN_TAG = "EIGENWATCH_ORIGIN"


class PageFiles:
    """A file that the page did not write, or wrote for another scene, is never taken by default."""

    def __init__(self, request: MapRequest, reader: SceneReader, warn: Warn) -> None:
        self._request, self._reader, self._warn = request, reader, warn
        self._place = Georeference(reader.grid)
        self._owner = Owner(reader.scene.grid)
        self._stem = Path(request.name).stem
        self._has_namesake = False

    def open_editor(self, track: Track) -> Editor:
        request, file = self._request, self._labels_file()
        imported = (
            request.labels if request.labels and Path(request.labels.path) != file.path else None
        )
        labels, folds = Labels(), None
        if request.is_function:
            pass
        elif file.path.exists():
            if imported:
                advice = f"delete it to start from {imported.path}"
                self._warn(f"continuing from the edits in {file.path}; {advice}")
            labels = load_labels(file.path, self._place, self._warn)
        elif imported and is_label_raster(imported.path):
            labels = trace_label_raster(imported.path, self._reader, track, MAX_EDITABLE)
            folds = sample_label_raster(imported.path, self._reader, track)[1]
        elif imported:
            labels = read_label_shapes(imported, self._place, self._warn)
        if len(labels.examples) > MAX_EDITABLE:
            raise InputError(f"the labels hold over {MAX_EDITABLE:,} shapes, too many to edit")
        labels = replace(labels, smooth=request.smooth or labels.smooth)
        return Editor(labels, file, self._place, folds)

    def open_checker(self) -> Checker:
        given = self._request.validation
        if given is None:
            file = self._default(Path(f"{self._stem}.check.geojson"), self._is_our_check)
        elif _is_new_geojson(path := Path(given.path)) or is_saved_check(path):
            if os.path.realpath(path) == os.path.realpath(self._labels_path):
                raise InputError(f"{path} cannot hold both the labels and the check")
            check_writable(path)
            file = self._given(path, origin_of_check)
        else:
            return Checker(self._place, given=read_points(given, self._place, self._warn))
        check = load_check(file.path, self._place) if os.path.exists(file.path) else None
        return Checker(self._place, file, check)

    def outputs(self) -> Outputs:
        """Chosen at each export, since another page may have taken the name meanwhile."""
        outputs = self._request.outputs
        if not self._request.out_is_default:
            return outputs
        path = self._owner.choose(outputs.classes, self._is_our_map)
        tags = {_ORIGIN_TAG: json.dumps(self._owner.origin(path))}
        return replace(outputs, classes=path, tags=tags)

    def _labels_file(self) -> SavedFile:
        choice = self._request.labels
        if choice is None:
            file = self._default(Path(f"{self._stem}.labels.geojson"), self._are_our_labels)
        elif _is_new_geojson(given := Path(choice.path)) or is_saved_labels(given):
            file = self._given(given, origin_of_labels)
        else:
            beside = given.parent if os.access(given.parent, os.W_OK) else Path()
            usual = beside / f"{given.stem}.edited.geojson"
            source = {"labels": seen_from(usual, choice.path), "layer": choice.layer}
            file = self._default(usual, partial(self._are_our_labels, source=source), source)
        check_writable(file.path)
        self._labels_path = file.path
        return file

    def _given(self, path: Path, origin_of: Callable[[Path], Json | None]) -> SavedFile:
        origin = origin_of(path) if os.path.exists(path) else None
        if origin and not self._owner.made(path, origin):
            self._warn(f"{path} was made for {origin.get('scene')}, and edits here will change it")
        return SavedFile(path, origin or self._owner.origin(path))

    def _default(
        self, usual: Path, is_ours: Callable[[Path], bool], source: Json | None = None
    ) -> SavedFile:
        choose = partial(self._owner.choose, usual, is_ours)
        if (path := choose()) != usual:
            self._has_namesake = True
            self._warn(f"{usual} belongs to other work, so this page uses {path}")
        return SavedFile(path, self._owner.origin(path) | (source or {}), choose)

    def _are_our_labels(self, path: Path, source: Json | None = None) -> bool:
        if not is_saved_labels(path):
            return False
        if origin := origin_of_labels(path):
            return self._owner.made(path, origin) and (source or {}).items() <= origin.items()
        # An earlier release recorded no scene, so where its shapes lie is all there is to go by.
        shapes = [each.shape for each in load_labels(path, self._place, lambda text: None).examples]
        extent = shapely.box(*self._reader.extent)
        return not shapes or bool(shapely.intersects(shapely.envelope(shapes), extent).any())

    def _is_our_check(self, path: Path) -> bool:
        return is_saved_check(path) and self._owner.made(path, origin_of_check(path))

    def _is_our_map(self, path: Path) -> bool:
        try:
            with open_raster(str(path)) as old, open_raster(self._reader.scene.grid) as grid:
                if origin := old.tags().get(_ORIGIN_TAG):
                    return self._owner.made(path, dict(json.loads(origin)))
                return not self._has_namesake and shares_grid(old, grid)
        except (ValueError, TypeError):
            return False


def _is_new_geojson(path: Path) -> bool:
    return not os.path.exists(path) and path.suffix.lower() in _GEOJSON
