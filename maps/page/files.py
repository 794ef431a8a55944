"""The files that a page starts from, and those in which it saves its labels, check and map.

Default names come from a raster's name, which many scenes share. So a file records its origin: the
path of its scene's first raster, and a digest by which that is known once it has moved.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import shapely

from eigenwatch.maps.assessment.check import Check
from eigenwatch.maps.assessment.points import read_points
from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.labels.classes import CHANGE_CLASSES, Labels, as_kinds_of_change
from eigenwatch.maps.labels.examples import read_labels
from eigenwatch.maps.labels.features import FeatureFile
from eigenwatch.maps.labels.saved import SAVED_CHECK, SAVED_LABELS, SavedFile, SavedKind
from eigenwatch.maps.page.editing import MAX_EDITABLE, Editor
from eigenwatch.maps.scene.grid import shares_grid
from eigenwatch.maps.scene.rasters import open_raster
from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import check_writable

_GEOJSON = (".geojson", ".json")
_ORIGIN_TAG = "EIGENWATCH_ORIGIN"
_DIGEST_BYTES = 1 << 18
_MOST_NAMESAKES = 1_000


class PageFiles:
    """A file that the page did not write, or wrote for another scene, is never taken by default."""

    def __init__(self, inputs: MapInputs) -> None:
        self._inputs, self._raster = inputs, inputs.scene.grid
        self._digest, self._stem = _digest(self._raster), inputs.stem
        before = inputs.options.before
        self._before = before and (_digest(before[0]) or _seen_from(Path(), before[0]))
        self._has_namesake = False
        self.label_raster: str | None = None
        """Too long a read to wait for, so the editor starts without its labels."""
        self.editor = self._open_editor(self._labels_file())
        self.check = self._open_check()
        self.editor.follower = self.check.follow_renames

    def outputs(self) -> tuple[dict[int, Path], Json]:
        """With the map's tags. Chosen at each export, as another page may have taken the name."""
        outputs = self._inputs.outputs
        if self._inputs.options.out:
            return outputs, {}
        path = self._choose(outputs[0], self._is_our_map)
        return outputs | {0: path}, {_ORIGIN_TAG: json.dumps(self._origin(path))}

    def _labels_file(self) -> SavedFile:
        given = self._inputs.labels
        if given is None:
            return self._default(SAVED_LABELS, Path(f"{self._stem}.labels.geojson"), {})
        if file := self._given(SAVED_LABELS, path := Path(given.path)):
            return file
        beside = path.parent if os.access(path.parent, os.W_OK) else Path()
        usual = beside / f"{path.stem}.edited.geojson"
        source = {"labels": _seen_from(usual, given.path), "layer": given.layer}
        return self._default(SAVED_LABELS, usual, source)

    def _open_editor(self, file: SavedFile) -> Editor:
        inputs, given = self._inputs, self._inputs.labels
        check_writable(file.path)
        imported = given if given and Path(given.path) != file.path else None
        labels = Labels()
        if file.path.exists() and not inputs.options.function:
            if imported:
                advice = f"delete it to start from {imported.path}"
                inputs.warn(f"continuing from the edits in {file.path}; {advice}")
            labels = read_labels(FeatureFile(str(file.path)), inputs.place, inputs.warn)
        elif imported and imported.is_raster():
            self.label_raster = imported.path
        elif imported:
            labels = read_labels(imported, inputs.place, inputs.warn)
        if len(labels.examples) > MAX_EDITABLE:
            raise InputError(f"the labels hold over {MAX_EDITABLE:,} shapes, too many to edit")
        labels = as_kinds_of_change(labels) if inputs.change else labels
        flags = inputs.options.settings
        for name, value in flags.items():
            if value != labels.flags.get(name):
                labels = replace(labels, **{name: value})
            elif value != (chosen := getattr(labels, name)):
                inputs.warn(f"--{name} stays at {chosen:g}, as it was last set in the page")
        editor = Editor(replace(labels, flags=flags), file, inputs.place)
        editor.fixed = [each.code for each in CHANGE_CLASSES if inputs.change]
        return editor

    def _open_check(self) -> Check:
        given, place = self._inputs.validation, self._inputs.place
        if given is None:
            return Check(place, self._default(SAVED_CHECK, Path(f"{self._stem}.check.geojson"), {}))
        if (file := self._given(SAVED_CHECK, Path(given.path))) is None:
            return Check(place, None, read_points(given, place, self._inputs.warn))
        if os.path.realpath(file.path) == os.path.realpath(self.editor.file.path):
            raise InputError(f"{file.path} cannot hold both the labels and the check")
        check_writable(file.path)
        return Check(place, file)

    def _given(self, kind: SavedKind, path: Path) -> SavedFile | None:
        """None unless the page saved this file, or can make it."""
        is_new = not os.path.exists(path) and path.suffix.lower() in _GEOJSON
        if not (is_new or kind.is_kind_of(path)):
            return None
        origin = {} if is_new else kind.origin(path)
        if origin and not self._made(path, origin):
            scene = origin.get("scene")
            self._inputs.warn(f"{path} was made for {scene}, and edits here will change it")
        return SavedFile(kind, path, origin or self._origin(path))

    def _default(self, kind: SavedKind, usual: Path, source: Json) -> SavedFile:
        choose = partial(self._choose, usual, partial(self._is_ours, kind, source))
        if (path := choose()) != usual:
            self._has_namesake = True
            self._inputs.warn(f"{usual} belongs to other work, so this page uses {path}")
        return SavedFile(kind, path, self._origin(path) | source, choose)

    def _choose(self, usual: Path, is_ours: Callable[[Path], bool]) -> Path:
        """The file that is ours already, or else the first free name."""
        folder = "".join(c for c in Path(self._raster).parent.name[:40] if c.isalnum() or c in "-_")
        starts = ["", f"{folder or 1}-", *(f"{folder}-{n}-" for n in range(2, _MOST_NAMESAKES))]
        names = [usual.with_name(start + usual.name) for start in starts]
        taken = [name for name in names if os.path.lexists(name)]
        free = (name for name in names if name not in taken)
        if chosen := next(filter(is_ours, taken), None) or next(free, None):
            return chosen
        raise InputError(f"{len(taken):,} other scenes have files like {usual}: use another folder")

    def _is_ours(self, kind: SavedKind, source: Json, path: Path) -> bool:
        if not kind.is_kind_of(path):
            return False
        if origin := kind.origin(path):
            return self._made(path, origin) and source.items() <= origin.items()
        # An earlier release recorded no scene, so where its shapes lie is all there is to go by.
        labels = read_labels(FeatureFile(str(path)), self._inputs.place, lambda text: None)
        extent = shapely.box(*self._inputs.reader.extent)
        return not labels.examples or any(
            e.shape.envelope.intersects(extent) for e in labels.examples
        )

    def _is_our_map(self, path: Path) -> bool:
        try:
            with open_raster(str(path)) as old, open_raster(self._raster) as grid:
                if origin := old.tags().get(_ORIGIN_TAG):
                    return self._made(path, dict(json.loads(origin)))
                return not self._has_namesake and shares_grid(old, grid)
        except (ValueError, TypeError):
            return False

    def _origin(self, file: Path) -> Json:
        origin = {"scene": _seen_from(file, self._raster), "digest": self._digest}
        return origin | ({"before": self._before} if self._before else {})

    def _made(self, file: Path, origin: Json) -> bool:
        if origin.get("before") != self._before:
            return False
        recorded = str(origin.get("scene"))
        if recorded == _seen_from(file, self._raster):
            return True
        there = file.parent / recorded
        if os.path.exists(there):
            return os.path.exists(self._raster) and os.path.samefile(there, self._raster)
        return self._digest is not None and origin.get("digest") == self._digest


def _seen_from(file: Path, other: str) -> str:
    """Relative, so that a project's folder can move. A URL loses what may be a secret."""
    if not os.path.exists(other):
        return hashlib.sha256(os.fsencode(other.partition("?")[0])).hexdigest()[:16]
    return os.path.relpath(other, os.path.realpath(file.parent))


def _digest(path: str) -> str | None:
    """Of the size and three parts, which is quick however large the file is."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        starts = 0, size // 2, max(size - _DIGEST_BYTES, 0)
        parts = [os.pread(file.fileno(), _DIGEST_BYTES, start) for start in starts]
        return hashlib.sha256(b"%d %b" % (size, b"".join(parts))).hexdigest()[:16]
    return None
