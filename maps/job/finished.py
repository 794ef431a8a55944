"""The full-resolution map, read back from its tiles."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.background import Track
from eigenwatch.maps.classifiers.layers import Layers
from eigenwatch.maps.job.map_job import MapJob
from eigenwatch.maps.queue.pyramid import Box
from eigenwatch.maps.scene.areas import Areas
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.models.arrays import Matrix
from eigenwatch.system.errors import EigenwatchError


class Superseded(EigenwatchError):
    """A newer model has begun to replace the tiles."""


class FinishedMap:
    """The tiles that the job has done by now. Any thread may read them."""

    def __init__(self, job: MapJob, place: Georeference) -> None:
        self.place = place
        self.fingerprint = job.fingerprint
        self._pyramid, self._store = job.pyramid, job.store
        self._done = job.done[: job.pyramid.starts[1]].copy()
        self.failed = sum(tile < len(self._done) for tile in job.failed)

    def tiles(self, stage: str, track: Track) -> Iterator[tuple[Box, Layers]]:
        for number in track(stage, np.flatnonzero(self._done).tolist()):
            yield self._read(number)

    def areas(self, track: Track) -> Areas:
        areas = Areas(self.place)
        for box, layers in self.tiles("Measuring", track):
            areas.add(box, layers.classes)
        return areas

    def classes_at(self, places: Matrix) -> NDArray[np.int64]:
        """At rows of x and y, in pixels. 0 where there is no data, or no scene."""
        pyramid, codes = self._pyramid, np.zeros(len(places), np.int64)
        inside = np.flatnonzero(((places >= 0) & (places < (pyramid.width, pyramid.height))).all(1))
        x, y = places[inside].astype(np.int64).T
        numbers = y // pyramid.tile_size * pyramid.grids[0][0] + x // pyramid.tile_size
        for number in np.unique(numbers[self._done[numbers]]).tolist():
            (box, layers), here = self._read(number), numbers == number
            codes[inside[here]] = layers.classes[y[here] - box.top, x[here] - box.left]
        return codes

    def _read(self, number: int) -> tuple[Box, Layers]:
        box = self._pyramid.box(self._pyramid.tile(number))
        made_by, packed = self._store.get(number) or (self.fingerprint, b"")
        if made_by != self.fingerprint:
            raise Superseded("the map has changed meanwhile")
        try:
            return box, Layers.unpack(packed, box.shape)
        except ValueError as error:
            raise EigenwatchError(f"{error}: delete {self._store.path} and run again") from error
