"""Linear algebra that gives the same bits on every host.

BLAS and LAPACK add in an order that suits the processor, and may fuse a product with a sum. These
use only single additions, products, quotients and roots, each of which IEEE 754 fixes exactly.
"""

import math

import numpy as np

from eigenwatch.models.arrays import Matrix

_SMALL_PRODUCT = 1 << 13


def cholesky(matrix: Matrix) -> Matrix:
    """The lower factor. Raises LinAlgError unless the matrix is positive definite."""
    rest, upper = matrix.copy(), np.zeros_like(matrix)
    for index in range(len(matrix)):
        if not rest[0, 0] > 0:
            raise np.linalg.LinAlgError("not positive definite")
        row = upper[index, index:] = rest[0] / math.sqrt(rest[0, 0])
        rest = rest[1:, 1:]
        rest -= row[1:, None] * row[1:]
    return upper.T


def product(left: Matrix, right: Matrix) -> Matrix:
    """`left @ right`, with each sum taken in order."""
    if 0 < left.size * right.shape[1] <= _SMALL_PRODUCT:
        terms: Matrix = np.add.accumulate(left.T[:, :, None] * right[:, None, :])[-1]
        return terms
    total = np.zeros((len(left), right.shape[1]))
    for column, row in zip(left.T, right, strict=True):
        total += column[:, None] * row
    return total
