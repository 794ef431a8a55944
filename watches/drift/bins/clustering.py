"""Fits a vector's cells to the reference."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Vector
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import vectors
from eigenwatch.watches.drift.bins.codes import Column
from eigenwatch.watches.drift.bins.feature import GAPS, Background, Feature
from eigenwatch.watches.drift.bins.vectors import MAX_LENGTH, Cells, Points, norms_of, placed
from eigenwatch.watches.drift.events import Id

_CELLS = 24
_ROWS_PER_CELL = 25
_FEWEST_MEMBERS = 5
_MOST_FITTED = 6_000
_CLUSTERS_PER_CELL, _WARD_POINTS, _ITERATIONS = 4, 300, 4
_MOST_STRAYS = 0.1
"""If more rows are in their cells only by their own pull, the cells are mostly chance, and the
fitted rows no longer count like new ones. Half of them are then left out of the fit."""
_FAR_SHARE, _FEWEST_FAR = 0.01, 5
_EMBEDDING_LENGTH = 32
"""An embedding's norm, or a few of its axes, may vary so much that k-means would see little else.
A shorter vector is taken as it is."""
_UNEVEN_NORMS, _NORM_TAIL, _DOMINANT_AXIS = 0.1, 0.02, 0.2
_DAMPED_AXES, _ABOVE_NOISE, _LEAST_KEPT, _ROWS_FOR_AXES = 3, 3, 0.01, 500
_MOST_EXAMPLES = 200
_LARGEST = 1e17
"""Squared distances stay finite in single precision."""


def vector_feature(name: str, column: Column, ids: Sequence[Id]) -> tuple[Feature, Vector]:
    """With the bin that each row would have had if it were new."""
    lists = list(map(vectors.as_vector, column))
    shape = _usual_shape(lists)
    rows = np.flatnonzero([vector is not None and vector.shape == shape for vector in lists])
    points = vectors.stacked([lists[row] for row in rows])
    usable = (np.abs(points) < _LARGEST).all(axis=1)
    rows, points = rows[usable], points[usable]
    if len(rows) < 2 * _ROWS_PER_CELL:
        raise InputError(f"has {len(rows)} finite vectors, and needs {2 * _ROWS_PER_CELL} or more")

    norms = _usual_norms(points)
    fitted = np.random.default_rng(0).permutation(len(rows))[:_MOST_FITTED]
    damping = _damping(placed(points[fitted], bool(norms), b""))
    spots = placed(points, bool(norms), damping)
    unbounded, distances, strays = _fit_on(spots, fitted)
    if strays > _MOST_STRAYS:
        half = fitted[: max(len(fitted) // 2, 2 * _ROWS_PER_CELL)]
        unbounded, distances, _ = _fit_on(spots, half)
    far = _radius(distances.min(axis=1), spots)
    cells = unbounded.replace(far=far, norms=norms, damping=damping)
    codes, bins = cells.encode(column), cells.bins(points, distances)
    codes[rows] = bins
    members = [np.flatnonzero(bins == cell) for cell in range(len(cells.steps))]
    central = [own[distances[own, at].argsort()[:_MOST_EXAMPLES]] for at, own in enumerate(members)]
    named = [[ids[row] for row in rows[own]] for own in central]
    background = Background(named, [distances[own] for own in central])
    names = *(f"cell {cell}" for cell in range(len(members))), *vectors.OUTSIDE_CELLS, GAPS
    edges, slots = tuple(map(float, range(1, len(names)))), tuple(range(len(names)))
    return Feature(name, "vector", names, edges, slots, cells, background=background), codes


def _usual_norms(points: Points) -> tuple[float, ...]:
    """Nothing, unless the cells are to be of directions."""
    norms = norms_of(points)
    if points.shape[1] < _EMBEDDING_LENGTH or norms.std() <= _UNEVEN_NORMS * norms.mean():
        return ()
    low, high = np.quantile(norms, (_NORM_TAIL, 1 - _NORM_TAIL)).tolist()
    return 0.999 * low, 1.001 * high  # clear of a norm that many rows share


def _damping(points: Points) -> bytes:
    """Shrinks the widest few axes to the width of the next, but leaves them well above noise."""
    from scipy.linalg import svd

    if points.shape[1] < _EMBEDDING_LENGTH:
        return b""
    sample = points[:_ROWS_FOR_AXES] - points[:_ROWS_FOR_AXES].mean(axis=0)
    _, widths, axes = svd(sample, full_matrices=False)
    if widths[0] ** 2 <= _DOMINANT_AXIS * np.square(widths).sum():
        return b""
    kept = max(widths[_DAMPED_AXES], _ABOVE_NOISE * np.median(widths), _LEAST_KEPT * widths[0])
    wide = widths > kept
    damping: Points = axes[wide] * np.sqrt(1 - kept / widths[wide])[:, None]
    return damping.astype("<f4").tobytes()


def _usual_shape(lists: list[NDArray[Any] | None]) -> tuple[int, ...]:
    shapes = Counter(vector.shape for vector in lists if vector is not None)
    if not shapes:
        raise InputError("holds no list of numbers")
    (shape, count), *others = shapes.most_common(2)
    if len(shape) != 1 or not 1 <= shape[0] <= MAX_LENGTH:
        size = " x ".join(f"{side:,}" for side in shape)
        raise InputError(f"has {size} values; a vector is one list of 1 to {MAX_LENGTH:,}")
    if count < 0.9 * shapes.total():
        raise InputError(f"has vectors of unlike lengths, such as {shape[0]} and {others[0][0][0]}")
    return shape


def _fit_on(points: Points, fitted: NDArray[np.intp]) -> tuple[Cells, Points, float]:
    """Cells, each point's distances had it not been fitted, and the share that this moves."""
    origin = points[fitted].mean(axis=0, dtype=np.float64).astype(np.float32)
    centres, labels = _cluster(points[fitted] - origin)
    steps = np.abs(centres).max(axis=1) / 127
    rounded = np.rint(centres / np.where(steps, steps, 1)[:, None]).astype(np.int8)
    cells = Cells(origin.astype("<f4").tobytes(), tuple(steps.tolist()), rounded.tobytes(), 0.0)
    distances = cells.distances(points)
    # A fitted row has pulled its centre towards itself.
    members, labels = fitted[labels >= 0], labels[labels >= 0]
    sizes = np.bincount(labels)[labels]
    distances[members, labels] *= np.square(sizes / (sizes - 1))
    strays = np.sum(distances[members].argmin(axis=1) != labels) / len(points)
    return cells, distances, float(strays)


