"""From labelled pixels to a model, ready to classify, and its score on polygons held out."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenwatch.maps.classifiers.gaussian import Gaussian
from eigenwatch.maps.classifiers.layers import Layers, Values
from eigenwatch.maps.events import ClassAccuracy, PolygonAccuracy
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.queue.messages import MapModel
from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.system.errors import InputError
from eigenwatch.system.plugins import Plugin

FOLDS = 5
_KEPT_VALUES = 32_768
_PLUGIN_VALUES = 200_000
_PLUGIN_FEWEST_PIXELS = 20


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

    def __init__(self, covers: Callable[[Matrix], Mask]) -> None:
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


class Classifier:
    """The Gaussian, or a plug-in with scikit-learn's `fit` and `predict`. Classes count from 1."""

    def __init__(self, model: MapModel, plugin: Plugin | None = None) -> None:
        self._gaussian, self._numbers = model.gaussian, np.arange(1, len(model.codes) + 1)
        self._estimator: Any = None
        if plugin is not None:
            self._estimator = plugin()
            if getattr(self._estimator, "random_state", 0) is None:
                self._estimator.random_state = 0  # every worker must arrive at the same classifier
            pixels = model.pixels.reshape(-1, len(model.gaussian.origin)).copy()
            self._estimator.fit(pixels, np.repeat(self._numbers, model.counts))

    def classify(self, pixels: Values, extras: bool = False) -> Layers:
        if self._estimator is None or not pixels.size:
            return self._gaussian.classify(pixels, extras)
        rows = pixels.T.astype(np.float64)
        classes = np.asarray(self._estimator.predict(rows))
        if classes.shape != (len(rows),) or not np.isin(classes, self._numbers).all():
            raise ValueError("predict must return one of the trained classes for each pixel")
        if not extras:
            return Layers(classes.astype(np.uint8))
        confidence = np.zeros(len(rows), np.uint8)
        if hasattr(self._estimator, "predict_proba"):
            confidence[:] = np.clip(100 * self._estimator.predict_proba(rows).max(1) + 0.5, 1, 100)
        unlike = self._gaussian.classify(pixels, extras=True).unlike
        return Layers(classes.astype(np.uint8), confidence, unlike)


class Trainer:
    """`priors` is `counts`, `equal`, or a weight for each class by its name or code."""

    def __init__(
        self, priors: str = "counts", plugin: Plugin | None = None, change: bool = False
    ) -> None:
        self.plugin, self._priors, self._change = plugin, priors, change
        self._weights = {} if priors in ("counts", "equal") else _weights(priors)

    def learn(self, classes: Sequence[MapClass], folds: Folds) -> MapModel | None:
        """A map of change can do with one kind of it, or with none."""
        return self._fit(classes, folds.training()) if folds.by_code or not self._change else None

    def _fit(self, classes: Sequence[MapClass], samples: dict[int, PixelSample]) -> MapModel:
        by_code = {each.code: each for each in classes}
        if len(samples) < 2 and not self._change:
            found = f"only {by_code[next(iter(samples))].name!r} has any" if samples else "none has"
            raise InputError(f"a map needs two classes with labelled pixels, and {found}")
        priors = [self._prior(by_code[code], sample.count) for code, sample in samples.items()]
        fitted = Gaussian.fit([sample.moments for sample in samples.values()], priors)
        if len(samples) == 1 and not fitted.scale.any():
            raise InputError("a lone kind of change needs examples of more than one pixel value")
        by_class = _plugin_pixels(list(samples.values()), priors) if self.plugin else []
        pixels = np.concatenate([np.empty(0), *(part.ravel() for part in by_class)])
        return MapModel(tuple(samples), fitted, pixels, tuple(map(len, by_class)))

    def test(self, classes: Sequence[MapClass], folds: Folds) -> PolygonAccuracy:
        """Neighbouring pixels are near copies, so a test within a trained polygon flatters."""
        codes = sorted(folds.by_code)
        confusion = np.zeros((len(codes), len(codes)))
        try:
            for fold in filter(folds.held_out, range(FOLDS)):
                model = Classifier(self._fit(classes, folds.training(without=fold)), self.plugin)
                for code, sample in folds.held_out(fold).items():
                    said = model.classify(sample.pixels.T).classes
                    counts = np.bincount(said, minlength=len(codes) + 1)[1:]
                    confusion[codes.index(code)] += counts * (sample.count / len(sample.pixels))
        except Exception as error:
            if self.plugin is None or isinstance(error, InputError):
                raise
            raise InputError(f"the classifier failed: {type(error).__name__}: {error}") from error
        names, rows = {each.code: each.name for each in classes}, []
        for n, code in enumerate(codes):
            recall = _ratio(confusion[n, n], confusion[n].sum())
            precision = None if recall is None else _ratio(confusion[n, n], confusion[:, n].sum())
            rows.append(ClassAccuracy(code, names[code], folds.pixels[code], recall, precision))
        overall = _ratio(np.trace(confusion), confusion.sum())
        return PolygonAccuracy(overall, rows, np.round(confusion).astype(int).tolist())

    def _prior(self, each: MapClass, pixels: int) -> float:
        if not self._weights:
            return pixels if self._priors == "counts" else 1
        if weight := self._weights.get(each.name) or self._weights.get(str(each.code)):
            return weight
        raise InputError(f"--priors gives no weight for the class {each.name!r}")


def _weights(priors: str) -> dict[str, float]:
    with contextlib.suppress(ValueError):
        pairs = [part.rsplit("=", 1) for part in priors.split(",")]
        weights = {name.strip(): float(weight) for name, weight in pairs}
        if all(0 < weight < math.inf for weight in weights.values()):
            return weights
    raise InputError(
        f"--priors takes counts, equal, or positive weights like forest=3,water=1; not {priors!r}"
    )


def _plugin_pixels(samples: list[PixelSample], priors: list[float]) -> list[Values]:
    """An estimator learns its priors from how many pixels it sees of each class."""
    shares = np.array(priors) / sum(priors)
    room = _PLUGIN_VALUES / samples[0].pixels.shape[1]
    total = min(room, *(len(s.pixels) / share for s, share in zip(samples, shares, strict=True)))
    counts = np.maximum(np.round(total * shares), _PLUGIN_FEWEST_PIXELS)
    return [s.lowest(int(count)).pixels for s, count in zip(samples, counts, strict=True)]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
