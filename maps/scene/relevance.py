"""A weight for every tile, from a raster that says how much each place matters."""

import numpy as np

from eigenwatch.maps.background import Track
from eigenwatch.maps.scene.grid import check_overlap
from eigenwatch.maps.scene.pyramid import Bytes, Pyramid, largest_of_four
from eigenwatch.maps.scene.reader import SceneReader
from eigenwatch.system.errors import InputError

_PIECE_PIXELS = 1024


def tile_weights(path: str | None, reader: SceneReader, pyramid: Pyramid, track: Track) -> Bytes:
    """A tile matters as much as its most relevant pixel. Where there is no data, nothing does."""
    if path is None:
        return np.ones(pyramid.count, np.uint8)
    relevance, size = reader.align(path), pyramid.tile_size
    check_overlap(relevance.raster, reader.grid)
    most = np.zeros(pyramid.grids[0][::-1])
    for box in track("Reading relevance", list(reader.extent.pieces(_PIECE_PIXELS // size * size))):
        (values,), present = relevance.read(box)
        values = np.where(present, values, 0)
        if values.min() < 0:
            raise InputError(f"{path} holds {values.min():g}, but relevance is 0 or more")
        for axis, length in enumerate(box.shape):
            values = np.maximum.reduceat(values, range(0, length, size), axis)
        top, left = box.top // size, box.left // size
        most[top : top + values.shape[0], left : left + values.shape[1]] = values
    if not most.any():
        raise InputError(f"{path} gives the whole scene a relevance of 0")
    planes = [np.ceil(most / most.max() * 255).astype(np.uint8)]
    while len(planes) < pyramid.levels:
        planes.append(largest_of_four(planes[-1]))
    return np.concatenate([plane.ravel() for plane in planes])
