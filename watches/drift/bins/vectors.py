"""A vector's bins: the k-means cells of the reference, and one for what is far from them all."""

import json
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins.codes import MISSING, Column, encode

Points = NDArray[np.float32]

MAX_LENGTH = 4_096
FAR, FAULTS = "far", ("wrong length", "not finite")
OUTSIDE_CELLS = FAR, "small norm", "large norm", *FAULTS
"""The bins that follow the cells."""

_CHUNK_ROWS = 1_024


class Cells(Record, tag="cells", dict=True):
    """The centres are offsets from `origin`, at one byte a value, so that they travel light."""

    origin: bytes
    steps: tuple[float, ...]
    offsets: bytes
    far: float
    """The squared distance from the nearest centre, beyond which a vector is in no cell."""
    norms: tuple[float, ...] = ()
    """If the cells are of directions: the least and the greatest usual norm."""
    damping: bytes = b""
    """Axes along which vectors are shrunk before they meet the cells, by their squared norms."""

    def __post_init__(self) -> None:
        if len(self.origin) % 4 or not 0 < len(self.offsets) == len(self.steps) * self.length:
            raise InputError("the cells' centres do not match their length")
        if len(self.norms) not in (0, 2) or len(self.damping) % len(self.origin):
            raise InputError("the cells' space does not match their length")

    @property
    def length(self) -> int:
        return len(self.origin) // 4

    def encode(self, column: Column) -> Vector:
        """The number of each cell's bin, or the code of a gap."""
        vectors = list(map(as_vector, column))
        fitting = np.array([v is not None and v.shape == (self.length,) for v in vectors], bool)
        codes = np.full(len(vectors), float(self._bin(FAULTS[0])))
        others = np.flatnonzero(~fitting)
        codes[others[encode(column[others]) >= MISSING]] = MISSING
        rows = np.flatnonzero(fitting)
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = rows[start : start + _CHUNK_ROWS]
            points = stacked([vectors[row] for row in chunk])
            distances = self.distances(placed(points, bool(self.norms), self.damping))
            codes[chunk] = self.bins(points, distances)
        return codes

    def distances(self, points: Points) -> Points:
        """Squared, from each centre."""
        centres, centre_lengths = self._centres
        with np.errstate(all="ignore"):
            offsets = points - np.frombuffer(self.origin, "<f4")
            lengths = np.einsum("ij,ij->i", offsets, offsets)[:, None]
            squares: Points = lengths - 2 * (offsets @ centres.T) + centre_lengths
        return squares

    def bins(self, points: Points, distances: Points) -> NDArray[np.intp]:
        nearest, far = distances.min(axis=1), self._bin(FAR)
        found = np.where(nearest <= self.far, distances.argmin(axis=1), far)
        if self.norms:
            norms = norms_of(points)
            found[norms < self.norms[0]], found[norms > self.norms[1]] = far + 1, far + 2
        return np.where(np.isfinite(nearest), found, self._bin(FAULTS[1]))

    def _bin(self, name: str) -> int:
        return len(self.steps) + OUTSIDE_CELLS.index(name)

    @cached_property
    def _centres(self) -> tuple[Points, Points]:
        """With their squared lengths."""
        offsets = np.frombuffer(self.offsets, np.int8).reshape(len(self.steps), -1)
        centres = offsets * np.array(self.steps, np.float32)[:, None]
        return centres, np.square(centres).sum(axis=1)


def as_vector(cell: Any) -> NDArray[Any] | None:
    """An array, also from a list that was saved as text."""
    if isinstance(cell, np.ndarray):
        return cell
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        try:
            # numpy prints an array without commas.
            return np.array(json.loads(cell) if "," in cell else cell[1:-1].split(), np.float64)
        except (ValueError, TypeError, OverflowError, RecursionError):
            pass
    return None


def stacked(vectors: list[Any]) -> Points:
    with np.errstate(over="ignore"):
        return np.array(vectors, np.float32)


def norms_of(points: Points) -> Points:
    with np.errstate(all="ignore"):
        norms: Points = np.sqrt(np.einsum("ij,ij->i", points, points))
    return norms


def placed(points: Points, by_direction: bool, damping: bytes) -> Points:
    """In the space of the cells."""
    axes = np.frombuffer(damping, "<f4").reshape(-1, points.shape[1])
    with np.errstate(all="ignore"):
        if by_direction:
            norms = norms_of(points).clip(np.finfo(np.float32).tiny)
            points = np.divide(points, norms[:, None], dtype=np.float32)
        return points - (points @ axes.T) @ axes if damping else points
