"""What the page says of a finished map: its areas, and its assessment."""

from collections.abc import Sequence
from dataclasses import dataclass

from eigenwatch.maps.assessment.estimates import Training, assess
from eigenwatch.maps.assessment.points import Points
from eigenwatch.maps.background import Track
from eigenwatch.maps.events import Assessment, ClassArea
from eigenwatch.maps.job.finished import FinishedMap
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.scene.areas import Areas
from eigenwatch.system.errors import InputError


@dataclass(frozen=True, slots=True)
class Measures:
    areas: list[ClassArea]
    assessment: Assessment | None = None
    problem: str | None = None
    """Why the points give no assessment."""


class Measurer:
    """Reads the whole of a map once, however often the points or the names change."""

    def __init__(self) -> None:
        self._known: tuple[tuple[int, int], Areas] | None = None

    def measure(
        self,
        finished: FinishedMap,
        classes: Sequence[MapClass],
        points: Points | None,
        training: Training | None,
        track: Track,
    ) -> Measures:
        key = finished.fingerprint, finished.failed
        if self._known is None or self._known[0] != key:
            self._known = key, finished.areas(track)
        areas = self._known[1]
        return assessed(finished, areas.by_class(areas.named(classes)), points, training)


def assessed(
    finished: FinishedMap, areas: list[ClassArea], points: Points | None, training: Training | None
) -> Measures:
    if points is None:
        return Measures(areas)
    try:
        return Measures(areas, assess(points, finished.classes_at(points.places), areas, training))
    except InputError as error:
        return Measures(areas, problem=str(error))
