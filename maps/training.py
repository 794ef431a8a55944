"""From labelled pixels to a model, and how well that model does on polygons held out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from eigenwatch.maps.classifiers.accuracy import Confusion, cross_validate
from eigenwatch.maps.classifiers.gaussian import Gaussian
from eigenwatch.maps.classifiers.layers import Values
from eigenwatch.maps.classifiers.samples import Folds, PixelSample
from eigenwatch.maps.events import ClassAccuracy, PolygonAccuracy
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.queue.messages import MapModel
from eigenwatch.maps.queue.pyramid import Bytes
from eigenwatch.maps.worker.classifier import Classifier
from eigenwatch.system.errors import InputError
from eigenwatch.system.plugins import Plugin

_PLUGIN_VALUES = 200_000
_PLUGIN_FEWEST_PIXELS = 20


@dataclass(frozen=True, slots=True)
class Priors:
    """`counts`, `equal`, or a weight for each class by its name or code."""

    rule: str = "counts"

    def __post_init__(self) -> None:
        self.weights()

    def weights(self) -> dict[str, float]:
        if self.rule in ("counts", "equal"):
            return {}
        try:
            pairs = [part.rsplit("=", 1) for part in self.rule.split(",")]
            weights = {name.strip(): float(weight) for name, weight in pairs}
            if all(0 < weight < math.inf for weight in weights.values()):
                return weights
        except ValueError:
            pass
        raise InputError(
            f"--priors takes counts, equal, or positive weights like forest=3,water=1; "
            f"not {self.rule!r}"
        )

    def of(self, each: MapClass, pixels: int) -> float:
        if self.rule in ("counts", "equal"):
            return pixels if self.rule == "counts" else 1
        weights = self.weights()
        if weight := weights.get(each.name) or weights.get(str(each.code)):
            return weight
        raise InputError(f"--priors gives no weight for the class {each.name!r}")


@dataclass(frozen=True, slots=True)
class Trainer:
    priors: Priors = Priors()
    plugin: Plugin | None = None

    def fit(self, classes: Sequence[MapClass], samples: dict[int, PixelSample]) -> MapModel:
        by_code = {each.code: each for each in classes}
        if len(samples) < 2:
            found = f"only {by_code[next(iter(samples))].name!r} has any" if samples else "none has"
            raise InputError(f"a map needs two classes with labelled pixels, and {found}")
        priors = [self.priors.of(by_code[code], sample.count) for code, sample in samples.items()]
        fitted = Gaussian.fit([sample.moments for sample in samples.values()], priors)
        arrays = fitted.origin, fitted.scale, fitted.weights.ravel(), fitted.peaks
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError("labelled pixels hold values too large to be data: set --nodata")
        by_class = _plugin_pixels(list(samples.values()), priors) if self.plugin else []
        pixels = np.concatenate([np.empty(0), *(part.ravel() for part in by_class)])
        return MapModel(tuple(samples), *arrays, pixels, tuple(map(len, by_class)))

    def test(self, classes: Sequence[MapClass], folds: Folds) -> Confusion:
        def learn(samples: dict[int, PixelSample]) -> Callable[[Values], Bytes]:
            classifier = Classifier(self.fit(classes, samples), self.plugin)
            return lambda pixels: classifier.classify(pixels).classes.astype(np.uint8)

        try:
            return cross_validate(folds, learn)
        except InputError:
            raise
        except Exception as error:
            if self.plugin is None:
                raise
            raise InputError(f"the classifier failed: {type(error).__name__}: {error}") from error


def _plugin_pixels(samples: list[PixelSample], priors: list[float]) -> list[Values]:
    """An estimator learns its priors from how many pixels it sees of each class."""
    shares = np.array(priors) / sum(priors)
    room = _PLUGIN_VALUES / samples[0].pixels.shape[1]
    total = min(room, *(len(s.pixels) / share for s, share in zip(samples, shares, strict=True)))
    counts = np.maximum(np.round(total * shares), _PLUGIN_FEWEST_PIXELS)
    return [s.lowest(int(count)).pixels for s, count in zip(samples, counts, strict=True)]


def accuracy_event(
    classes: Sequence[MapClass], folds: Folds, confusion: Confusion
) -> PolygonAccuracy:
    names = {each.code: each.name for each in classes}
    pixels = {code: sum(s.count for s in dealt.values()) for code, dealt in folds.by_code.items()}
    rows = [
        ClassAccuracy(code, names[code], pixels[code], confusion.recall(n), confusion.precision(n))
        for n, code in enumerate(confusion.codes)
    ]
    return PolygonAccuracy(confusion.overall, rows, np.round(confusion.pixels).astype(int).tolist())