def _cluster(points: Points) -> tuple[Points, NDArray[np.intp]]:
    """Many small clusters are merged into the cells, so that a rare topic is not passed over."""
    from scipy.cluster.hierarchy import fcluster, linkage  # only where a reference is fitted

    count = min(_CELLS, len(points) // _ROWS_PER_CELL)
    # The points come shuffled. Equal ones would start equal clusters.
    distinct = {point.tobytes(): point for point in points[: 50 * _CELLS]}
    centres, labels = _k_means(points, np.array([*distinct.values()][: _CLUSTERS_PER_CELL * count]))
    if len(centres) > count:
        # Ward's method takes no weights, so a centre is repeated for its rows.
        repeats = np.ceil(np.bincount(labels[labels >= 0]) * _WARD_POINTS / len(points))
        repeated = np.repeat(centres, repeats.astype(int), axis=0)
        groups = fcluster(linkage(repeated, "ward"), count, "maxclust")
        centres = np.array([repeated[groups == group].mean(axis=0) for group in np.unique(groups)])
    return _k_means(points, centres)


def _k_means(points: Points, starts: Points) -> tuple[Points, NDArray[np.intp]]:
    """The centres, and each point's cluster, or -1 if that was too small to keep."""
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty cluster
        centres, labels = kmeans2(points, starts, _ITERATIONS, minit="matrix")
    kept = np.bincount(labels, minlength=len(centres)) >= _FEWEST_MEMBERS
    return centres[kept], np.where(kept, np.cumsum(kept) - 1, -1)[labels]


def _radius(nearest: Points, points: Points) -> float:
    """Clear of any distance that many rows share, which rounding could put on either side."""
    beyond = max(round(_FAR_SHARE * len(nearest)), _FEWEST_FAR)
    rounding = 1e-4 * points.var(axis=0).sum() + 1e-10 * np.square(points[0]).sum()
    return max(float(np.sort(nearest)[-beyond - 1]), 0.0) + float(rounding)
