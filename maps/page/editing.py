"""The labels of a page: edits, undo, and saving before anything else happens."""

import secrets
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely
from msgspec.structs import asdict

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


_Step = tuple[Labels, Labels]
"""From these labels to those. Only what differs is applied, amid other tabs' edits."""


@dataclass(slots=True)
class UndoHistory:
    """The steps that would undo, and redo, the edits of one tab."""

    undo: deque[_Step] = field(default_factory=lambda: deque(maxlen=_UNDO_STEPS))
    redo: deque[_Step] = field(default_factory=deque)


class Editor:
    def __init__(self, labels: Labels, file: SavedFile, place: Georeference) -> None:
        self.labels = labels
        self.file = file
        self.histories: dict[str, UndoHistory] = {}
        self.follower: Callable[[Sequence[MapClass], Sequence[MapClass]], None] = lambda *_: None
        """Told of the classes before and after each edit, which it may refuse."""
        self.fixed: Sequence[int] = ()
        """The codes of classes that cannot be renamed or removed."""
        self._place = place
        self._saved = False

    def apply(self, edit: Any, tab: str = "") -> None:
        """An edit that cannot be made, or saved, changes nothing."""
        history = self.histories.get(tab) or UndoHistory()
        if edit == {"do": "undo"}:
            self._step(history.undo, history.redo)
        elif edit == {"do": "redo"}:
            self._step(history.redo, history.undo)
        else:
            before = self.labels
            if not self._saved:  # from now on, the map is that of the saved file
                before = replace(before, examples=as_read_back(before.examples, self._place))
            self._save(self._edited(before, edit))
            history.undo.append((self.labels, before))
            history.redo.clear()
        self.histories.pop(tab, None)
        self.histories[tab] = history
        if len(self.histories) > _MOST_TABS:
            del self.histories[next(iter(self.histories))]

    def _step(self, source: deque[_Step], target: deque[_Step]) -> None:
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
        classes, examples = labels.classes, labels.examples
        match edit:
            case {"do": "rename_class" | "remove_class", "code": int(code)} if code in self.fixed:
                raise InputError("a change map keeps its classes unchanged and changed")
            case {"do": "add_class", "name": str(name)}:
                classes = with_class(classes, class_name(name))
            case {"do": "rename_class", "code": int(code), "name": str(name)}:
                was = [old for c in classes if c.code == code for old in (*c.formerly, c.name)]
                formerly = tuple(old for old in was if old != class_name(name))
                classes = _changed(classes, code, name=class_name(name), formerly=formerly)
            case {"do": "recolour_class", "code": int(code), "colour": str(colour)}:
                classes = _changed(classes, code, colour=colour)
            case {"do": "remove_class", "code": int(code)}:
                classes = tuple(each for each in classes if each.code != code)
                examples = tuple(each for each in examples if each.code != code)
            case {"do": "draw", "code": int(code), "rings": list(rings)}:
                if len(examples) >= MAX_EDITABLE:
                    raise InputError(f"the page holds up to {MAX_EDITABLE:,} polygons")
                examples = (*examples, self._drawn(secrets.token_hex(6), code, rings))
            case {"do": "reshape", "id": str(identity), "rings": list(rings)}:
                code = _find(examples, identity).code
                examples = _with(examples, self._drawn(identity, code, rings))
            case {"do": "relabel", "id": str(identity), "code": int(code)}:
                examples = _with(examples, replace(_find(examples, identity), code=code))
            case {"do": "erase", "id": str(identity)}:
                erased = _find(examples, identity)
                examples = tuple(each for each in examples if each is not erased)
            case {"do": "smooth", "size": int(size)}:
                return replace(labels, smooth=size)
            case {"do": "threshold", "factor": int(factor) | float(factor)}:
                return replace(labels, threshold=factor)
            case _:
                raise InputError("that is not an edit")
        return replace(labels, classes=classes, examples=examples)

    def _drawn(self, identity: str, code: int, rings: list[Any]) -> Example:
        try:
            outline, *holes = arrays = [np.array(ring, float) for ring in rings]
            sound = all(a.shape[1:] == (2,) and (abs(a) < 1e9).all() for a in arrays)
            polygon = shapely.Polygon(outline, holes) if sound else None
        except (ValueError, TypeError, OverflowError):
            polygon = None
        if polygon is None or polygon.is_empty or sum(map(len, arrays)) > _MAX_VERTICES:
            raise InputError(f"a polygon has 3 to {_MAX_VERTICES:,} corners")
        if not polygon.envelope.intersects(
            shapely.box(0, 0, self._place.width, self._place.height)
        ):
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


def _changed(classes: tuple[MapClass, ...], code: int, **changes: Any) -> tuple[MapClass, ...]:
    if all(each.code != code for each in classes):
        raise InputError("that class is no longer there")
    return tuple(MapClass(**asdict(c) | changes) if c.code == code else c for c in classes)


def _find(examples: tuple[Example, ...], identity: str) -> Example:
    for example in examples:
        if example.id == identity:
            return example
    raise InputError("that polygon is no longer there")


def _with(examples: tuple[Example, ...], changed: Example) -> tuple[Example, ...]:
    return tuple(changed if each.id == changed.id else each for each in examples)
