"""The Gaussian classifier: the moments of each class, applied as one float32 matrix product."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.classifiers.layers import Layers, Values
from eigenwatch.models.arrays import Matrix, Vector, to_triangle, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError

MAX_BANDS = 256
MAX_CLASSES = 255
MAX_WEIGHTS = 250_000

_FLOOR = 1e-4
"""Added to each class's variances, as a fraction of the variance of all training pixels."""
_FARTHEST = 1e6
"""In standard deviations. Squares of this stay finite in float32."""
_CHUNK_PIXELS, _CHUNK_VALUES = 8_256, 1 << 19
"""The terms of a chunk stay in the processor's cache, in rows too long for numpy to buffer."""
_NORMAL_999 = 3.0902

_Floats = NDArray[np.float32]


class Gaussian(Record, tag="tile-gaussian"):
    """A class's log probability is linear in the products of (1, z), z being the scaled pixel.

    >>> dark, bright = Moments.of(np.array([[1.0], [3.0]])), Moments.of(np.array([[90.0]]))
    >>> Gaussian.fit([dark, bright], [2, 1]).classify(np.array([[0, 80, 20]])).classes
    array([1, 2, 1], dtype=uint8)
    """

    origin: Vector
    scale: Vector
    weights: Vector
    """For each class in turn, the upper triangle of its quadratic form."""
    peaks: Vector
    """Each class's score at its own mean."""

    @classmethod
    def fit(cls, classes: Sequence[Moments], priors: Sequence[float]) -> "Gaussian":
        everything = reduce(add, classes)
        bands = len(everything.mean)
        if len(classes) * triangle_size(bands + 1) > MAX_WEIGHTS:
            raise InputError(
                f"{len(classes)} classes of {bands} bands make too large a model: "
                "choose fewer with --bands"
            )
        spread = np.sqrt(np.diag(everything.covariance))
        # A band that never varies tells no class from another, and is left out.
        scale = np.divide(1, spread, out=np.zeros(bands), where=spread > 0)
        scatters = [each.scatter * np.outer(scale, scale) for each in classes]
        pooled = sum(scatters) / everything.count
        # Each class borrows a few pixels' worth of the pooled shape: a tiny class takes that
        # shape, and a large one keeps its own.
        borrowed = bands + 2
        weights, peaks = [], []
        for each, scatter, prior in zip(classes, scatters, priors, strict=True):
            shape = (scatter + borrowed * pooled) / (each.count + borrowed) + _FLOOR * np.eye(bands)
            peaks.append(np.log(prior / sum(priors)) - np.linalg.slogdet(shape)[1] / 2)
            weights.append(_quadratic((each.mean - everything.mean) * scale, shape, peaks[-1]))
        arrays = everything.mean, scale, np.concatenate(weights), np.array(peaks)
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError("labelled pixels hold values too large to be data: set --nodata")
        return cls(*arrays)

    def classify(self, pixels: Values, extras: bool = False) -> Layers:
        """`pixels` has a row for each band. Classes count from 1, in the order of fitting."""
        classes = np.empty(pixels.shape[1], np.uint8)
        confidence, unlike = np.empty_like(classes), np.empty_like(classes)
        numbers = np.arange(1, len(self.peaks) + 1, dtype=np.uint8)[:, None]
        for part, scores in self._scores(pixels):
            best = scores.max(axis=0)
            # Several times faster than argmax along this axis.
            classes[part] = ((scores == best).view(np.uint8) * numbers).max(axis=0)
            if extras:
                unlike[part] = self._unlike(scores)
                odds = np.exp(np.maximum(scores - best, -30)).sum(axis=0)
                confidence[part] = np.maximum(100 / odds + 0.5, 1)
        return Layers(classes, confidence, unlike) if extras else Layers(classes)

    def _scores(self, pixels: Values) -> Iterator[tuple[slice, _Floats]]:
        bands, count = pixels.shape
        weights = self.weights.reshape(len(self.peaks), -1).astype(np.float32)
        # A whole number of vector registers, so that a pixel's place cannot change its rounding.
        chunk = 64 * max(min(_CHUNK_PIXELS, _CHUNK_VALUES // weights.shape[1], count + 63) // 64, 1)
        terms = np.zeros((weights.shape[1], chunk), np.float32)
        terms[0] = 1
        scaled = terms[1 : bands + 1]
        exact = np.result_type(pixels.dtype, np.float32)
        origin, scale = self.origin.astype(exact)[:, None], self.scale.astype(exact)[:, None]
        may_overflow = pixels.dtype.kind == "f" or 256.0**pixels.itemsize * scale.max() > _FARTHEST
        for start in range(0, count, chunk):
            part = slice(start, min(start + chunk, count))
            size = part.stop - start
            with np.errstate(over="ignore"):
                np.multiply(pixels[:, part].astype(exact) - origin, scale, out=scaled[:, :size])
            if may_overflow:
                np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)
            row = bands + 1
            for band in range(bands):
                np.multiply(scaled[band:], scaled[band], out=terms[row : row + bands - band])
                row += bands - band
            yield part, (weights @ terms)[:, :size]

    def _unlike(self, scores: _Floats) -> _Floats:
        squared = 2 * (self.peaks.astype(np.float32)[:, None] - scores).min(axis=0)
        limit = _chi_squared_999(max(int(np.count_nonzero(self.scale)), 1))
        percent: _Floats = np.clip(100 * np.sqrt(np.maximum(squared, 0) / limit) + 0.5, 1, 255)
        return percent


def _quadratic(mean: Vector, covariance: Matrix, peak: float) -> Vector:
    centring = np.column_stack((-mean, np.eye(len(mean))))
    form = -centring.T @ np.linalg.solve(covariance, centring) / 2
    form[0, 0] += peak
    return to_triangle(2 * form - np.diag(np.diag(form)))


def _chi_squared_999(freedom: int) -> float:
    """The cube-root approximation, within 3.1% at one degree of freedom and better above."""
    spread = 2 / (9 * freedom)
    return float(freedom * (1 - spread + _NORMAL_999 * spread**0.5) ** 3)
