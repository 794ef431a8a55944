"""Count, mean and scatter of a set of rows, and the principal axes of their covariance."""

from __future__ import annotations

from typing import NamedTuple, Self

import msgspec
import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, from_triangle, to_triangle, triangle_size

_ONE = np.ones(1)


class Moments(msgspec.Struct, frozen=True):
    """Kept about the mean, so that values near 1e9 with unit noise lose no digits.

    >>> both = Moments.of(np.array([[1.0], [3.0]])) + Moments.of(np.array([[5.0], [7.0]]))
    >>> both.count, both.mean, both.covariance
    (4.0, array([4.]), array([[5.]]))
    """

    count: float
    mean: Vector
    scatter: Matrix

    @classmethod
    def empty(cls, columns: int) -> Moments:
        return cls(0.0, np.zeros(columns), np.zeros((columns, columns)))

    @classmethod
    def of(cls, rows: Matrix) -> Moments:
        if not len(rows):
            return cls.empty(rows.shape[1])
        # Measured from one of the rows, a constant column is exactly zero.
        centred = rows - rows[0]
        shift = centred.mean(axis=0)
        centred -= shift
        return cls(float(len(rows)), rows[0] + shift, centred.T @ centred)

    def __add__(self, other: Moments) -> Moments:
        if not self.count or not other.count:
            return self if self.count else other
        count = self.count + other.count
        gap = other.mean - self.mean
        between = gap[:, None] * gap * (self.count * other.count / count)
        mean = self.mean + gap * (other.count / count)
        return Moments(count, mean, self.scatter + other.scatter + between)

    def __mul__(self, weight: float) -> Moments:
        return Moments(weight * self.count, self.mean, weight * self.scatter)

    def about(self, centre: Vector) -> Matrix:
        """The sum of (1, x - centre)(1, x - centre)ᵀ."""
        shift = np.concatenate((_ONE, self.mean - centre))
        matrix: Matrix = (self.count * shift)[:, None] * shift
        matrix[1:, 1:] += self.scatter
        return matrix

    @property
    def covariance(self) -> Matrix:
        """The scatter divided by the count."""
        return self.scatter / max(self.count, 1.0)

    @property
    def variances(self) -> Vector:
        variances: Vector = np.maximum(self.scatter.diagonal(), 0) / max(self.count, 1.0)
        return variances

    def pack(self) -> Vector:
        return np.concatenate(([self.count], self.mean, to_triangle(self.scatter)))

    @classmethod
    def unpack(cls, packed: Vector, columns: int) -> Moments:
        scatter = from_triangle(packed[columns + 1 : triangle_size(columns + 1)], columns)
        return cls(float(packed[0]), packed[1 : columns + 1], scatter)


class Eigenstate(NamedTuple):
    """Eigenvalues in descending order, and their eigenvectors as rows."""

    values: Vector
    vectors: Matrix

    @classmethod
    def of(cls, covariance: Matrix, previous: Matrix | None = None) -> Self:
        """Signs follow the `previous` vectors; without them, each largest loading is positive.

        >>> Eigenstate.of(np.diag([1.0, 4.0])).vectors
        array([[0., 1.],
               [1., 0.]])
        """
        values, columns = np.linalg.eigh(covariance)
        vectors = columns.T[::-1]
        if previous is None:
            sign = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
        else:
            sign = (vectors * previous).sum(axis=1)
        return cls(values[::-1].clip(min=0), np.where(sign[:, None] < 0, -vectors, vectors))
