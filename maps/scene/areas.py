"""The area of each class on the ground, which in most projections varies from pixel to pixel."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from eigenwatch.maps.classifiers.layers import Codes
from eigenwatch.maps.events import ClassArea
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.scene.grid import Georeference
from eigenwatch.maps.scene.pyramid import Box
from eigenwatch.models.arrays import Matrix, Vector

_EQUATOR_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 0.00669437999014
_PROBE_ROWS, _PROBE_COLUMNS = 129, 17


class Areas:
    def __init__(self, place: Georeference) -> None:
        self._pixels: Counter[int] = Counter()
        self._areas: dict[int, float] = defaultdict(float)
        self._rows = np.linspace(0.5, place.height - 0.5, _PROBE_ROWS)
        self._columns = np.linspace(0.5, place.width - 0.5, _PROBE_COLUMNS)
        self._pixel_areas = self._probe(place) if place.on_earth else None

    def add(self, box: Box, classes: Codes) -> None:
        counts, by_row = np.bincount(classes.ravel()), self.of_rows(box)
        if np.ptp(by_row) < 1e-4 * by_row.max():
            areas = counts * by_row.mean()
        else:
            areas = np.bincount(classes.ravel(), np.repeat(by_row, classes.shape[1]))
        for code in (np.flatnonzero(counts[1:]) + 1).tolist():
            self._pixels[code] += int(counts[code])
            self._areas[code] += float(areas[code])

    def of_rows(self, box: Box) -> Vector:
        """The area of a pixel in each row of the box: in square metres, or else 1."""
        if self._pixel_areas is None:
            return np.ones(box.shape[0])
        across = np.interp((box.left + box.right) / 2, self._columns, range(_PROBE_COLUMNS))
        left = min(int(across), _PROBE_COLUMNS - 2)
        column = self._pixel_areas[:, left : left + 2] @ (1 - across + left, across - left)
        by_row: Vector = np.interp(np.arange(box.top, box.bottom) + 0.5, self._rows, column)
        return by_row

    def by_class(self, classes: Sequence[MapClass]) -> list[ClassArea]:
        """With no `classes`, those that occur are named by their codes."""
        names = {c.code: c.name for c in classes} or {c: str(c) for c in sorted(self._pixels)}
        hectares = {} if self._pixel_areas is None else {c: self._areas[c] / 1e4 for c in names}
        return [ClassArea(c, name, self._pixels[c], hectares.get(c)) for c, name in names.items()]

    def _probe(self, place: Georeference) -> Matrix:
        """The area of a pixel, on a coarse grid over the scene."""
        centres = np.stack(np.meshgrid(self._columns, self._rows), axis=-1).reshape(-1, 2)
        across, down = (
            _in_space(place.to_ground(centres + half)) - _in_space(place.to_ground(centres - half))
            for half in np.eye(2) / 2
        )
        areas: Matrix = np.nan_to_num(np.linalg.norm(np.cross(across, down), axis=1))
        return areas.reshape(_PROBE_ROWS, _PROBE_COLUMNS)


def _in_space(degrees: Matrix) -> Matrix:
    """Metres from the centre of the WGS 84 ellipsoid."""
    longitude, latitude = np.radians(degrees).T
    radius = _EQUATOR_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    from_axis, north = radius * np.cos(latitude), radius * np.sin(latitude)
    east = from_axis * np.sin(longitude)
    return np.column_stack(
        (from_axis * np.cos(longitude), east, (1 - _ECCENTRICITY_SQUARED) * north)
    )
