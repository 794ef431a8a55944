"""Principal axes of a covariance."""

from typing import NamedTuple, Self

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector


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
