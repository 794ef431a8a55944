"""Principal axes of a covariance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector


@dataclass(frozen=True, slots=True)
class Eigenstate:
    """Eigenvalues in descending order, and their eigenvectors as rows."""

    values: Vector
    vectors: Matrix

    @classmethod
    def of(cls, covariance: Matrix, previous: Matrix | None = None) -> Eigenstate:
        """Signs follow the `previous` vectors; without them, each largest loading is positive.

        >>> Eigenstate.of(np.diag([1.0, 4.0])).vectors
        array([[0., 1.],
               [1., 0.]])
        """
        values, columns = np.linalg.eigh(covariance)
        vectors = columns.T[::-1]
        if previous is None:
            lean = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
        else:
            lean = (vectors * previous).sum(axis=1)
        return cls(values[::-1].clip(min=0), np.where(lean[:, None] < 0, -vectors, vectors))
