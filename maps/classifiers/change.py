"""What changed between two dates, with no labels.

This is iteratively reweighted multivariate alteration detection, after Nielsen (2007). It pairs the
combinations of bands that agree best between the dates, so no gain or offset affects it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eigenwatch.maps.classifiers.layers import Values
from eigenwatch.models.arrays import Mask, Matrix, Vector
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError

UNCHANGED, CHANGED = 1, 2
BLUR_REACH = 2
_BLUR = np.exp(-(np.arange(-BLUR_REACH, BLUR_REACH + 1, dtype=np.float32) ** 2) / (2 * 0.7**2))
_MOST_ROUNDS = 30
_FITTED_VALUES = 1 << 19
_FEWEST_PIXELS = 10
"""For each band of the two dates."""
_LEAST_VARIANCE = 1e-6
"""Of a combination of bands, or of its change, beside the bands' own. Less is rounding error."""
_MOST_SHRINKAGE = 3
"""The weights favour small differences. With few bands, the noise would shrink to nothing."""
_RARE = 0.001
_BROAD_SHARE = 0.75
"""The broad fit is the less sensitive, so it need only come this near the edge of its noise."""
_STRONGEST = 2.5
"""In thresholds. A stronger change would be blurred into its unchanged neighbours."""

_Floats = NDArray[np.float32]


class Alteration(Record, tag="tile-alteration"):
    """Pixels hold the later date's bands, and then the earlier date's."""

    origin: Vector
    weights: Vector
    """A row for each difference between the dates, in standard deviations of unchanged ground."""
    threshold: float = 1.0

    def lengths(self, bands: Values, valid: Mask) -> _Floats:
        """In thresholds."""
        with np.errstate(over="ignore", invalid="ignore"):  # of nodata values
            centred = bands.reshape(len(bands), -1) - self.origin[:, None]
            differences = self.weights.reshape(-1, len(bands)) @ centred
            lengths = np.sqrt(np.einsum("ij,ij->j", differences, differences)) / self.threshold
        return np.where(valid, np.fmin(lengths.reshape(valid.shape), 1e30), 0).astype(np.float32)


class ChangeModel(Record, tag="tile-change"):
    """A change must show in two fits.

    Nielsen's narrows down to the steadiest ground. Where one date is noisier, it then takes other
    kinds of ground for change. A broad fit, which leaves out only outliers, knows those too.
    """

    fits: tuple[Alteration, ...]
    factor: float = 1.0
    """The analyst's, on both thresholds."""

    @classmethod
    def fit(cls, patches: Sequence[tuple[Values, Mask]]) -> "ChangeModel":
        """From patches spread over the scene, most of which must be unchanged."""
        pixels = np.hstack([bands[:, valid] for bands, valid in patches])
        if pixels.shape[1] < _FEWEST_PIXELS * len(pixels):
            raise InputError("the two dates have too few pixels with data in common to compare")
        count = min(_FITTED_VALUES // len(pixels), pixels.shape[1])
        chosen = np.random.default_rng(0).choice(pixels.shape[1], count, replace=False)
        fits = []
        for broad in False, True:
            fit = _alteration(pixels[:, chosen].astype(np.float64), broad)
            lengths = np.hstack(
                [_blurred(fit.lengths(*each), each[1])[each[1]] for each in patches]
            )
            noise = _noise(lengths, len(fit.weights) // len(pixels))
            threshold = _BROAD_SHARE * noise if broad else _otsu(lengths, noise)
            fits.append(fit.replace(threshold=threshold))
        return cls(tuple(fits))

    def strength(self, bands: Values, valid: Mask) -> _Floats:
        """Above 1 is change. Each pixel's depends on those within `BLUR_REACH`."""
        lengths = (fit.lengths(bands, valid) / self.factor for fit in self.fits)
        least: _Floats = np.min([_blurred(np.minimum(n, _STRONGEST), valid) for n in lengths], 0)
        return least


def _alteration(pixels: Matrix, broad: bool) -> Alteration:
    """Each round weighs every pixel by the chance that it has not changed."""
    from scipy.special import chdtrc, chdtri  # slow to load, and workers do not need it

    first, pixels = pixels[:, 0], pixels - pixels[:, :1]  # so a flat band has no variance at all
    bands, chances = len(pixels) // 2, np.ones(pixels.shape[1])
    for _ in range(_MOST_ROUNDS):
        mean = pixels @ chances / chances.sum()
        centred = pixels - mean[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            covariance = (centred * chances) @ centred.T / chances.sum()
        if not np.isfinite(covariance).all():
            raise InputError("the rasters hold values too large to be data: set --nodata")
        after, before = _whiten(covariance[:bands, :bands]), _whiten(covariance[bands:, bands:])
        if not (len(after) and len(before)):
            raise InputError("a date has one value nearly everywhere: if it is fill, set --nodata")
        across = after @ covariance[:bands, bands:] @ before.T
        left, correlations, right = np.linalg.svd(across, full_matrices=False)
        spreads = np.sqrt(np.maximum(2 * (1 - correlations), _LEAST_VARIANCE))
        weights = np.hstack((left.T @ after, -right @ before)) / spreads[:, None]
        squares = ((weights @ centred) ** 2).sum(axis=0)
        shrinkage = np.median(squares) / chdtri(len(weights), 0.5)
        earlier = chances
        if broad:
            chances = (squares < max(shrinkage, 1) * chdtri(len(weights), _RARE)).astype(float)
        else:
            chances = chdtrc(len(weights), squares / max(shrinkage / _MOST_SHRINKAGE, 1))
        if abs(chances - earlier).mean() < 1e-3:
            break
    return Alteration(first + mean, weights.ravel())


def _whiten(covariance: Matrix) -> Matrix:
    """Rows that give uncorrelated unit variances. A flat or repeated band adds no row."""
    spread = np.sqrt(np.diag(covariance))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    variances, axes = np.linalg.eigh(covariance * np.outer(scale, scale))
    kept = variances > _LEAST_VARIANCE
    rows: Matrix = (axes[:, kept] / np.sqrt(variances[kept])).T * scale
    return rows


def _noise(lengths: _Floats, freedom: int) -> float:
    """The length that unchanged ground seldom passes."""
    from scipy.special import chdtri

    usual, rare = np.sqrt(chdtri(freedom, (0.5, _RARE)))
    return float(max(np.median(lengths), usual) * max(rare / usual, 2))


def _otsu(lengths: _Floats, noise: float) -> float:
    """Otsu's threshold would split even an unchanged scene, so it stays above the noise."""
    # A few clouds would otherwise be a class of their own, and hide all lesser change.
    ordered = np.sort(np.minimum(lengths, 4 * noise)).astype(np.float64)
    below, sums = np.arange(1, len(ordered)), np.cumsum(ordered - ordered.mean())[:-1]
    split = np.argmax(sums**2 / (below * (len(ordered) - below)))
    return float(max(ordered[split : split + 2].mean(), noise))


def _blurred(values: _Floats, valid: Mask) -> _Floats:
    """Only pixels with data count, and the others must hold 0."""
    both = np.stack((values, valid))
    for _ in range(2):
        padded, rows = np.pad(both, ((0, 0), (BLUR_REACH, BLUR_REACH), (0, 0))), both.shape[1]
        parts = (weight * padded[:, n : n + rows] for n, weight in enumerate(_BLUR))
        both = sum(parts, np.zeros(both.shape, np.float32)).swapaxes(1, 2)
    blurred: _Floats = both[0] / np.maximum(both[1], 1)
    return blurred
