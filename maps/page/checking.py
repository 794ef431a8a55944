"""A page's validation points: those that it was given, or its own check, saved at every answer."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eigenwatch.maps.assessment.check import MapCheck, save_check
from eigenwatch.maps.assessment.points import Points
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.labels.geojson import SavedFile
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.system.errors import InputError


class Checker:
    def __init__(
        self,
        place: Georeference,
        file: SavedFile | None = None,
        check: MapCheck | None = None,
        given: Points | None = None,
    ) -> None:
        self.file = file
        self.check: MapCheck | None = None
        self.points = given
        """The check's points, or those that were given."""
        self.changed_s = 0.0
        """Lets a page tell which of two words about the check is the later."""
        self._place = place
        if check:
            self._take(check)

    @property
    def telling_points(self) -> Points | None:
        return self.points if self.check is None or self.check.is_telling else None

    @property
    def wants_sample(self) -> bool:
        """Until it has an answer, a sample is better drawn afresh from the latest map."""
        return self.file is not None and all(
            p.waits for p in (self.check or MapCheck((), ())).points
        )

    def save(self, check: MapCheck) -> None:
        assert self.file is not None
        save_check(check, self.file)
        self._take(check)

    def apply(self, step: Any, classes: Sequence[MapClass]) -> None:
        if self.check is None:
            raise InputError("no check has been started")
        names = {each.code: each.name for each in classes}
        match step:
            case {"do": "answer", "point": int(number), "code": int(code)} if code in names:
                self.save(self.check.with_answer(number, names[code]))
            case {"do": "skip", "point": int(number)}:
                self.save(self.check.with_answer(number, skipped=True))
            case {"do": "reopen", "point": int(number)}:
                self.save(self.check.with_answer(number))
            case {"do": "extend"}:
                self.save(self.check.extended())
            case _:
                raise InputError("that is not a step of the check")

    def follow_renames(self, before: Sequence[MapClass], after: Sequence[MapClass]) -> None:
        """Answers hold names, because a removed class's code goes to the next that is added."""
        old = {each.code: each.name for each in before}
        names = {old[c.code]: c.name for c in after if old.get(c.code, c.name) != c.name}
        if not (names and (points := self.points)):
            return
        names = _kept_apart(names, set(points.names))
        if self.check:
            self.save(self.check.renamed(names))
        else:
            self.points = replace(points, names=[names.get(name, name) for name in points.names])

    def _take(self, check: MapCheck) -> None:
        assert self.file is not None
        self.changed_s = time.time()
        self.check, self.points = check, check.as_points(str(self.file.path), self._place)


def _kept_apart(renames: dict[str, str], answers: set[str]) -> dict[str, str]:
    """Answers that merged could not be parted by an undo, so a removed class's step aside."""
    aside = {new: f"{new} (removed)" for old, new in renames.items() if {old, new} <= answers}
    back = {f"{old} (removed)": old for old in renames}
    return back | aside | renames
