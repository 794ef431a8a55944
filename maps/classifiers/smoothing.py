"""The majority filter."""

import numpy as np

from eigenwatch.maps.scene.pyramid import Bytes

SMOOTH_SIZES = range(1, 16, 2)
"""The votes of the largest square still fit a byte."""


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
