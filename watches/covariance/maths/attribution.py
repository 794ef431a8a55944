"""Which columns a change came from."""

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector

TOP_PAIRS = 3


def column_shares(change: Matrix) -> Vector:
    """Split the squared size of a change in E[(1, z)(1, z)'] among the columns.

    A column takes the change in its mean and variance, and half that in each of its covariances.
    """
    squares = (change / (np.abs(change).max() or 1.0)) ** 2
    shares: Vector = squares[1:].sum(axis=1) + squares[0, 1:]
    return shares / (float(shares.sum()) or 1.0)


def correlation(covariance: Matrix) -> Matrix:
    """A constant column correlates with nothing."""
    spread = np.sqrt(covariance.diagonal().clip(min=0))
    spread[spread == 0] = np.inf
    scaled: Matrix = covariance / spread / spread[:, None]
    return scaled.clip(-1, 1)


def moved_correlations(before: Matrix, after: Matrix) -> list[tuple[int, int, float, float]]:
    """The pairs of columns whose correlation changed most, with its old and new values."""
    rows, columns = np.triu_indices(len(before), 1)
    was, now = (correlation(covariance)[rows, columns] for covariance in (before, after))
    largest = np.argsort(-np.abs(now - was), kind="stable")[:TOP_PAIRS]
    return [(int(rows[i]), int(columns[i]), float(was[i]), float(now[i])) for i in largest]
