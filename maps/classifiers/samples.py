"""Labelled pixels in bounded memory: exact moments, and a fair sample of the pixels themselves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from eigenwatch.maps.classifiers.layers import Flags
from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments

FOLDS = 5
_KEPT_VALUES = 32_768


@dataclass(frozen=True, slots=True)
class PixelSample:
    """Each pixel draws a lot and the lowest are kept, so that samples add without bias."""

    moments: Moments
    pixels: Matrix
    lots: Vector

    @classmethod
    def of(cls, pixels: Matrix, seed: Iterable[int]) -> PixelSample:
        lots = np.random.default_rng(list(seed)).random(len(pixels))
        return cls(Moments.of(pixels), pixels, lots)._trimmed()

    def __add__(self, other: PixelSample) -> PixelSample:
        pixels = np.concatenate((self.pixels, other.pixels))
        lots = np.concatenate((self.lots, other.lots))
        return PixelSample(self.moments + other.moments, pixels, lots)._trimmed()

    @property
    def count(self) -> int:
        return int(self.moments.count)

    def lowest(self, count: int) -> PixelSample:
        kept = np.argsort(self.lots)[:count]
        return PixelSample(self.moments, self.pixels[kept], self.lots[kept])

    def _trimmed(self) -> PixelSample:
        room = _KEPT_VALUES // self.pixels.shape[1]
        return self if len(self.lots) <= room else self.lowest(room)


class Folds:
    """What a map is trained on: each class's pixels, dealt into folds a whole polygon at a time."""

    def __init__(self, covers: Callable[[Matrix], Flags]) -> None:
        self.covers = covers
        """Whether the pixel at each place is labelled."""
        self.by_code: dict[int, dict[int, PixelSample]] = {}
        self.pixels: Counter[int] = Counter()
        self.barren: list[str] = []
        """The ids of the examples that cover no pixel with data."""

    def add(self, code: int, fold: int, sample: PixelSample) -> None:
        self.pixels[code] += sample.count
        folds = self.by_code.setdefault(code, {})
        folds[fold] = folds[fold] + sample if fold in folds else sample

    def held_out(self, fold: int) -> dict[int, PixelSample]:
        """A class with one polygon is never held out: nothing would be left to learn it from."""
        return {
            code: folds[fold]
            for code, folds in self.by_code.items()
            if fold in folds and len(folds) > 1
        }

    def training(self, without: int | None = None) -> dict[int, PixelSample]:
        """By rising class code."""
        joined = {}
        for code, folds in sorted(self.by_code.items()):
            first, *rest = (s for fold, s in folds.items() if fold != without or len(folds) == 1)
            joined[code] = sum(rest, first)
        return joined
