"""Accuracy on polygons that the classifier did not see."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenwatch.maps.classifiers.layers import Values
from eigenwatch.maps.classifiers.samples import FOLDS, Folds, PixelSample
from eigenwatch.maps.queue.pyramid import Bytes
from eigenwatch.models.arrays import Matrix

Learn = Callable[[dict[int, PixelSample]], Callable[[Values], Bytes]]
"""From training samples to a function from pixels, a row for each band, to classes from 1."""


@dataclass(frozen=True, slots=True)
class Confusion:
    codes: tuple[int, ...]
    pixels: Matrix
    """Rows are what the labels say, and columns what the classifier said."""

    @property
    def overall(self) -> float | None:
        return _ratio(np.trace(self.pixels), self.pixels.sum())

    def recall(self, row: int) -> float | None:
        """The producer's accuracy."""
        return _ratio(self.pixels[row, row], self.pixels[row].sum())

    def precision(self, row: int) -> float | None:
        """The user's accuracy."""
        tested = self.pixels[row].any()
        return _ratio(self.pixels[row, row], self.pixels[:, row].sum()) if tested else None


def cross_validate(folds: Folds, learn: Learn) -> Confusion:
    """Neighbouring pixels are near copies, so testing within a trained polygon would flatter."""
    codes = tuple(sorted(folds.by_code))
    pixels = np.zeros((len(codes), len(codes)))
    for fold in range(FOLDS):
        if held_out := folds.held_out(fold):
            classify = learn(folds.training(without=fold))
            for code, sample in held_out.items():
                said = np.bincount(classify(sample.pixels.T), minlength=len(codes) + 1)[1:]
                pixels[codes.index(code)] += said * (sample.count / len(sample.pixels))
    return Confusion(codes, pixels)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
