"""The labels of a page: edits, undo, and saving before anything else happens."""

import secrets
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from eigenwatch.maps.labels.classes import Example, Labels, MapClass, class_name, with_class
from eigenwatch.maps.labels.examples import as_read_back, drawn_examples, save_labels
from eigenwatch.maps.labels.saved import SavedFile
from eigenwatch.maps.scene.grid import Georeference
from eigenwatch.system.errors import InputError

MAX_EDITABLE = 5_000
_MAX_VERTICES = 10_000
_UNDO_STEPS = 200
_MOST_TABS = 64
_CONFLICT = "another tab has since changed that, so this step is passed over"


_Steps = deque[tuple[Labels, Labels]]
"""From these labels to those. Only what differs is applied, amid other tabs' edits."""


class Editor:
    def __init__(self, labels: Labels, file: SavedFile, place: Georeference) -> None:
        self.labels, self.file, self._place = labels, file, place
        self.histories: dict[str, tuple[_Steps, _Steps]] = {}
        """For each tab, the steps that would undo its edits, and those that would redo them."""
        self.follower: Callable[[Sequence[MapClass], Sequence[MapClass]], None] = lambda *_: None
        """Told of the classes before and after each edit, which it may refuse."""
        self.fixed: Sequence[int] = ()
        """The codes of classes that cannot be renamed or removed."""
        self._saved = False

    def apply(self, edit: Any, tab: str = "") -> None:
        """An edit that cannot be made, or saved, changes nothing."""
        undo, redo = self.histories.get(tab) or (deque(maxlen=_UNDO_STEPS), deque())
        if edit == {"do": "undo"}:
            self._step(undo, redo)
        elif edit == {"do": "redo"}:
            self._step(redo, undo)
        else:
            before = self.labels
            if not self._saved:  # from now on, the map is that of the saved file
                before = replace(before, examples=as_read_back(before.examples, self._place))
            try:
                self._save(self._edited(before, edit))
            except KeyError:
                raise InputError("that class or polygon is no longer there") from None
            undo.append((self.labels, before))
            redo.clear()
        self.histories.pop(tab, None)
        self.histories[tab] = undo, redo
        if len(self.histories) > _MOST_TABS:
            del self.histories[next(iter(self.histories))]

    def _step(self, source: _Steps, target: _Steps) -> None:
        if not source:
            return
        try:
            labels = _stepped(self.labels, *source[-1])
        except InputError:
            source.pop()  # or it would bar the way to all the earlier steps
            raise InputError(_CONFLICT) from None
        self._save(labels)
        target.append(source.pop()[::-1])

    def _save(self, labels: Labels) -> None:
        self.follower(self.labels.classes, labels.classes)
        try:
            save_labels(labels, self.file)
        except InputError:
            self.follower(labels.classes, self.labels.classes)
            raise
        self.labels, self._saved = labels, True

    def _edited(self, labels: Labels, edit: Any) -> Labels:
        classes, examples = {c.code: c for c in labels.classes}, {e.id: e for e in labels.examples}
        match edit:
            case {"do": "rename_class" | "remove_class", "code": int(code)} if code in self.fixed:
                raise InputError("a change map keeps its classes unchanged and changed")
            case {"do": "add_class", "name": str(name)}:
                return replace(labels, classes=with_class(labels.classes, class_name(name)))
            case {"do": "rename_class", "code": int(code), "name": str(name)}:
                was, name = classes[code], class_name(name)
                formerly = tuple(old for old in (*was.formerly, was.name) if old != name)
                classes[code] = MapClass(code, name, was.colour, formerly)
            case {"do": "recolour_class", "code": int(code), "colour": str(colour)}:
                classes[code] = MapClass(code, classes[code].name, colour, classes[code].formerly)
            case {"do": "remove_class", "code": int(code)}:
                classes.pop(code, None)
                examples = {own: each for own, each in examples.items() if each.code != code}
            case {"do": "draw", "code": int(code), "rings": list(rings)}:
                if len(examples) >= MAX_EDITABLE:
                    raise InputError(f"the page holds up to {MAX_EDITABLE:,} polygons")
                own = secrets.token_hex(6)
                examples[own] = self._drawn(own, code, rings)
            case {"do": "reshape", "id": str(own), "rings": list(rings)}:
                examples[own] = self._drawn(own, examples[own].code, rings)
            case {"do": "relabel", "id": str(own), "code": int(code)}:
                examples[own] = replace(examples[own], code=code)
            case {"do": "erase", "id": str(own)}:
                del examples[own]
            case {"do": "smooth", "size": int(size)}:
                return replace(labels, smooth=size)
            case {"do": "threshold", "factor": int(factor) | float(factor)}:
                return replace(labels, threshold=factor)
            case _:
                raise InputError("that is not an edit")
        return replace(labels, classes=tuple(classes.values()), examples=tuple(examples.values()))

    def _drawn(self, identity: str, code: int, rings: list[Any]) -> Example:
        try:
            outline, *holes = arrays = [np.array(ring, float) for ring in rings]
            sound = all(a.shape[1:] == (2,) and (abs(a) < 1e9).all() for a in arrays)
            polygon = shapely.Polygon(outline, holes) if sound else None
        except (ValueError, TypeError, OverflowError):
            polygon = None
        if polygon is None or polygon.is_empty or sum(map(len, arrays)) > _MAX_VERTICES:
            raise InputError(f"a polygon has 3 to {_MAX_VERTICES:,} corners")
        extent = shapely.box(0, 0, self._place.width, self._place.height)
        if not polygon.envelope.intersects(extent):
            raise InputError("that polygon lies outside the scene")
        return drawn_examples([code], [polygon], [identity], self._place)[0]


def _stepped(labels: Labels, before: Labels, after: Labels) -> Labels:
    now, old, new = (
        {None: (each.smooth, each.threshold)}
        | {c.code: c for c in each.classes}
        | {e.id: e for e in each.examples}
        for each in (labels, before, after)
    )
    changed = {key for key in old | new if old.get(key) != new.get(key)}
    if any(now.get(key) != old.get(key) for key in changed):
        raise InputError(_CONFLICT)
    parts: list[Any] = [new.get(key) if key in changed else now[key] for key in now]
    parts = [part for part in parts if part is not None]
    # The order of examples decides their folds, so a part returns to where it was.
    for position, key in enumerate(new):
        if key in changed and key not in now:
            parts.insert(position, new[key])
    classes = tuple(part for part in parts if isinstance(part, MapClass))
    examples = tuple(part for part in parts if isinstance(part, Example))
    smooth, threshold = parts[0]
    return Labels(classes, examples, smooth, threshold, labels.flags)
