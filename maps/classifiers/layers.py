"""What a worker makes of a tile: its layers, their packed form, and their smoothing."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.scene.pyramid import Bytes
from eigenwatch.system.errors import InputError

Codes = NDArray[np.uint8] | NDArray[np.uint16]
Values = NDArray[Any]
"""Pixel values, in the raster's own type."""

SMOOTH_SIZES = range(1, 16, 2)
"""The votes of the largest square still fit a byte."""


def check_threshold(factor: float) -> None:
    if not 0.25 <= factor <= 4:
        raise InputError("the threshold is a factor from 0.25 to 4, where 1 is the automatic one")


class Layers(NamedTuple):
    """In every layer 0 means no data."""

    classes: Codes
    confidence: Bytes | None = None
    """The class's probability, in percent."""
    unlike: Bytes | None = None
    """The distance to the nearest class, where 100 encloses 99.9% of a class."""

    def pack(self) -> bytes:
        """One byte that gives the size of a class code, then the layers, deflated."""
        planes = [self.classes.astype(f"<u{self.classes.itemsize}", copy=False), *self[1:]]
        joined = b"".join(plane.tobytes() for plane in planes if plane is not None)
        # Runs are all that a map has to offer, and looking only for them is three times faster.
        deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
        return bytes([self.classes.itemsize]) + deflater.compress(joined) + deflater.flush()

    @classmethod
    def unpack(cls, packed: bytes, shape: tuple[int, int]) -> "Layers":
        """Raises ValueError unless these are the layers of a tile of that shape."""
        pixels, code_bytes = shape[0] * shape[1], packed[0] if packed else 0
        inflater = zlib.decompressobj()
        try:
            joined = inflater.decompress(packed[1:], 4 * pixels + 1)
        except zlib.error as error:
            raise ValueError("a tile is damaged") from error
        extra = len(joined) - code_bytes * pixels
        if code_bytes not in (1, 2) or extra not in (0, 2 * pixels) or not inflater.eof:
            raise ValueError("a tile has the wrong size")
        classes = np.frombuffer(joined, f"<u{code_bytes}", pixels).reshape(shape)
        others = np.frombuffer(joined, np.uint8)[code_bytes * pixels :]
        return cls(classes, *others.reshape(-1, *shape))


def majority(classes: Bytes, size: int) -> Bytes:
    """The commonest class in the square about each pixel. A tie keeps the pixel's own class.

    0 is no data: it neither votes nor changes.

    >>> majority(np.array([[1, 1, 0], [1, 2, 0]], np.uint8), 3).tolist()
    [[1, 1, 0], [1, 1, 0]]
    """
    rows, columns = classes.shape
    padded = np.pad(classes, size // 2)
    winner, most, own = classes.copy(), np.zeros_like(classes), np.zeros_like(classes)
    for each in np.flatnonzero(np.bincount(classes.ravel())[1:]) + 1:
        voters = (padded == int(each)).view(np.uint8)
        down = np.add.reduce([voters[n : n + rows] for n in range(size)], dtype=np.uint8)
        votes = np.add.reduce([down[:, n : n + columns] for n in range(size)], dtype=np.uint8)
        np.copyto(winner, np.uint8(each), where=votes > most)
        np.copyto(own, votes, where=classes == int(each))
        np.maximum(most, votes, out=most)
    return np.where((own == most) | (classes == 0), classes, winner)
