"""Linear algebra that gives the same bits on every host.

BLAS and LAPACK add in an order that suits the processor, and may fuse a product with a sum. Single
additions, products, quotients and roots are fixed by IEEE 754, and so is any sum that is exact.
"""

import math

import numpy as np

from eigenwatch.models.arrays import Matrix

BITS = 22
"""Products of two numbers of so many bits sum exactly over the most columns of any watch."""
_ROUNDER = 1.5 * 2.0 ** (52 - BITS)


def cholesky(matrix: Matrix) -> Matrix:
    """The lower factor. Raises LinAlgError unless the matrix is positive definite."""
    rest, upper = matrix, np.zeros_like(matrix)
    for index in range(len(matrix)):
        if not rest[0, 0] > 0:
            raise np.linalg.LinAlgError("not positive definite")
        row = upper[index, index:] = rest[0] / math.sqrt(rest[0, 0])
        rest = rest[1:, 1:] - row[1:, None] * row[1:]
    return upper.T


def coarse(matrix: Matrix) -> Matrix:
    """Each row rounded to `BITS` of its largest entry. For two such, `a @ b.T` is exact.

    >>> float(coarse(np.array([[3.0, 1e-9]]))[0, 1])
    0.0
    """
    largest = np.maximum.reduce(np.abs(matrix), axis=1, keepdims=True, initial=0)
    rounder = np.ldexp(_ROUNDER, np.frexp(largest)[1])
    rounded: Matrix = matrix + rounder - rounder
    return rounded
