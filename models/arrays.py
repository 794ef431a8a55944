"""Array types, and symmetric matrices stored as their upper triangle."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]

LARGEST_VALUE = 1e60
"""With the smallest spread, this keeps whitened squares finite."""


def triangle_size(side: int) -> int:
    return side * (side + 1) // 2


@cache
def _positions(side: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    rows, columns = np.triu_indices(side)
    in_triangle = np.empty((side, side), np.intp)
    in_triangle[rows, columns] = in_triangle[columns, rows] = np.arange(len(rows))
    return rows * side + columns, in_triangle


def to_triangle(matrix: Matrix) -> Vector:
    """The upper triangle of a symmetric matrix, row by row."""
    return matrix.take(_positions(len(matrix))[0])


def from_triangle(triangle: Vector, side: int) -> Matrix:
    return triangle.take(_positions(side)[1])


def finite_or_none(line: Vector) -> list[float | None]:
    """For JSON, which has no NaN."""
    return [value if math.isfinite(value) else None for value in line.tolist()]
