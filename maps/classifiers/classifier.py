"""A model from the wire, ready to classify pixels."""

from typing import Any

import numpy as np

from eigenwatch.maps.classifiers.layers import Layers, Values
from eigenwatch.maps.queue.messages import MapModel
from eigenwatch.system.plugins import Plugin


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
