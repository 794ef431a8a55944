"""From labelled pixels to a model, and how well that model does on polygons held out."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from eigenwatch.maps.classifiers.classifier import Classifier
from eigenwatch.maps.classifiers.gaussian import Gaussian
from eigenwatch.maps.classifiers.layers import Values
from eigenwatch.maps.classifiers.samples import FOLDS, Folds, PixelSample
from eigenwatch.maps.events import ClassAccuracy, PolygonAccuracy
from eigenwatch.maps.labels.classes import MapClass
from eigenwatch.maps.queue.messages import MapModel
from eigenwatch.system.errors import InputError
from eigenwatch.system.plugins import Plugin

_PLUGIN_VALUES = 200_000
_PLUGIN_FEWEST_PIXELS = 20


class Trainer:
    """`priors` is `counts`, `equal`, or a weight for each class by its name or code."""

    def __init__(self, priors: str = "counts", plugin: Plugin | None = None) -> None:
        self.plugin = plugin
        self._priors = priors
        self._weights = {} if priors in ("counts", "equal") else _weights(priors)

    def fit(
        self, classes: Sequence[MapClass], samples: dict[int, PixelSample], lone: bool = False
    ) -> MapModel:
        """A `lone` class will do for kinds of change."""
        by_code = {each.code: each for each in classes}
        if len(samples) < 2 and not lone:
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
                model = Classifier(self.fit(classes, folds.training(without=fold)), self.plugin)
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
